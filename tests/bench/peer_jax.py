"""A workload in JAX, with the whole epoch inside one lax.scan."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import Layer, Workload

ACTIVATIONS = {
    "linear": lambda values: values,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
}


def start(
    layer: Layer, before: tuple, after: tuple, random: np.random.Generator
) -> tuple:
    if layer["type"].endswith("pool"):
        return ()
    if layer["type"].endswith("norm"):
        return jnp.ones(after[-1]), jnp.zeros(after[-1])
    kernel = int(layer.get("kernel", 0))
    reads = (kernel, kernel, before[2]) if kernel else (math.prod(before),)
    weights = (
        random.standard_normal((*reads, after[-1]), np.float32)
        / math.prod(reads) ** 0.5
    )
    return jnp.asarray(weights), jnp.zeros(after[-1])


def apply(layer: Layer, parameters: list, values: jax.Array) -> jax.Array:
    kind = layer["type"]
    if kind.endswith("pool"):
        rows, height, width, channels = values.shape
        size = int(layer["size"])
        values = values.reshape(
            rows, height // size, size, width // size, size, channels
        )
        return values.max((2, 4)) if kind == "max_pool" else values.mean((2, 4))
    weights, bias = parameters
    if kind == "dense":
        return values.reshape(len(values), -1) @ weights + bias
    if kind == "conv":
        strides, padding = (
            [int(layer.get("stride", 1))] * 2,
            [(len(weights) // 2,) * 2] * 2,
        )
        order = ("NHWC", "HWIO", "NHWC")
        return (
            lax.conv_general_dilated(
                values, weights, strides, padding, None, None, order
            )
            + bias
        )
    axes = tuple(range(values.ndim - 1)) if kind == "batch_norm" else -1
    return jax.nn.standardize(values, axes) * weights + bias


def loss_of(kind: str, outputs: jax.Array, targets: jax.Array) -> jax.Array:
    if kind == "cross_entropy":
        chosen = jnp.take_along_axis(outputs, targets[:, None], 1)[:, 0]
        return (jax.nn.logsumexp(outputs, 1) - chosen).mean()
    if kind == "binary_cross_entropy":
        return (jax.nn.softplus(outputs) - outputs * targets).mean()
    miss = jnp.abs(outputs - targets)
    return jnp.where(miss < 1, miss * miss / 2, miss - 0.5).mean()


def update(
    load: Workload, number: jax.Array, gradient: jax.Array, slot: tuple
) -> tuple:
    """A slot is the weights, followed by the sums that the rule keeps."""
    weights, *sums = slot
    if load.optimizer == "sgd":
        return (weights - load.rate * gradient,)
    if load.optimizer in ("adagrad", "rmsprop"):
        old, new = (1, 1) if load.optimizer == "adagrad" else (0.99, 0.01)
        square = old * sums[0] + new * gradient**2
        return weights - load.rate * gradient / (jnp.sqrt(square) + 1e-8), square
    if load.optimizer == "adamw":
        weights = weights * (1 - 0.01 * load.rate)
    velocity, square = (
        0.9 * sums[0] + 0.1 * gradient,
        0.999 * sums[1] + 0.001 * gradient**2,
    )
    rate, correction = load.rate / (1 - 0.9**number), lax.rsqrt(1 - 0.999**number)
    return (
        weights - rate * velocity / (jnp.sqrt(square) * correction + 1e-8),
        velocity,
        square,
    )


def prepare(
    load: Workload, samples: int, device: str, options: list[str]
) -> Callable[[], float]:
    """Returns a function that trains for an epoch and gives the last loss."""
    jax.config.update("jax_platforms", device)
    element = jnp.bfloat16 if "bf16" in options else jnp.float32
    random, steps = np.random.default_rng(1), load.steps()
    rows = (samples // load.bunch, load.bunch)
    inputs = jnp.asarray(random.standard_normal((*rows, *load.shape), np.float32))
    if load.loss == "cross_entropy":
        targets = jnp.asarray(random.integers(load.outputs, size=rows))
    else:
        targets = jnp.asarray(random.random((*rows, load.outputs), np.float32).round())
    weights, tree = jax.tree.flatten([start(*step, random) for step in steps])
    sums = {"sgd": 0, "adagrad": 1, "rmsprop": 1, "adam": 2, "adamw": 2}[load.optimizer]
    slots = [
        (values, *(jnp.zeros_like(values) for _ in range(sums))) for values in weights
    ]

    def objective(weights: list, values: jax.Array, targets: jax.Array, key: jax.Array):
        layers = jax.tree.unflatten(tree, [each.astype(element) for each in weights])
        values = values.astype(element)
        for (layer, _, _), parameters in zip(steps, layers, strict=True):
            values = ACTIVATIONS[layer.get("activation", "linear")](
                apply(layer, parameters, values)
            )
            if "dropout" in layer:
                key, own = jax.random.split(key)
                kept = 1 - float(layer["dropout"])
                values = jnp.where(
                    jax.random.bernoulli(own, kept, values.shape), values / kept, 0
                )
        return loss_of(load.loss, values.astype(jnp.float32), targets)

    def step(state: tuple, bunch: tuple) -> tuple:
        slots, number = state
        key = jax.random.key(number, impl="rbg")
        loss, gradients = jax.value_and_grad(objective)(
            [slot[0] for slot in slots], *bunch, key
        )
        slots = [
            update(load, number, *pair) for pair in zip(gradients, slots, strict=True)
        ]
        return (slots, number + 1), loss

    state, data = (slots, jnp.int32(1)), (inputs, targets)
    if device == "cpu" and len(load.shape) == 3:
        # XLA's convolutions on the CPU are tens of times slower inside a scan.
        advance, parts = step, list(zip(inputs, targets, strict=True))
    else:
        advance, parts = functools.partial(lax.scan, step), [data]
    advance = jax.jit(advance, donate_argnums=0).lower(state, parts[0]).compile()

    def epoch() -> float:
        nonlocal state
        for part in parts:
            state, losses = advance(state, part)
        return float(np.asarray(losses).flat[-1])

    return epoch
