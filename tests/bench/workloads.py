"""The networks that are timed, in a form that dnntrain and each peer can build."""

import configparser
import math
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

Layer = dict[str, str]  # the keys of a [layer] section


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    shape: tuple[int, ...]  # (values,) or (height, width, channels)
    layers: tuple[Layer, ...]  # up to the last hidden one
    outputs: int
    bunch: int
    optimizer: str = "adam"
    loss: str = "cross_entropy"
    context: int = 1  # the inputs are a window of this many frames

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def rate(self) -> float:
        return 0.01 if self.optimizer == "sgd" else 0.001

    def steps(self) -> list[tuple[Layer, tuple[int, ...], tuple[int, ...]]]:
        """Every layer, the output's too, with the shapes that it reads and writes."""
        result, shape = [], self.shape
        for layer in (*self.layers, dense(self.outputs, "linear")):
            before = shape
            if layer["type"] == "dense":
                shape = (int(layer["units"]),)
            elif layer["type"] == "conv":
                stride = int(layer.get("stride", 1))
                shape = (
                    *(-(-side // stride) for side in shape[:2]),
                    int(layer["filters"]),
                )
            elif layer["type"].endswith("pool"):
                shape = (*(side // int(layer["size"]) for side in shape[:2]), shape[2])
            result.append((layer, before, shape))
        return result

    def operations(self, training: bool = True) -> int:
        """Those of one sample's products, as plainly written. The data gets no gradient."""
        counts = []
        for layer, before, after in self.steps():
            if layer["type"] == "dense":
                counts.append(2 * math.prod(before) * after[0])
            elif layer["type"] == "conv":
                counts.append(
                    2 * int(layer["kernel"]) ** 2 * before[2] * math.prod(after)
                )
        return 3 * sum(counts) - counts[0] if training else sum(counts)

    def samples(self, device: str) -> int:
        """Whole bunches, for an epoch of about a second."""
        operations, size = (1e14, 1e9) if device == "cuda" else (1.2e11, 2e8)
        # A small bunch waits for the weights to come from memory.
        bunches = operations / (self.operations() * (self.bunch + 32))
        targets = 1 if self.loss == "cross_entropy" else self.outputs
        held = size / (4 * (self.inputs / self.context + targets) * self.bunch)
        return self.bunch * max(3, int(min(bunches, held, 16384)))

    def sections(self) -> dict[str, dict]:
        """A config, but for its files."""
        data = {"context": self.context}
        if len(self.shape) == 3:
            data["shape"] = "x".join(map(str, self.shape))
        train = {
            "bunch": self.bunch,
            "optimizer": self.optimizer,
            "learning_rate": self.rate,
        }
        return {
            "data": data,
            "net": {"outputs": self.outputs, "loss": self.loss},
            **{f"layer l{number}": layer for number, layer in enumerate(self.layers)},
            "train": train,
        }


def dense(units: int, activation: str = "relu", **more: str) -> Layer:
    return {"type": "dense", "units": str(units), "activation": activation, **more}


def conv(filters: int, kernel: int, stride: int = 1) -> Layer:
    sizes = {"filters": str(filters), "kernel": str(kernel), "stride": str(stride)}
    return {"type": "conv", **sizes, "padding": str(kernel // 2), "activation": "relu"}


def mlp(
    name: str, sizes: list[int], bunch: int, activation: str = "relu", **more
) -> Workload:
    hidden = sizes[1:-1]
    repeated = len(hidden) > 2 and len(set(hidden)) == 1
    middle = [f"{len(hidden)} × {hidden[0]}"] if repeated else hidden
    words = [
        activation,
        more.get("optimizer", "adam"),
        more.get("loss"),
        f"bunch {bunch}",
    ]
    title = ", ".join(map(str, [sizes[0], *middle, sizes[-1]]))
    title += "; " + ", ".join(word.replace("_", " ") for word in words if word)
    layers = tuple(dense(units, activation) for units in hidden)
    return Workload(name, title, (sizes[0],), layers, sizes[-1], bunch, **more)


def fashion_cnn() -> Workload:
    path = "conf/fashion-cnn.ini"
    config = configparser.ConfigParser()
    config.read(ROOT / path)
    layers = tuple(dict(config[name]) for name in config if name.startswith("layer "))
    train = config["train"]
    return Workload(
        "cnn", path, (28, 28, 1), layers, 10, int(train["bunch"]), train["optimizer"]
    )


def normed(name: str, kind: str, activation: str, optimizer: str) -> Workload:
    norm = {"type": kind, "activation": activation, "dropout": "0.1"}
    title = f"200, 3 × 384, 20; {kind.replace('_', ' ')}, {activation}, dropout, {optimizer}"
    return Workload(
        name, title, (200,), (dense(384, "linear"), norm) * 3, 20, 192, optimizer
    )


MAIN = [
    mlp(
        "headline",
        [429, *[2048] * 6, 8991],
        1024,
        "sigmoid",
        optimizer="sgd",
        context=11,
    ),
    mlp("speech", [429, 512, 512, 512, 83], 256, context=11),
    mlp("images", [784, 256, 128, 10], 128),
    mlp("tiny", [28, 64, 64, 2], 64),
    fashion_cnn(),
]

PREDICT = [
    replace(
        load, name=f"predict-{load.name}", title=load.title.partition(";")[0], context=1
    )
    for load in (MAIN[0], MAIN[2])
]

STRIDED = (conv(24, 5, 2), conv(40, 3, 2), {"type": "average_pool", "size": "2"})
FILTERS = (
    *(conv(128, 3), conv(256, 3, 2), conv(256, 3), conv(512, 1)),
    {"type": "average_pool", "size": "8"},
)
WIDE = [
    mlp("odd", [333, 777, 129, 37], 100, "tanh", optimizer="rmsprop"),
    mlp("bunch-16", [300, 1024, 1024, 50], 16, optimizer="sgd"),
    mlp("bunch-4096", [100, 256, 256, 12], 4096, "silu", optimizer="adamw"),
    mlp("classes", [128, 256, 100_000], 256, optimizer="adagrad"),
    mlp("inputs", [10_000, 200, 5], 128, "leaky_relu"),
    mlp("regression", [257, 600, 600, 257], 200, "softplus", loss="huber"),
    mlp("multi-label", [50, 90, 1000], 500, loss="binary_cross_entropy"),
    normed("batch-norm", "batch_norm", "relu", "sgd"),
    normed("layer-norm", "layer_norm", "gelu", "adamw"),
    Workload(
        "strided", "32 × 32 × 3, two strided convolutions", (32, 32, 3), STRIDED, 10, 96
    ),
    Workload(
        "filters",
        "16 × 16 × 3, four convolutions of 128 to 512 filters",
        (16, 16, 3),
        FILTERS,
        10,
        64,
    ),
]

BY_NAME = {load.name: load for load in MAIN + PREDICT + WIDE}
