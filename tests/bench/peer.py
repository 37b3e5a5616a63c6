"""One peer in a process of its own: peer.py WORKLOAD SAMPLES DEVICE FOLDER LIBRARY [OPTION]...

It prints a line when it is ready, and then the seconds of an epoch for each line that it reads.
"""

import importlib
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from workloads import BY_NAME, Workload


def prepare_onnxruntime(
    load: Workload, folder: Path, device: str
) -> Callable[[], float]:
    """From file to file, synced as dnntrain's are."""
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    provider = f"{device.upper()}ExecutionProvider"
    session = onnxruntime.InferenceSession(folder / "model.onnx", options, [provider])
    name = session.get_inputs()[0].name

    def predict() -> float:
        inputs = np.load(folder / "inputs.npy", mmap_mode="r")
        header = {
            "descr": "<f4",
            "fortran_order": False,
            "shape": (len(inputs), load.outputs),
        }
        with open(folder / "outputs.npy", "wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for first in range(0, len(inputs), 1024):
                outputs = session.run(None, {name: inputs[first : first + 1024]})[0]
                outputs.tofile(file)
            file.flush()
            os.fsync(file.fileno())
        return float(outputs[-1, -1])

    return predict


def main() -> None:
    name, samples, device, folder, library, *options = sys.argv[1:]
    load = BY_NAME[name]
    if library == "onnxruntime":
        epoch = prepare_onnxruntime(load, Path(folder), device)
    else:
        module = importlib.import_module(f"peer_{library}")
        epoch = module.prepare(load, int(samples), device, options)
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        if not math.isfinite(epoch()):
            sys.exit("its result is not finite")
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
