"""Models as PyTorch's users write them, and the configs that must take them over unchanged."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from cases import Case, Keys, conv, dense, layer
from consumers import probabilities
from job import SEED, Job
from safetensors.torch import save_file
from torch import nn


@dataclass
class Import:
    case: Case
    model: Callable[[], nn.Module]
    dtype: torch.dtype = torch.float32


def unchanged(
    name: str, layers: list[Keys], inputs: str = "vectors", **keys: Keys
) -> Case:
    labels = "values" if "net" in keys else "classes"
    train = {"learning_rate": 1e-30, "epochs": 1}
    data = {"normalize": "none", **keys.pop("data", {})}
    return Case(f"init: {name}", layers, inputs, labels, data, train=train, **keys)


def deep() -> nn.Module:
    """Its modules are numbered past 10, and many have one shape."""
    middle = [module for _ in range(6) for module in (nn.Linear(13, 13), nn.Tanh())]
    return nn.Sequential(nn.Linear(7, 13), nn.Tanh(), *middle, nn.Linear(13, 4))


def named() -> nn.Module:
    """The order of its names is not that of its layers, and a bias feeds each batch norm."""
    modules = OrderedDict(
        conv1=nn.Conv2d(3, 5, (3, 2)),
        bn1=nn.BatchNorm2d(5),
        conv2=nn.Conv2d(5, 5, 3),
        bn2=nn.BatchNorm2d(5),
        flatten=nn.Flatten(),
        fc=nn.Linear(5 * 4 * 6, 13, bias=False),
        ln=nn.LayerNorm(13),
        classifier=nn.Linear(13, 4),
    )
    return nn.Sequential(modules)


NORM = layer("batch_norm", frozen=True)
NAMED = [
    conv(5, "3x2", "linear"),
    NORM,
    conv(5, 3, "linear"),
    NORM,
    dense(13, "linear"),
]
IMPORTS = [
    *(
        Import(unchanged(f"numbered, {dtype}", [dense()] * 7), deep, dtype)
        for dtype in (torch.float32, torch.float16, torch.bfloat16, torch.float64)
    ),
    Import(unchanged("named", [*NAMED, layer("layer_norm")], "images"), named),
    Import(
        unchanged("dense on images", [], "images"),
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(8 * 9 * 3, 4)),
    ),
    Import(unchanged("regression", [], net={"loss": "huber"}), lambda: nn.Linear(7, 2)),
]


@torch.no_grad()
def take_over(item: Import, job: Job) -> np.ndarray:
    """Starts the job from the model, and returns the model's own predictions."""
    torch.manual_seed(SEED)
    model = item.model()
    inputs = torch.tensor(job.features).movedim(-1, 1)
    model(inputs)  # gives batch norms their running moments
    save_file(model.to(item.dtype).state_dict(), job.folder / "start.safetensors")
    job.train_from("start.safetensors")
    outputs = model.double().eval()(inputs.double()).numpy()
    return probabilities(job, outputs) if job.has_classes else outputs
