"""Data and configs for dnntrain, and runs of it."""

import configparser
import json
import os
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from workloads import Workload

SENTENCE = 500  # frames


def write_pfile(path: Path, values: np.ndarray) -> Path:
    """Integers become a column of labels, and anything else features."""
    frames, labels = len(values), int(values.dtype.kind == "i")
    features = 0 if labels else values.shape[1]
    width = 2 + features + labels
    rows = np.empty((frames, width), ">i4")
    rows[:, 0], rows[:, 1] = np.divmod(np.arange(frames), SENTENCE)
    rows[:, 2:] = (
        values[:, None] if labels else values.astype(np.float32).view(np.int32)
    )
    index = np.append(np.arange(0, frames, SENTENCE), frames).astype(">u4")
    header = f"""-pfile_header version 0 size 32768
-num_sentences {len(index) - 1}
-num_frames {frames}
-first_feature_column 2
-num_features {features}
-first_label_column {2 + features}
-num_labels {labels}
-format dd{f"{features}f" if features else "d"}
-data size {rows.size} offset 0 ndim 2 nrow {frames} ncol {width}
-sent_table_data size {len(index)} offset {rows.size} ndim 1
-end
"""
    with open(path, "wb") as file:
        file.write(header.encode().ljust(32768, b"\0"))
        rows.tofile(file)
        index.tofile(file)
        os.fsync(file.fileno())  # or the kernel writes it out during the timing
    return path


def write_config(
    folder: Path, sections: dict[str, dict], data: tuple | None = None
) -> Path:
    """`data` is the features and the targets."""
    config = configparser.ConfigParser(interpolation=None)
    config.read_dict(sections)
    if data:
        config["data"]["train"] = str(write_pfile(folder / "features.pfile", data[0]))
        config["data"]["train_labels"] = str(
            write_pfile(folder / "targets.pfile", data[1])
        )
    with open(folder / "net.ini", "w") as file:
        config.write(file)
    return folder / "net.ini"


def random_config(folder: Path, load: Workload, samples: int) -> Path:
    random = np.random.default_rng(1)
    features = random.standard_normal(
        (samples, load.inputs // load.context), np.float32
    )
    if load.loss == "cross_entropy":
        targets = random.integers(load.outputs, size=samples)
    else:
        targets = random.random((samples, load.outputs), np.float32).round()
    return write_config(folder, load.sections(), (features, targets))


def peak_memory(process: int) -> int:
    """In bytes; 0 once it has ended. What wait4 reports would count the parent's memory too."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(
        1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")
    )


@dataclass
class Dnntrain:
    program: str
    folder: Path
    device: str
    memory: int = 0  # the most that a run has held

    def run(self, *arguments: object, launcher: tuple[str, ...] = ()) -> float:
        """Returns the seconds from start to finish."""
        start = time.perf_counter()
        with subprocess.Popen(
            [*launcher, self.program, *map(str, arguments)], stdout=subprocess.DEVNULL
        ) as process:
            ended = os.pidfd_open(process.pid)
            while not select.select([ended], [], [], 0.02)[0]:
                self.memory = max(self.memory, peak_memory(process.pid))
            os.close(ended)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return time.perf_counter() - start

    def train(
        self, config: Path, settings: dict, launcher: tuple[str, ...] = ()
    ) -> dict:
        """Returns the metrics of the last epoch, which alone is saved."""
        prefix = self.folder / "run"
        for old in self.folder.glob("run.*"):
            old.unlink()
        fixed = {
            "train.device": self.device,
            "output.prefix": prefix,
            "output.save_every": 1000,
        }
        pairs = [
            ("--set", f"{key}={value}") for key, value in (fixed | settings).items()
        ]
        self.run(
            config,
            "--quiet",
            *(word for pair in pairs for word in pair),
            launcher=launcher,
        )
        return json.loads(Path(f"{prefix}.metrics.jsonl").read_text().splitlines()[-1])
