"""Checks dnntrain against PyTorch, scikit-learn, onnxruntime, SciPy and Kaldi. Prints TAP."""

import argparse
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import consumers
import numpy as np
import torch
from cases import CASES
from fine_tuning import IMPORTS, Import, take_over
from job import Job
from safetensors.torch import load_file
from torch_training import Training

TRAINING_LIMIT, PREDICTION_LIMIT = 1e-4, 1e-5

# What was compared, by how much it differs, and by how much it may.
Misses = Iterator[tuple[str, float, float]]


def miss(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Absolute up to 1, and relative to a column's largest value above that."""
    assert ours.shape == theirs.shape, f"{ours.shape} is not {theirs.shape}"
    return float(
        np.max(np.abs(ours - theirs) / np.maximum(np.abs(theirs).max(axis=0), 1))
    )


def check_training(job: Job) -> Misses:
    training = Training(job)
    lines = job.train_from("start.safetensors")
    for ours, theirs in zip(lines, training.run(), strict=True):
        figures = np.array([[ours[name], figure] for name, figure in theirs.items()])
        yield "metrics", miss(figures[None, :, 0], figures[None, :, 1]), TRAINING_LIMIT
    trained = load_file(job.export("safetensors"))
    state = {
        name: t
        for name, t in training.network.state_dict().items()
        if t.is_floating_point()
    }
    update = max(
        (state[name] - training.start[name]).abs().max().item() for name in state
    )
    assert update > 0.01, "the case learns too little to show anything"
    for name, tensor in state.items():
        assert trained[name].shape == tensor.shape, name
        yield (
            "20 steps",
            (trained[name] - tensor).abs().max().item() / min(update, 1),
            TRAINING_LIMIT,
        )


def check_predictions(job: Job, kaldi: Path, *options: str) -> Misses:
    peers = {"onnxruntime": consumers.by_onnxruntime(job, *options)}
    if not options:
        peers["PyTorch"] = consumers.by_pytorch(job)
    if consumers.suits_scipy(job):
        peers["loadmat"] = consumers.by_scipy(job, *options)
    if consumers.suits_kaldi(job):
        peers["nnet-forward"] = consumers.by_kaldi(job, kaldi, *options)
    if job.case.inputs == "frames":
        peers["copy-matrix"] = consumers.read_by_kaldi(job, kaldi, *options)
    ours = job.predict(*options)
    for name, theirs in peers.items():
        yield " ".join([name, *options]), miss(ours, theirs), PREDICTION_LIMIT


def check_case(kaldi: Path, job: Job) -> Misses:
    yield from check_training(job)
    yield from check_predictions(job, kaldi)
    if job.has_classes and job.case.inputs == "frames":
        yield from check_predictions(job, kaldi, "--log-likelihoods")


def check_import(item: Import, job: Job) -> Misses:
    theirs = take_over(item, job)
    yield "init", miss(job.predict(), theirs), PREDICTION_LIMIT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dnntrain", type=Path, required=True)
    parser.add_argument(
        "--kaldi", type=Path, required=True, help="the folder of nnet-forward"
    )
    parser.add_argument(
        "word", nargs="?", default="", help="only cases with this in their name"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    checks = [(case, partial(check_case, arguments.kaldi.resolve())) for case in CASES]
    checks += [(item.case, partial(check_import, item)) for item in IMPORTS]
    checks = [(case, check) for case, check in checks if arguments.word in case.name]
    print(f"1..{len(checks)}")
    worst: dict[str, float] = {}
    counts: Counter[str] = Counter()
    failures = 0
    for number, (case, check) in enumerate(checks, 1):
        faults, compared = [], set()
        with tempfile.TemporaryDirectory() as folder:
            try:
                for name, size, limit in check(
                    Job(case, Path(folder), arguments.dnntrain.resolve())
                ):
                    compared.add(name)
                    worst[name] = max(worst.get(name, 0), size)
                    if not size <= limit:
                        faults.append(
                            f"{name} differs by {size:.2g}, and may by {limit:g}"
                        )
            except Exception:  # noqa: BLE001 - one case must not hide the others
                faults += traceback.format_exc().splitlines()
        counts.update(compared)
        failures += bool(faults)
        print(
            f"{'not ok' if faults else 'ok'} {number} {case.name}",
            *faults,
            sep="\n# ",
            flush=True,
        )
    for name, size in worst.items():
        print(f"# {name}: {counts[name]} cases, differing by at most {size:.1e}")
    return 1 if failures or not checks else 0


if __name__ == "__main__":
    sys.exit(main())
