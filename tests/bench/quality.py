"""Whether `precision = fast` trains as well as fp32, over three seeds."""

import configparser
import statistics
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from files import Dnntrain, write_config
from workloads import ROOT

SEEDS = (1, 2, 3)
ACCURACY_MARGIN, LOSS_MARGIN = 0.003, 0.02
FASHION = Path("/usr/share/datasets/fashion-mnist")
ROWS, TRAINING_ROWS = 70_000, 40_000


def recipe(
    folder: Path, data: dict, net: dict, epochs: int, arrays: tuple | None = None
) -> Path:
    train = {
        "epochs": epochs,
        "bunch": 128,
        "learning_rate": 0.002,
        "schedule": "cosine",
    }
    if arrays:
        data = {"valid_fraction": round(1 - TRAINING_ROWS / ROWS, 3)}
    return write_config(folder, {"data": data, "net": net, "train": train}, arrays)


def fashion(folder: Path) -> Path:
    data = {}
    for key, part in (("train", "train"), ("valid", "t10k")):
        data[key] = FASHION / f"{part}-images-idx3-ubyte.gz"
        data[f"{key}_labels"] = FASHION / f"{part}-labels-idx1-ubyte.gz"
    return recipe(folder, data, {"hidden": "256, 128"}, 5)


def fashion_cnn(folder: Path) -> Path:
    """The recipe, cut to three epochs."""
    config = configparser.ConfigParser()
    config.read(ROOT / "conf/fashion-cnn.ini")
    config["train"]["epochs"] = "3"
    return write_config(folder, config)


def skewed(folder: Path) -> Path:
    """3,000 classes with Zipf's frequencies, each a cloud around a point."""
    random, classes = np.random.default_rng(1), 3000
    frequencies = 1 / np.arange(1, classes + 1)
    labels = random.choice(classes, ROWS, p=frequencies / frequencies.sum())
    features = 0.45 * random.normal(size=(classes, 96))[labels] + random.normal(
        size=(ROWS, 96)
    )
    return recipe(
        folder, {}, {"hidden": "128, 128", "outputs": classes}, 2, (features, labels)
    )


def regression(folder: Path) -> Path:
    """A smooth function with little noise, so that coarse arithmetic would show."""
    random = np.random.default_rng(2)
    causes = random.normal(size=(ROWS, 4))
    features = causes @ random.normal(size=(4, 96))
    targets = np.tanh(causes @ random.normal(size=(4, 64)) / 2)
    targets += 0.01 * random.normal(size=targets.shape)
    net = {"hidden": "128, 128", "loss": "squared_error"}
    return recipe(folder, {}, net, 12, (features, targets))


def heavy_tails(folder: Path) -> Path:
    """Student's t with two degrees of freedom. The classes differ by far less than its outliers."""
    random = np.random.default_rng(3)
    labels = random.integers(20, size=ROWS)
    features = 0.25 * random.normal(size=(20, 256))[labels] + random.standard_t(
        2, (ROWS, 256)
    )
    return recipe(folder, {}, {"hidden": "256, 128"}, 3, (features, labels))


TASKS: dict[str, Callable[[Path], Path]] = {
    "fashion": fashion,
    "fashion-cnn": fashion_cnn,
    "skewed": skewed,
    "smooth": regression,
    "heavy-tails": heavy_tails,
}


@dataclass
class Score:
    loss: float
    accuracy: float | None

    def keeps(self, reference: "Score") -> bool:
        drop = 0 if self.accuracy is None else reference.accuracy - self.accuracy
        return (
            self.loss <= (1 + LOSS_MARGIN) * reference.loss and drop <= ACCURACY_MARGIN
        )


def score(options: Namespace, config: Path, precision: str) -> Score:
    program = Dnntrain(options.dnntrain, options.folder, options.device)
    runs = [
        program.train(config, {"train.precision": precision, "train.seed": seed})
        for seed in SEEDS
    ]
    accuracies = [run["valid_accuracy"] for run in runs if "valid_accuracy" in run]
    loss = statistics.mean(run["valid_loss"] for run in runs)
    return Score(loss, statistics.mean(accuracies) if accuracies else None)
