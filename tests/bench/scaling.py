"""Measures the ways to share the work, for dnntrain-cluster(7). Run it from the top folder.

ranks            the speech net on one rank and on two, a thread each
accuracy DATA    the spoken digits with four workers, in each mode
straggler        asynchronous workers paced by sleeps, with one slowed fourfold
link DATA RUN... time to 88% between two hosts on 1 Gbit/s; needs root. A run is
                 WAY:BUNCH:RATE:EPOCHS, where WAY is ddp or one of WAYS
projection       the table for 8 to 512 GPUs, which is computed, not measured

DATA is a folder with the Free Spoken Digit Dataset as fea.pfile and lab.pfile.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
from files import write_config

HOSTS, GOAL = "tests/cluster/hosts", 0.88
MPIEXEC = shutil.which("mpiexec.mpich") or "mpiexec"
SPEECH = [429] + [2048] * 6 + [8991]
WAYS = {
    "sync": [],
    "bf16": ["parallel.wire=bf16"],
    "split": ["net.split=units"],
    "split-output": ["layer.output.split=units"],
    "rank": ["layer.hidden3.rank=1"],
    "average": ["parallel.mode=average"],
    "server": ["parallel.mode=server"],
}


def train(launch: Sequence[str], config: Path, settings: list[str]) -> list[dict]:
    """Its metrics. The log is left beside the config."""
    for old in config.parent.glob("run.*"):
        old.unlink()
    options = [word for setting in settings for word in ("--set", setting)]
    prefix = f"output.prefix={config.parent}/run"
    subprocess.run(
        [*launch, config, "--quiet", "--set", prefix, *options],
        check=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )
    lines = (config.parent / "run.metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def time_spent(config: Path) -> str:
    return re.findall(r"; (compute .*)", (config.parent / "run.log").read_text())[-1]


def on_ranks(ranks: int, program: str) -> list[str]:
    return [MPIEXEC, "-n", str(ranks), program]


def made_up(folder: Path, samples: int, net: dict, training: dict) -> Path:
    random = np.random.default_rng(1)
    data = (
        random.standard_normal((samples, 39), np.float32),
        random.integers(0, net["outputs"], samples),
    )
    common = {"threads": 1, "precision": "fp32", "device": "cpu", "optimizer": "sgd"}
    sections = {"data": {"context": 11}, "net": net, "train": common | training}
    return write_config(folder, sections, data)


def digits(folder: Path, data: Path) -> Path:
    sections = {
        "data": {
            "train": data / "fea.pfile",
            "train_labels": data / "lab.pfile",
            "train_range": "0-2699",
            "valid_range": "2700-2999",
            "context": 11,
            "edges": "drop",
        },
        "net": {"hidden": "3 * 512"},
        "train": {
            "epochs": 5,
            "bunch": 256,
            "learning_rate": 0.001,
            "schedule": "cosine",
            "precision": "fp32",
            "device": "cpu",
            "threads": 1,
        },
        "output": {"save_every": 1000},
    }
    return write_config(folder, sections)


def ranks(folder: Path, options: argparse.Namespace):
    """`apart` is two runs of one rank at once: the most that the two cores can give."""
    net = {"hidden": "6 * 2048", "activation": "sigmoid", "outputs": SPEECH[-1]}
    configs = []
    for name in ("first", "second"):
        (folder / name).mkdir()
        configs.append(made_up(folder / name, 3072, net, {"bunch": 1024}))

    def rate(count: int, config: Path, settings: list[str]) -> float:
        # The first epoch touches the memory, and is left out.
        settings = settings + ["train.epochs=2", "output.save_every=2"]
        epochs = train(on_ranks(count, options.dnntrain), config, settings)
        print(f"  {time_spent(config)}", file=sys.stderr)
        return epochs[-1]["samples_per_second"]

    def measure(way: str) -> float:
        if way in WAYS:
            return rate(2, configs[0], WAYS[way])
        running = configs if way == "apart" else configs[:1]
        with ThreadPoolExecutor() as pool:
            return sum(pool.map(lambda config: rate(1, config, []), running))

    ways = ["one", *(options.runs or ("sync", "split", "apart"))]
    turns = [[measure(way) for way in ways] for _ in range(options.turns)]
    medians = [statistics.median(rates) for rates in zip(*turns)]
    for way, median in zip(ways, medians):
        print(f"{way}: {median:,.0f} samples/s, {median / medians[0]:.2f} times one")


def accuracy(folder: Path, options: argparse.Namespace):
    config = digits(folder, options.data)
    for way in options.runs or ("sync", "average", "server"):
        launch = on_ranks(4 + (way == "server"), options.dnntrain)
        last = train(launch, config, WAYS[way] + options.set)[-1]
        print(f"{way}: {last['valid_accuracy']:.2%}; {time_spent(config)}", flush=True)


def straggler(folder: Path, options: argparse.Namespace):
    config = made_up(folder, 6400, {"hidden": 32, "outputs": 10}, {"bunch": 16})
    rates = []
    for pace in ("0.04", "0.16,0.04"):
        launch = ["env", f"PACE={pace}", *on_ranks(5, options.paced)]
        rates.append(train(launch, config, WAYS["server"])[0]["samples_per_second"])
        dropped = re.findall(r"redone: (\d+)", (folder / "run.log").read_text())[0]
        print(f"paces {pace}: {rates[-1]:,.0f} samples/s, {dropped} pushes dropped")
    print(f"kept {rates[1] / rates[0]:.1%}")


def train_ddp(network: str, data: Path, recipe: list[str]) -> list[dict]:
    address = subprocess.check_output([HOSTS, "address", network, "1"], text=True)
    script = Path(__file__).with_name("ddp.py")
    peers = [
        subprocess.Popen(
            [HOSTS, "enter", network, str(rank + 1), "env", "GLOO_SOCKET_IFNAME=eth0"]
            + [sys.executable, script, data, str(rank), address.strip(), *recipe],
            stdout=subprocess.PIPE,
        )
        for rank in range(2)
    ]
    printed = [peer.communicate()[0] for peer in peers]
    if any(peer.returncode for peer in peers):
        sys.exit("ddp.py failed")
    return [json.loads(line) for line in printed[0].splitlines()]


def link(folder: Path, options: argparse.Namespace):
    config, network = digits(folder, options.data), f"bench{os.getpid() % 256}"
    subprocess.run([HOSTS, "up", network], check=True)
    try:
        for run in options.runs:
            way, *recipe = run.split(":")
            if way == "ddp":
                epochs = train_ddp(network, options.data, recipe)
            else:
                keys = ("train.bunch", "train.learning_rate", "train.epochs")
                settings = [f"{key}={value}" for key, value in zip(keys, recipe)]
                launch = [HOSTS, "mpiexec", network, "-n", "2", options.dnntrain]
                epochs = train(launch, config, WAYS[way] + settings + options.set)
                print(f"  {time_spent(config)}", file=sys.stderr)
            seconds = 0
            for epoch in epochs:
                seconds += epoch["seconds"]
                if epoch["valid_accuracy"] >= GOAL:
                    break
            verdict = "" if epoch["valid_accuracy"] >= GOAL else ", short of the goal"
            print(
                f"{run}: {epoch['valid_accuracy']:.2%} after {seconds:.2f} s{verdict}",
                flush=True,
            )
    finally:
        subprocess.run([HOSTS, "down", network], check=True)


def projection(_: Path, options: argparse.Namespace):
    """Each GPU has 1,024 samples a step, and no exchange overlaps compute."""
    sizes = [(inputs + 1) * units for inputs, units in pairwise(SPEECH)]
    model, step = 4 * sum(sizes), options.step_ms / 1e3
    print("| Network | GPUs | sync | sync, bf16 | average |\n|---|---|---|---|---|")
    for name, gigabits, latency in (("Ethernet", 25, 20e-6), ("InfiniBand", 200, 2e-6)):
        for gpus in (8, 64, 512):
            sending = 2 * model * (gpus - 1) / gpus / (gigabits * 1e9 / 8)
            waiting = 2 * (gpus - 1) * latency
            exchanges = (
                sending + len(sizes) * waiting,
                sending / 2 + len(sizes) * waiting,
                (sending + waiting) * 1024 / 120000,
            )
            gains = " | ".join(f"{gpus * step / (step + s):.1f}" for s in exchanges)
            print(f"| {name}, {gigabits} Gbit/s | {gpus} | {gains} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--dnntrain", default="build/dnntrain")
    parser.add_argument("--paced", default="build/tests/tools/paced")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--step-ms", type=float, default=2, help="of one GPU")
    parser.add_argument("--set", action="append", default=[], help="as for dnntrain")
    commands = parser.add_subparsers(required=True)
    for measure in (ranks, accuracy, straggler, link, projection):
        command = commands.add_parser(measure.__name__)
        command.set_defaults(measure=measure)
        if measure in (accuracy, link):
            command.add_argument("data", type=Path)
        if measure in (ranks, accuracy, link):
            command.add_argument("runs", nargs="*")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.measure(Path(folder), options)


if __name__ == "__main__":
    main()
