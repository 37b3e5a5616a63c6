"""A case's network as PyTorch's own modules, with channels first."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import draws
import torch
from cases import Keys
from job import Job
from torch import Tensor, nn

ACTIVATIONS = {
    "linear": nn.Identity,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
}


@dataclass
class Step:
    """What the modules share during one pass."""

    key: int = 0
    outputs: dict[str, Tensor] = field(default_factory=dict)


class Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, values: Tensor) -> Tensor:
        return self.function(values)


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class MaskedDropout(nn.Module):
    def __init__(self, step: Step, number: int, rate: float) -> None:
        super().__init__()
        self.step, self.number, self.rate = step, number, rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        rows, size = len(values), values[0].numel()
        mask = draws.dropout_mask(self.step.key, self.number, rows, size, self.rate)
        return values * torch.tensor(mask).reshape(values.movedim(1, -1).shape).movedim(
            -1, 1
        )


def extents(keys: Keys, axes: int, **names: str) -> Keys:
    """PyTorch's arguments for those of the config's keys that are given."""

    def extent(text: str) -> str | tuple[int, ...]:
        return text if text == "same" else (tuple(map(int, text.split("x"))) * 2)[:axes]

    return {name: extent(str(keys[key])) for name, key in names.items() if key in keys}


def module_for(keys: Keys, below: Tensor, has_bias: bool, step: Step) -> nn.Module:
    channels, axes = below.shape[1], below.dim() - 2
    sweep = extents(keys, axes, stride="stride", padding="padding", dilation="dilation")
    sweep |= extents(keys, axes, kernel_size="kernel" if "kernel" in keys else "size")
    is_image = axes == 2
    match keys["type"]:
        case "dense":
            return nn.Linear(channels, keys["units"], has_bias)
        case "conv":
            conv = nn.Conv2d if is_image else nn.Conv1d
            return conv(channels, keys["filters"], bias=has_bias, **sweep)
        case "max_pool":
            return (nn.MaxPool2d if is_image else nn.MaxPool1d)(**sweep)
        case "average_pool":
            return (nn.AvgPool2d if is_image else nn.AvgPool1d)(
                count_include_pad=False, **sweep
            )
        case "global_max_pool":
            return (nn.AdaptiveMaxPool2d if is_image else nn.AdaptiveMaxPool1d)(1)
        case "global_average_pool":
            return (nn.AdaptiveAvgPool2d if is_image else nn.AdaptiveAvgPool1d)(1)
        case "batch_norm":
            return (nn.BatchNorm2d if is_image else nn.BatchNorm1d)(channels)
        case "layer_norm":
            return ChannelNorm(channels)
        case _:
            return Function(lambda values: values + step.outputs[keys["from"]])


def keeper(step: Step, name: str) -> nn.Module:
    def keep(values: Tensor) -> Tensor:
        step.outputs[name] = values
        return values

    return Function(keep)


def all_layers(job: Job) -> dict[str, Keys]:
    output = {"type": "dense", "units": job.outputs, **job.case.output}
    return {**job.case.named_layers(), "output": output}


def build(job: Job, step: Step) -> nn.Sequential:
    """It takes normalised rows, and computes in float64."""
    modules: OrderedDict[str, nn.Module] = OrderedDict()
    values = torch.zeros(2, *job.shape).flatten(1)

    def add(name: str, module: nn.Module) -> None:
        nonlocal values
        modules[name] = module.eval()
        values = module(values)

    if job.case.inputs in ("images", "frames"):
        shape = job.shape if job.case.inputs == "images" else job.shape[1:]
        add("planes", Function(lambda rows: rows.unflatten(1, shape).movedim(-1, 1)))
    add("input_kept", keeper(step, "input"))
    layers = all_layers(job)
    kinds = [keys["type"] for keys in layers.values()] + [""]
    number = 0
    for place, (name, keys) in enumerate(layers.items()):
        activation = keys.get("activation", "linear")
        if keys["type"] == "dense":
            if job.case.inputs == "frames" and set(kinds[:place]) <= {
                "layer_norm",
                "dropout",
            }:
                add(f"{name}_frames", Function(lambda planes: planes.movedim(1, -1)))
            add(f"{name}_flat", nn.Flatten())
        if keys["type"] != "dropout":
            number += 1
            has_bias = kinds[place + 1] != "batch_norm" or activation != "linear"
            add(name, module_for(keys, values, has_bias, step))
            add(f"{name}_activation", ACTIVATIONS[activation]())
        if rate := keys.get("dropout", keys.get("rate")):
            number += 1
            add(f"{name}_dropout", MaskedDropout(step, number, rate))
        add(f"{name}_kept", keeper(step, name))
    return nn.Sequential(modules).double().eval()
