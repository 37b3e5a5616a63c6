"""Times dnntrain and its peers in turns."""

import contextlib
import os
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from files import Dnntrain, peak_memory, random_config
from workloads import Workload

PRECISIONS = {"cpu": ("fp32", "fast"), "cuda": ("tf32", "fast")}


@dataclass
class Contender:
    name: str
    turn: Callable[[], float]  # gives samples a second
    memory: Callable[[], int]
    rates: list[float] = field(default_factory=list)


@dataclass
class Result:
    name: str
    rate: float
    memory: int


def peers_for(device: str, every: bool) -> list[str]:
    if device == "cuda":
        names = ["torch bf16", "jax bf16", "torch graph bf16"]
        return names + (
            ["torch compiled bf16", "torch compiled graph bf16"] if every else []
        )
    names = ["torch", "jax"] + (["torch compiled"] if every else [])
    has_bf16 = "bf16" in Path("/proc/cpuinfo").read_text()
    return names + [f"{name} bf16" for name in names if has_bf16]


@contextlib.contextmanager
def peer(
    name: str, load: Workload, samples: int, device: str, folder: Path
) -> Iterator[Contender]:
    script = Path(__file__).with_name("peer.py")
    command = [
        sys.executable,
        "-B",
        script,
        load.name,
        str(samples),
        device,
        folder,
        *name.split(),
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, bufsize=1
    ) as process:

        def answer() -> str:
            line = process.stdout.readline()
            if not line:
                raise ChildProcessError(f"{name} failed on {load.name}")
            return line

        def turn() -> float:
            process.stdin.write("\n")
            return samples / float(answer())

        answer()
        yield Contender(name, turn, lambda: peak_memory(process.pid))


def race(
    options: Namespace,
    load: Workload,
    samples: int,
    ours: list[Contender],
    peers: list[str],
) -> list[Result]:
    """Ours come first. A peer that cannot start is left out, and named on standard error."""
    with contextlib.ExitStack() as stack:
        everyone = list(ours)
        for name in peers:
            try:
                process = peer(name, load, samples, options.device, options.folder)
                everyone.append(stack.enter_context(process))
            except ChildProcessError as error:
                options.problems.append(str(error))
        for _ in range(options.turns):
            for contender in everyone:
                time.sleep(0.1)  # the threads of the last one are still spinning
                contender.rates.append(contender.turn())
        return [
            Result(one.name, statistics.median(one.rates), one.memory())
            for one in everyone
        ]


def trainer(
    options: Namespace, config: Path, precision: str, launcher: tuple = ()
) -> Contender:
    program = Dnntrain(options.dnntrain, options.folder, options.device)
    settings = {"train.precision": precision, "train.epochs": 2}
    return Contender(
        precision,
        lambda: program.train(config, settings, launcher)["samples_per_second"],
        lambda: program.memory,
    )


def time_training(options: Namespace, load: Workload, peers: list[str]) -> list[Result]:
    samples = load.samples(options.device)
    config = random_config(options.folder, load, samples)
    ours = [
        trainer(options, config, precision) for precision in PRECISIONS[options.device]
    ]
    return race(options, load, samples, ours, peers)


def time_ranks(options: Namespace, load: Workload) -> list[Result]:
    """One rank, and then two on the same cores."""
    samples = load.samples(options.device)
    config = random_config(options.folder, load, samples)
    precision, launchers = (
        PRECISIONS[options.device][0],
        [(), (options.mpiexec, "-n", "2")],
    )
    return race(
        options,
        load,
        samples,
        [trainer(options, config, precision, each) for each in launchers],
        [],
    )


def time_prediction(
    options: Namespace, load: Workload, peers: list[str]
) -> list[Result]:
    folder = options.folder
    maker = Dnntrain(options.dnntrain, folder, options.device)
    config = random_config(folder, load, load.bunch)
    maker.train(config, {})
    maker.run("export", folder / "run.0.wts", folder / "model.onnx", "--quiet")
    samples = 2 * load.samples(options.device)
    inputs = np.random.default_rng(2).standard_normal(
        (samples, load.inputs), np.float32
    )
    np.save(folder / "inputs.npy", inputs)
    os.sync()

    def predictor(precision: str) -> Contender:
        program = Dnntrain(options.dnntrain, folder, options.device)
        files = [folder / name for name in ("run.0.wts", "inputs.npy", "outputs.npy")]
        choices = [
            f"--set=train.device={options.device}",
            f"--set=train.precision={precision}",
        ]
        return Contender(
            precision,
            lambda: (
                samples
                / program.run(
                    "predict", *files, "--quiet", "--config", config, *choices
                )
            ),
            lambda: program.memory,
        )

    return race(
        options, load, samples, list(map(predictor, PRECISIONS[options.device])), peers
    )
