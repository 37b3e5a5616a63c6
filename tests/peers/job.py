"""A case's data and config in a folder, and the commands that run on them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from cases import Case, Keys

SEED, EPOCHS, BUNCH = 5, 4, 24
TRAINING, SAMPLES = 110, 160  # five bunches an epoch, the last of them short
SENTENCE = 10
SHAPES = {"vectors": (7,), "table": (7,), "frames": (5,), "images": (8, 9, 3)}
OUTPUTS = {"classes": 4, "two classes": 2, "flag": 1, "flags": 3, "values": 2}


def ark_text(matrices: np.ndarray) -> str:
    return "".join(
        f"s{number:02} [\n"
        + "\n".join(" ".join(map(str, row)) for row in rows)
        + " ]\n"
        for number, rows in enumerate(matrices)
    )


class Job:
    def __init__(self, case: Case, folder: Path, program: Path) -> None:
        self.case, self.folder, self.program = case, folder, program
        self.random = np.random.default_rng(SEED)
        self.context: int = case.data.get("context", 1)
        self.outputs = OUTPUTS[case.labels]
        self.has_classes = case.labels.endswith("classes")
        self.loss: str = case.net.get("loss", "cross_entropy")
        self.train: Keys = {"optimizer": "sgd", "learning_rate": 0.1, **case.train}
        shape = SHAPES[case.inputs]
        self.shape = shape if case.inputs == "images" else (1, self.context, *shape)
        standard = self.random.normal(size=(SAMPLES, *shape))
        spread, offset = self.random.uniform(0.5, 3, size=(2, shape[-1]))
        self.features = (standard * spread + offset).astype(np.float32)
        self.labels = self.make_labels(standard.reshape(SAMPLES, -1))
        self.weights = np.ones(SAMPLES, np.float32)
        self.files = (
            self.write_table() if case.inputs == "table" else self.write_arrays()
        )

    def make_labels(self, standard: np.ndarray) -> np.ndarray:
        mixing = self.random.normal(size=(standard.shape[1], self.outputs))
        scores = standard @ mixing / np.sqrt(len(mixing))
        scores += 0.3 * self.random.normal(size=scores.shape)
        if self.has_classes:
            return scores.argmax(axis=1)
        values = (
            scores * [2, 30] + [-5, 100] if self.case.labels == "values" else scores > 0
        )
        return values.astype(np.float32)

    def write_arrays(self) -> Keys:
        np.save(self.folder / "labels.npy", self.labels)
        files = {"train": "features.npy", "train_labels": "labels.npy"}
        if self.case.inputs != "frames":
            np.save(self.folder / "features.npy", self.features)
            return {**files, "valid_range": f"{TRAINING}-{SAMPLES - 1}"}
        sentences = self.features.reshape(SAMPLES // SENTENCE, SENTENCE, -1)
        (self.folder / "features.ark").write_text(ark_text(sentences))
        held_out = f"{TRAINING // SENTENCE}-{len(sentences) - 1}"
        return {**files, "train": "features.ark", "valid_range": held_out}

    def write_table(self) -> Keys:
        """It has empty cells, and a weight for each row."""
        self.features[self.random.uniform(size=self.features.shape) < 0.05] = np.nan
        self.weights = self.random.uniform(0.1, 3, SAMPLES).astype(np.float32)
        labels = self.labels.reshape(SAMPLES, -1)
        label_names = [f"y{i}" for i in range(labels.shape[1])]
        names = [f"x{i}" for i in range(self.features.shape[1])] + ["w", *label_names]
        rows = np.column_stack([self.features, self.weights, labels])
        lines = [
            ",".join("" if np.isnan(cell) else f"{cell:.9g}" for cell in row)
            for row in rows
        ]
        (self.folder / "table.csv").write_text("\n".join([",".join(names), *lines, ""]))
        return {
            "train": "table.csv",
            "label": ", ".join(label_names),
            "weight": "w",
            "valid_range": f"{TRAINING}-{SAMPLES - 1}",
        }

    def windows(self, frames: np.ndarray) -> np.ndarray:
        """A row for each frame. Edge frames repeat."""
        if self.context == 1:
            return frames.reshape(SAMPLES, -1)
        sentences = frames.reshape(SAMPLES // SENTENCE, SENTENCE, -1)
        offsets = np.arange(self.context) - (self.context - 1) // 2
        places = np.clip(np.arange(SENTENCE)[:, None] + offsets, 0, SENTENCE - 1)
        return sentences[:, places].reshape(SAMPLES, -1)

    def run_program(self, *words: str | Path) -> str:
        done = subprocess.run(
            words,
            cwd=self.folder,
            env={**os.environ, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, f"{' '.join(map(str, words))}\n{done.stderr}"
        return done.stdout

    def run(self, *words: str) -> str:
        return self.run_program(self.program, *words)

    def train_from(self, init: str) -> list[Keys]:
        """Leaves model.wts, and returns the metrics of each epoch."""
        case = self.case
        fixed = {"epochs": EPOCHS, "bunch": BUNCH, "seed": SEED, "precision": "fp32"}
        sections = {
            "data": {**self.files, **case.data},
            "net": case.net if case.layers else {"hidden": "none", **case.net},
            **{f"layer {name}": keys for name, keys in case.named_layers().items()},
            "layer output": case.output,
            "train": {**fixed, "init": init, **self.train},
        }
        (self.folder / "run.ini").write_text(
            "".join(
                f"[{section}]\n"
                + "".join(f"{key} = {value}\n" for key, value in keys.items())
                for section, keys in sections.items()
            )
        )
        self.run("run.ini")
        lines = (self.folder / "run.metrics.jsonl").read_text().splitlines()
        (self.folder / "model.wts").symlink_to(f"run.{len(lines) - 1}.wts")
        return [json.loads(line) for line in lines]

    def export(self, ending: str, *options: str) -> str:
        self.run("export", "model.wts", f"model.{ending}", *options)
        return str(self.folder / f"model.{ending}")

    def predict(self, *options: str) -> np.ndarray:
        self.run("predict", "model.wts", self.files["train"], "predicted.npy", *options)
        return np.load(self.folder / "predicted.npy").reshape(SAMPLES, -1)
