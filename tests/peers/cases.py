"""The networks and recipes to compare. Their keys are those of a config."""

from dataclasses import dataclass, field
from typing import Any

Keys = dict[str, Any]


@dataclass
class Case:
    name: str
    layers: list[Keys]
    inputs: str = "vectors"  # or images, frames, table
    labels: str = "classes"  # or two classes, flag, flags, values
    data: Keys = field(default_factory=dict)
    net: Keys = field(default_factory=dict)
    train: Keys = field(default_factory=dict)
    output: Keys = field(default_factory=dict)

    def named_layers(self) -> dict[str, Keys]:
        return {f"layer{number}": keys for number, keys in enumerate(self.layers, 1)}


def dense(units: int = 13, activation: str = "tanh", **keys: Any) -> Keys:
    return {"type": "dense", "units": units, "activation": activation, **keys}


def conv(
    filters: int = 5, kernel: int | str = 3, activation: str = "tanh", **keys: Any
) -> Keys:
    return {
        "type": "conv",
        "filters": filters,
        "kernel": kernel,
        "activation": activation,
        **keys,
    }


def layer(kind: str, **keys: Any) -> Keys:
    return {"type": kind, **keys}


ACTIVATIONS = [
    "linear",
    "sigmoid",
    "tanh",
    "relu",
    "leaky_relu",
    "gelu",
    "silu",
    "softplus",
]
TWO_DENSE = [dense(), dense(9, "relu")]
BATCH_NORM, LAYER_NORM = layer("batch_norm", activation="relu"), layer("layer_norm")


def after_every_kind(activation: str) -> list[Keys]:
    return [
        conv(activation=activation),
        conv(activation="linear", padding="same"),
        layer("batch_norm", activation=activation),
        layer("residual", activation=activation, **{"from": "layer1"}),
        layer("layer_norm", activation=activation),
        dense(activation=activation),
    ]


ON_IMAGES = {
    "no hidden layer": [],
    "dense": [dense()],
    "conv": [conv(), conv(4, "2x3")],
    "conv of 1x1 and 1x3": [conv(6, 1), conv(4, "1x3")],
    "conv with stride": [conv(stride=2), conv(4, 2, stride="1x2")],
    "conv with padding": [conv(padding="same"), conv(4, "3x5", padding="0x3")],
    "conv with dilation": [
        conv(dilation=2, padding="same"),
        conv(dilation="2x3", stride="2x1"),
    ],
    "wide conv": [
        conv(32, padding=1),
        conv(32, padding=1),
        conv(16),
        layer("max_pool", size=2),
    ],
    "max pool": [conv(), layer("max_pool", size=2)],
    "overlapping max pool": [conv(), layer("max_pool", size=3, stride=2, padding=1)],
    "average pool": [conv(), layer("average_pool", size="2x3")],
    "padded average pool": [
        conv(),
        layer("average_pool", size=3, stride="1x2", padding=1),
    ],
    "pool first": [layer("max_pool", size=2), conv()],
    "global max pool": [conv(), layer("global_max_pool")],
    "global average pool": [conv(), layer("global_average_pool"), LAYER_NORM, dense()],
    "batch norm": [conv(activation="linear"), BATCH_NORM, conv()],
    "batch norm first": [layer("batch_norm"), dense()],
    "layer norm": [conv(), LAYER_NORM, conv()],
    "dropout": [conv(dropout=0.25), layer("dropout", rate=0.1), dense(dropout=0.5)],
    "residual": [conv(3, padding=1), layer("residual", **{"from": "input"}), conv()],
    "frozen conv": [conv(), conv(frozen=True), conv(rate_factor=3)],
    **{f"{name} after every kind": after_every_kind(name) for name in ACTIVATIONS},
}

ON_FRAMES = {
    "dense": [dense(activation="sigmoid"), dense(activation="sigmoid")],
    "batch norm first": [layer("batch_norm"), dense(activation="leaky_relu")],
    "layer norm first": [LAYER_NORM, dense()],
    "conv": [conv(), conv(6, 2)],
    "conv with stride, padding, dilation": [
        conv(dilation=2, padding="same"),
        conv(stride=2),
    ],
    "conv, batch norm": [conv(activation="linear", padding=1), BATCH_NORM],
    "pools": [
        conv(),
        layer("max_pool", size=2, stride=1),
        layer("average_pool", size=2),
    ],
    "global pool": [conv(), layer("global_average_pool")],
}

ON_VECTORS = {
    **{name: [dense(activation=name), dense(9, name)] for name in ACTIVATIONS},
    "batch norm": [dense(activation="linear"), BATCH_NORM, dense()],
    "batch norm after an activation": [dense(), layer("batch_norm"), dense()],
    "frozen batch norm": [
        dense(activation="linear"),
        layer("batch_norm", frozen=True),
        dense(),
    ],
    "layer norm": [
        dense(activation="linear"),
        layer("layer_norm", activation="gelu"),
        dense(),
    ],
    "frozen layer norm": [dense(), layer("layer_norm", frozen=True), dense()],
    "dropout": [
        layer("dropout", rate=0.2),
        dense(activation="relu", dropout=0.3),
        dense(),
    ],
    "residuals": [
        dense(dropout=0.2),
        dense(activation="silu"),
        layer("residual", **{"from": "layer1"}),
        dense(),
        layer("residual", activation="relu", **{"from": "layer1"}),
        layer("residual", **{"from": "layer5"}),
    ],
    "frozen first": [dense(frozen=True), dense()],
    "frozen middle": [dense(), dense(frozen=True), dense(rate_factor=0.25)],
}

MIXED = [conv(activation="linear"), BATCH_NORM, dense(rate_factor=0.5), LAYER_NORM]
RECIPES: list[Keys] = [
    {"momentum": 0.9, "learning_rate": 0.02},
    {"momentum": 0.8, "nesterov": True, "weight_decay": 0.05, "learning_rate": 0.02},
    {"weight_decay": 0.1},
    {"clip": 0.5},
    *(
        {"optimizer": "adam", "learning_rate": 0.005, **keys}
        for keys in [
            {},
            {"momentum": 0.7, "square_decay": 0.9, "epsilon": 1e-3},
            {"weight_decay": 0.1, "clip": 0.5},
            {"optimizer": "adamw", "weight_decay": 0.5},
            {"optimizer": "adagrad", "weight_decay": 0.01, "learning_rate": 0.02},
            {"optimizer": "rmsprop", "learning_rate": 0.001},
            {
                "optimizer": "rmsprop",
                "momentum": 0.5,
                "weight_decay": 0.1,
                "learning_rate": 0.001,
            },
        ]
    ),
]
SCHEDULES: list[Keys] = [
    {"schedule": "cosine"},
    {"schedule": "cosine", "warmup": 1.4},
    {"warmup": 0.6},
    {"schedule": "step", "decay": 0.3, "decay_every": 3},
    {"schedule": "exponential", "decay": 0.6},
    {"schedule": "newbob", "newbob_threshold": 0.12},
]
LOSSES: list[tuple[str, Keys]] = [
    ("classes", {"label_smoothing": 0.2}),
    ("classes", {"class_weights": "1, 0.2, 3, 2"}),
    ("classes", {"class_weights": "balanced", "label_smoothing": 0.1}),
    ("two classes", {}),
    ("flag", {"loss": "binary_cross_entropy"}),
    ("flags", {"loss": "binary_cross_entropy", "label_smoothing": 0.1}),
    ("values", {"loss": "squared_error"}),
    ("values", {"loss": "huber", "huber_delta": 0.5}),
]


def words(keys: Keys) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items())


CASES = [
    *(Case(f"images: {name}", layers, "images") for name, layers in ON_IMAGES.items()),
    *(
        Case(f"frames: {name}", layers, "frames", data={"context": 7})
        for name, layers in ON_FRAMES.items()
    ),
    Case("frames: even context", TWO_DENSE, "frames", data={"context": 4}),
    Case(
        "frames: values",
        TWO_DENSE,
        "frames",
        "values",
        {"context": 3},
        {"loss": "huber"},
    ),
    *(Case(f"vectors: {name}", layers) for name, layers in ON_VECTORS.items()),
    Case("vectors: frozen output", TWO_DENSE, output={"frozen": True}),
    *(
        Case(f"optimizer: {words(keys)}", MIXED, "images", train=keys)
        for keys in RECIPES
    ),
    *(Case(f"schedule: {words(keys)}", TWO_DENSE, train=keys) for keys in SCHEDULES),
    *(
        Case(
            f"loss on {inputs}: {labels} {words(keys)}",
            TWO_DENSE,
            inputs,
            labels,
            net=keys,
        )
        for labels, keys in LOSSES
        for inputs in ["vectors", "table"]
    ),
    *(
        Case(f"images: {words(keys)}", [conv()], "images", data=keys)
        for keys in [{"flip": True}, {"shift": 2}, {"flip": True, "shift": 1}]
    ),
]
