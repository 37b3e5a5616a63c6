"""What other programs predict with a trained model, given its raw inputs."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import scipy.io
import scipy.special
import torch
from job import SAMPLES, SENTENCE, Job, ark_text
from safetensors.torch import load_file
from torch_network import Step, build

KALDI_LAYERS = {"dense", "batch_norm", "dropout"}
KALDI_ACTIVATIONS = {"linear", "sigmoid", "tanh", "relu", "leaky_relu"}


def by_onnxruntime(job: Job, *options: str) -> np.ndarray:
    path = job.export("onnx", *options)
    onnx.checker.check_model(path, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, settings)
    metadata = session.get_modelmeta().custom_metadata_map
    assert int(metadata["context"]) == job.context
    if job.case.inputs == "table" and job.has_classes:
        assert json.loads(metadata["classes"]) == [
            str(label) for label in range(job.outputs)
        ]
    batches = np.split(job.windows(job.features), [1, 8])
    return np.vstack([session.run(["output"], {"input": rows})[0] for rows in batches])


def normalized(
    job: Job, fill: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    frames = job.features.reshape(SAMPLES, -1).astype(np.float64)
    return job.windows((np.where(np.isnan(frames), fill, frames) - mean) * scale)


def probabilities(job: Job, outputs: np.ndarray) -> np.ndarray:
    return (
        scipy.special.softmax(outputs, 1)
        if job.has_classes
        else scipy.special.expit(outputs)
    )


@torch.no_grad()
def by_pytorch(job: Job) -> np.ndarray:
    state = load_file(job.export("safetensors"))
    scaling = {
        name: state.pop(name).numpy()
        for name in list(state)
        if name.startswith(("input.", "target."))
    }
    network = build(job, Step())
    network.load_state_dict(state)
    rows = normalized(
        job, scaling["input.fill"], scaling["input.mean"], scaling["input.scale"]
    )
    outputs = network(torch.tensor(rows)).numpy()
    if "target.mean" in scaling:
        return outputs / scaling["target.scale"] + scaling["target.mean"]
    return probabilities(job, outputs)


def suits_scipy(job: Job) -> bool:
    return all(
        keys["type"] == "dense" and keys["activation"] in ("sigmoid", "tanh", "relu")
        for keys in job.case.layers
    )


def by_scipy(job: Job, *options: str) -> np.ndarray:
    functions = {
        "sigmoid": scipy.special.expit,
        "tanh": np.tanh,
        "relu": lambda x: x.clip(0),
    }
    file = scipy.io.loadmat(job.folder / "model.wts")
    assert file["context"].item() == job.context and "[net]" in file["network"].item()
    values = normalized(
        job, file["input_fill"], file["input_mean"], file["input_scale"]
    )
    for number, keys in enumerate([*job.case.layers, None], 1):
        values = (
            values @ file[f"weights{number}{number + 1}"].T + file[f"bias{number + 1}"]
        )
        values = functions[keys["activation"]](values) if keys else values
    if options:
        return scipy.special.log_softmax(values, 1) - np.log(file["priors"])
    if "target_mean" in file:
        return values / file["target_scale"] + file["target_mean"]
    return probabilities(job, values)


def suits_kaldi(job: Job) -> bool:
    """It has no empty cells."""
    return job.case.inputs != "table" and all(
        keys["type"] in KALDI_LAYERS
        and keys.get("activation", "linear") in KALDI_ACTIVATIONS
        for keys in job.case.layers
    )


def parse_ark(text: str) -> np.ndarray:
    lines = [line.strip(" ]") for line in text.splitlines() if "[" not in line]
    return np.loadtxt(lines, ndmin=2)


def by_kaldi(job: Job, kaldi: Path, *options: str) -> np.ndarray:
    sentences = job.features.reshape(SAMPLES // SENTENCE, SENTENCE, -1)
    (job.folder / "kaldi.ark").write_text(ark_text(sentences))
    priors = (
        ["--apply-log", f"--class-frame-counts={job.export('counts')}"]
        if options
        else []
    )
    forward = [
        kaldi / "nnet-forward",
        *priors,
        job.export("nnet"),
        "ark:kaldi.ark",
        "ark,t:-",
    ]
    return parse_ark(job.run_program(*forward))


def read_by_kaldi(job: Job, kaldi: Path, *options: str) -> np.ndarray:
    job.run("predict", "model.wts", job.files["train"], "predicted.ark", *options)
    return parse_ark(
        job.run_program(kaldi / "copy-matrix", "ark:predicted.ark", "ark,t:-")
    )
