"""Times the first reading of a table, cache included, beside pandas.read_csv.

Usage: csv_speed.py READ_DATA, the program that `make build/tests/bench/read_data` builds.
"""

import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

TURNS = 5


def tables() -> Iterator[tuple[str, pd.DataFrame, str, dict]]:
    """Each with its file's name, and the options that write it."""
    random = np.random.default_rng(1)
    floats = pd.DataFrame(random.normal(size=(200_000, 40)))
    yield "5 decimals", floats.round(5), "t.csv", {}
    yield "17 digits", floats[:100_000], "t.csv", {}
    shape = (15_000, 784)
    pixels = random.integers(256, size=shape) * (random.random(shape) < 0.3)
    yield "pixels", pd.DataFrame(pixels), "t.csv", {}
    mixed = pd.DataFrame(random.integers(10_000, size=(500_000, 6)))
    words = ["Private", "Self-employed", "Federal government", "Never worked"]
    for column in range(6, 12):
        mixed[column] = random.choice(words, len(mixed))
    yield "numbers and text", mixed, "t.csv", {}
    yield "quoted text", mixed, "t.csv", {"quoting": csv.QUOTE_NONNUMERIC}
    broken = mixed.replace({"Private": '"Private",\nsmall', words[2]: "Federal\nstaff"})
    yield "line breaks in cells", broken, "t.csv", {}
    wide = pd.DataFrame(random.normal(size=(200, 20_000)))
    yield "20,000 columns", wide.round(5), "t.csv", {}
    long = pd.DataFrame(random.integers(10**9, 10**12, size=(400_000, 10)))
    yield "12-digit integers", long, "t.csv", {}
    yield "two columns", pd.DataFrame(random.integers(10, size=4_000_000)), "t.csv", {}
    yield "gzip", floats[:100_000].round(5), "t.csv.gz", {}
    yield "2,000 rows", floats[:2000].round(5), "t.csv", {}
    yield "150 rows", floats.iloc[:150, :4].round(1), "t.csv", {}


def time_ours(program: str, path: Path) -> float:
    cache = path.with_name("cache")
    output = subprocess.check_output([program, cache, path], text=True)
    shutil.rmtree(cache)
    return float(output.split()[0])


def time_pandas(path: Path) -> float:
    start = time.perf_counter()
    pd.read_csv(path)
    return time.perf_counter() - start


def main() -> None:
    print(f"| Table | MB | dnntrain, ms | pandas {pd.__version__}, ms | Ratio |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, table, file_name, options in tables():
            path = Path(folder) / file_name
            labelled = table.add_prefix("x").assign(label=np.arange(len(table)) % 10)
            labelled.to_csv(path, index=False, **options)
            with open(path) as file:
                os.fsync(file.fileno())  # or the kernel writes it out during the timing
            turns = [
                (time_ours(sys.argv[1], path), time_pandas(path)) for _ in range(TURNS)
            ]
            ours, theirs = map(statistics.median, zip(*turns, strict=True))
            size = path.stat().st_size / 1e6
            times = f"{1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f}"
            print(f"| {name} | {size:.2g} | {times} |", flush=True)


if __name__ == "__main__":
    main()
