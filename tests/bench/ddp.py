"""One rank of PyTorch's DistributedDataParallel on the spoken digits; scaling.py starts it.

ddp.py DATA RANK ADDRESS BUNCH RATE EPOCHS. Rank 0 prints a metrics line for each epoch.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn

RANKS, CONTEXT, TRAINING_SENTENCES, HEADER = 2, 11, 2700, 32768


def read_pfile(path: Path) -> np.ndarray:
    with open(path, "rb") as file:
        sizes = re.findall(rb"nrow (\d+) ncol (\d+)", file.read(HEADER))[0]
        rows, cols = map(int, sizes)
        return np.fromfile(file, ">i4", rows * cols).reshape(rows, cols)


def windows(data: Path) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """The inputs and labels of all full windows, for training and for testing."""
    rows, labels = read_pfile(data / "fea.pfile"), read_pfile(data / "lab.pfile")[:, 2]
    sentence, frames = rows[:, 0], rows.view(">f4")[:, 2:].astype(np.float32)
    seen = frames[sentence < TRAINING_SENTENCES]
    frames = (frames - seen.mean(0)) / seen.std(0)
    starts = np.flatnonzero(sentence[: 1 - CONTEXT] == sentence[CONTEXT - 1 :])
    trains = sentence[starts] < TRAINING_SENTENCES
    return [
        (
            torch.from_numpy(frames[part[:, None] + np.arange(CONTEXT)]).flatten(1),
            torch.from_numpy(labels[part + CONTEXT // 2].astype(np.int64)),
        )
        for part in (starts[trains], starts[~trains])
    ]


def main(data: str, rank: int, address: str, bunch: int, rate: float, epochs: int):
    torch.set_num_threads(1)
    torch.manual_seed(1)
    (inputs, labels), (test_inputs, test_labels) = windows(Path(data))
    distributed.init_process_group(
        "gloo", f"tcp://{address}:29500", rank=rank, world_size=RANKS
    )
    modules = []
    for size in (inputs.shape[1], 512, 512):
        modules += [nn.Linear(size, 512), nn.ReLU(inplace=True)]
    network = nn.Sequential(*modules, nn.Linear(512, int(labels.max()) + 1))
    # Small buckets let the exchange overlap the backward pass.
    shared = nn.parallel.DistributedDataParallel(
        network, bucket_cap_mb=1, gradient_as_bucket_view=True
    )
    optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
        optimizer, epochs * -(-len(inputs) // bunch)
    )
    for _ in range(epochs):
        distributed.barrier()
        started = time.perf_counter()
        for samples in torch.randperm(len(inputs)).split(bunch):
            own = samples[rank::RANKS]
            optimizer.zero_grad()
            nn.functional.cross_entropy(shared(inputs[own]), labels[own]).backward()
            optimizer.step()
            schedule.step()
        seconds = time.perf_counter() - started
        if rank == 0:
            with torch.no_grad():
                hits = network(test_inputs).argmax(1) == test_labels
            line = {"seconds": seconds, "valid_accuracy": hits.float().mean().item()}
            print(json.dumps(line), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    data, rank, address, bunch, rate, epochs = sys.argv[1:]
    main(data, int(rank), address, int(bunch), float(rate), int(epochs))
