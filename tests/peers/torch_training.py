"""Trains a case with PyTorch's losses, optimizers and schedulers, on dnntrain's bunches."""

import math

import draws
import numpy as np
import torch
from cases import Keys
from job import BUNCH, EPOCHS, SEED, TRAINING, Job
from safetensors.torch import save_file
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor, nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler
from torch_network import Step, all_layers, build

BUNCHES = math.ceil(TRAINING / BUNCH)


def normalized_rows(job: Job) -> Tensor:
    features = job.features.astype(np.float64)
    channels = features[:TRAINING].reshape(-1, features.shape[-1])
    standard = (features - np.nanmean(channels, axis=0)) / np.nanstd(channels, axis=0)
    return torch.tensor(job.windows(np.nan_to_num(standard)))


def sample_weights(job: Job) -> Tensor:
    text = job.case.net.get("class_weights")
    if text == "balanced":
        classes = np.arange(job.outputs)
        factors = compute_class_weight(
            "balanced", classes=classes, y=job.labels[:TRAINING]
        )
    elif text:
        factors = np.array(text.split(","), dtype=float)
    else:
        return torch.tensor(job.weights).double()
    return torch.tensor(job.weights * factors[job.labels])


def make_optimizer(job: Job, network: nn.Module) -> optim.Optimizer:
    train = job.train
    groups = [
        {
            "params": [parameter],
            "lr": train["learning_rate"] * keys.get("rate_factor", 1),
            "weight_decay": train.get("weight_decay", 0) if parameter.dim() > 1 else 0,
        }
        for name, keys in all_layers(job).items()
        if keys["type"] != "dropout"
        for parameter in network.get_submodule(name).parameters()
        if parameter.requires_grad_(not keys.get("frozen")).requires_grad
    ]
    match train["optimizer"]:
        case "sgd":
            nesterov = train.get("nesterov", False)
            return optim.SGD(
                groups, momentum=train.get("momentum", 0), nesterov=nesterov
            )
        case "adagrad":
            return optim.Adagrad(groups)
        case "rmsprop":
            return optim.RMSprop(groups, momentum=train.get("momentum", 0))
        case kind:
            betas = train.get("momentum", 0.9), train.get("square_decay", 0.999)
            adam = optim.AdamW if kind == "adamw" else optim.Adam
            return adam(groups, betas=betas, eps=train.get("epsilon", 1e-8))


def make_scheduler(train: Keys, optimizer: optim.Optimizer) -> lr_scheduler.LRScheduler:
    """It is stepped after each bunch."""
    warmup = round(train.get("warmup", 0) * BUNCHES)
    match train.get("schedule"):
        case "cosine":
            main = lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * BUNCHES - warmup)
        case "step" | "exponential":
            every = train.get("decay_every", 1) * BUNCHES
            main = lr_scheduler.StepLR(optimizer, every, train["decay"])
        case _:
            main = lr_scheduler.ConstantLR(optimizer, 1)
    if not warmup:
        return main
    rise = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
    return lr_scheduler.SequentialLR(optimizer, [rise, main], [warmup])


def moved_images(job: Job, rows: Tensor, key: int) -> Tensor:
    shift = job.case.data.get("shift", 0)
    height, width, _ = job.shape
    images = []
    for row, image in enumerate(rows.unflatten(1, job.shape).movedim(-1, 1)):
        flips, down, across = draws.image_move(key, row, shift)
        mirrored = image.flip(-1) if flips and job.case.data.get("flip") else image
        padded = functional.pad(mirrored, [shift] * 4, "replicate")
        images.append(
            padded.narrow(1, shift - down, height).narrow(2, shift - across, width)
        )
    return torch.stack(images).movedim(1, -1).flatten(1)


class Training:
    def __init__(self, job: Job) -> None:
        torch.manual_seed(SEED)
        self.job, self.step = job, Step()
        self.network = build(job, self.step)
        self.rows, self.weights = normalized_rows(job), sample_weights(job)
        self.targets = torch.tensor(job.labels)
        self.scaling: dict[str, Tensor] = {}
        if job.case.labels == "values":
            deviation, mean = torch.std_mean(self.targets[:TRAINING], 0, correction=0)
            self.scaling = {"target.mean": mean, "target.scale": 1 / deviation}
            self.targets = (self.targets - mean) / deviation
        for name, tensor in self.network.state_dict().items():
            if name.endswith(("weight", "running_var")) and tensor.dim() == 1:
                tensor.copy_(torch.rand(len(tensor)) + 0.5)
            elif name.endswith(("bias", "running_mean")):
                tensor.copy_(torch.rand(len(tensor)) / 5 - 0.1)
        self.start = {
            name: tensor.clone() for name, tensor in self.network.state_dict().items()
        }
        save_file(self.start | self.scaling, job.folder / "start.safetensors")

    def loss(self, outputs: Tensor, samples: list[int] | slice) -> Tensor:
        net, targets, weights = (
            self.job.case.net,
            self.targets[samples],
            self.weights[samples],
        )
        smoothing = net.get("label_smoothing", 0)
        match self.job.loss:
            case "cross_entropy":
                losses = functional.cross_entropy(
                    outputs, targets, reduction="none", label_smoothing=smoothing
                )
            case "binary_cross_entropy":
                smoothed = targets.double() * (1 - smoothing) + smoothing / 2
                losses = nn.BCEWithLogitsLoss(reduction="none")(outputs, smoothed)
            case "huber":
                losses = nn.HuberLoss("none", net.get("huber_delta", 1))(
                    outputs, targets.double()
                )
            case _:
                losses = nn.MSELoss(reduction="none")(outputs, targets.double())
        return losses.reshape(len(outputs), -1).mean(1) @ weights / weights.sum()

    @torch.no_grad()
    def validate(self) -> Keys:
        """The figures of a metrics line, by scikit-learn."""
        held_out = slice(TRAINING, None)
        outputs = self.network.eval()(self.rows[held_out])
        labels = self.job.labels[held_out]
        figures = {"valid_loss": self.loss(outputs, held_out).item()}
        if self.scaling:
            values = (
                outputs / self.scaling["target.scale"] + self.scaling["target.mean"]
            )
            figures["valid_rmse"] = math.sqrt(
                metrics.mean_squared_error(labels, values)
            )
            figures["valid_r2"] = metrics.r2_score(labels, values)
            return figures
        best = outputs.argmax(1) if self.job.has_classes else outputs > 0
        figures["valid_accuracy"] = metrics.accuracy_score(
            labels.ravel(), best.flatten()
        )
        if self.job.outputs <= 2:
            scores = outputs.softmax(1)[:, 1] if self.job.has_classes else outputs[:, 0]
            figures["valid_auc"] = metrics.roc_auc_score(labels.ravel(), scores)
        return figures

    def gradient_step(self, samples: list[int], optimizer: optim.Optimizer) -> float:
        job, rows = self.job, self.rows[samples]
        if job.case.data.keys() & {"flip", "shift"}:
            rows = moved_images(job, rows, self.step.key)
        self.network.train()
        for name, keys in all_layers(job).items():
            if keys.get("frozen"):
                self.network.get_submodule(name).eval()
        optimizer.zero_grad()
        loss = self.loss(self.network(rows), samples)
        loss.backward()
        if "clip" in job.train:
            nn.utils.clip_grad_norm_(self.network.parameters(), job.train["clip"])
        optimizer.step()
        return loss.item() * self.weights[samples].sum().item()

    def run(self) -> list[Keys]:
        train = self.job.train
        optimizer = make_optimizer(self.job, self.network)
        scheduler = make_scheduler(train, optimizer)
        lines: list[Keys] = []
        best, has_stalled = math.inf, False
        for epoch in range(EPOCHS):
            order, total = draws.sample_order(SEED, epoch, TRAINING), 0.0
            for bunch in range(BUNCHES):
                self.step.key = draws.step_key(SEED, epoch, bunch)
                total += self.gradient_step(
                    order[bunch * BUNCH : (bunch + 1) * BUNCH], optimizer
                )
                scheduler.step()
            train_loss = total / self.weights[:TRAINING].sum().item()
            lines.append({"train_loss": train_loss, **self.validate()})
            if train.get("schedule") == "newbob":
                loss = lines[-1]["valid_loss"]
                gain = 1 - loss / best
                if has_stalled and gain < train["newbob_threshold"] / 10:
                    break
                has_stalled |= gain < train["newbob_threshold"]
                best = min(best, loss)
                assert has_stalled or epoch < EPOCHS - 2, "the case never cuts its rate"
                for group in optimizer.param_groups:
                    group["lr"] /= 2 if has_stalled else 1
        return lines
