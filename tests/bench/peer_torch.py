"""A workload in PyTorch: eager, compiled, or replayed as a CUDA graph."""

import math
from collections.abc import Callable

import torch
from torch import nn
from workloads import Workload

ACTIVATIONS = {
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": lambda: nn.ReLU(inplace=True),
    "leaky_relu": nn.LeakyReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "softplus": nn.Softplus,
}
LOSSES = {
    "cross_entropy": nn.functional.cross_entropy,
    "binary_cross_entropy": nn.functional.binary_cross_entropy_with_logits,
    "huber": nn.functional.huber_loss,
}


class FlattenChannelsLast(nn.Module):
    """Flattens images as they lie in memory, with no copy."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.permute(0, 2, 3, 1).flatten(1)


def network(load: Workload) -> nn.Module:
    modules, steps = [], load.steps()
    for number, (layer, before, after) in enumerate(steps):
        kind = layer["type"]
        bias = number + 1 == len(steps) or steps[number + 1][0]["type"] != "batch_norm"
        if kind == "dense":
            modules += [FlattenChannelsLast()] if len(before) == 3 else []
            modules.append(nn.Linear(math.prod(before), after[0], bias=bias))
        elif kind == "conv":
            kernel, stride = int(layer["kernel"]), int(layer.get("stride", 1))
            modules.append(
                nn.Conv2d(before[2], after[2], kernel, stride, kernel // 2, bias=bias)
            )
        elif kind == "batch_norm":
            modules.append(
                (nn.BatchNorm2d if len(after) == 3 else nn.BatchNorm1d)(after[-1])
            )
        elif kind == "layer_norm":
            modules.append(nn.LayerNorm(after[-1]))
        else:
            pool = {"max_pool": nn.MaxPool2d, "average_pool": nn.AvgPool2d}[kind]
            modules.append(pool(int(layer["size"])))
        if layer.get("activation", "linear") != "linear":
            modules.append(ACTIVATIONS[layer["activation"]]())
        if "dropout" in layer:
            modules.append(nn.Dropout(float(layer["dropout"])))
    return nn.Sequential(*modules).to(memory_format=torch.channels_last)


def optimizer_for(
    load: Workload, model: nn.Module, device: str
) -> torch.optim.Optimizer:
    on_gpu = device == "cuda"
    kind, options = {
        "sgd": (torch.optim.SGD, {"fused": True}),
        "adam": (torch.optim.Adam, {"fused": True, "capturable": on_gpu}),
        "adamw": (torch.optim.AdamW, {"fused": True, "capturable": on_gpu}),
        "adagrad": (torch.optim.Adagrad, {"fused": not on_gpu}),
        "rmsprop": (torch.optim.RMSprop, {"foreach": True, "capturable": on_gpu}),
    }[load.optimizer]
    return kind(model.parameters(), lr=load.rate, **options)


def graphed(step: Callable, inputs: torch.Tensor, targets: torch.Tensor) -> Callable:
    inputs, targets = inputs.clone(), targets.clone()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step(inputs, targets)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(inputs, targets)

    def replay(new_inputs: torch.Tensor, new_targets: torch.Tensor) -> torch.Tensor:
        inputs.copy_(new_inputs)
        targets.copy_(new_targets)
        graph.replay()
        return loss

    return replay


def prepare(
    load: Workload, samples: int, device: str, options: list[str]
) -> Callable[[], float]:
    """Returns a function that trains for an epoch and gives the last loss."""
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    torch.backends.cudnn.benchmark = True
    inputs = torch.randn(samples, *load.shape, device=device)
    if len(load.shape) == 3:
        inputs = inputs.permute(0, 3, 1, 2)
    if load.loss == "cross_entropy":
        targets = torch.randint(load.outputs, (samples,), device=device)
    else:
        targets = torch.rand(samples, load.outputs, device=device).round()
    bunches = list(
        zip(inputs.split(load.bunch), targets.split(load.bunch), strict=True)
    )
    model = network(load).to(device)
    optimizer = optimizer_for(load, model, device)

    def loss_of(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(
            device, torch.bfloat16, "bf16" in options, cache_enabled=False
        ):
            return LOSSES[load.loss](model(inputs), targets)

    if "compiled" in options:
        loss_of = torch.compile(loss_of)

    def step(inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(inputs, targets)
        loss.backward()
        optimizer.step()
        return loss.detach()

    if "graph" in options:
        step = graphed(step, *bunches[0])
    for bunch in bunches[:2]:
        step(*bunch)

    def epoch() -> float:
        for bunch in bunches:
            loss = step(*bunch)
        return loss.item()

    return epoch
