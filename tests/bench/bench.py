"""Times dnntrain beside its peers, and prints the tables of dnntrain-performance(7)."""

import argparse
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import quality
import speed
from workloads import BY_NAME, MAIN, PREDICT, WIDE, Workload

GROUPS = {
    "main": [load.name for load in MAIN],
    "predict": [load.name for load in PREDICT],
    "wide": [load.name for load in WIDE],
    "ranks": ["ranks-speech", "ranks-images"],
    "quality": list(quality.TASKS),
}


def parse_options() -> argparse.Namespace:
    rows = "\n".join(f"  {group}: {' '.join(names)}" for group, names in GROUPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"groups and their rows:\n{rows}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", help="rows or groups (default: all)")
    add("--device", choices=list(speed.PRECISIONS), default="cpu")
    add("--turns", type=int, default=3, help="timings that a median is taken of")
    add("--peers", help="such as 'jax,torch compiled'; '' for none")
    add(
        "--config",
        type=Path,
        action="append",
        default=[],
        help="check `fast` on this too",
    )
    add("--dnntrain", default="./dnntrain")
    add("--mpiexec", default=shutil.which("mpiexec.mpich") or "mpiexec")
    add("--peak", help="the program built from peak.c")
    add("--work", type=Path, help="where data is written (default: a temporary folder)")
    options = parser.parse_intermixed_args()
    known = [name for names in GROUPS.values() for name in names]
    chosen = [name for row in options.rows for name in GROUPS.get(row, [row])]
    if unknown := set(chosen) - set(known):
        parser.error(f"no row is named {', '.join(sorted(unknown))}; --help lists them")
    options.rows = chosen or known
    options.problems = []
    return options


def output_of(*command: str) -> str:
    return subprocess.run(
        command, check=True, capture_output=True, text=True
    ).stdout.strip()


def describe_machine(options: argparse.Namespace) -> None:
    processor = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", processor)
    features = ["avx2", "avx512f", "avx512_vnni", "avx_vnni", "avx512_bf16", "amx_int8"]
    words = [
        name[1] if name else os.uname().machine,
        f"{len(os.sched_getaffinity(0))} threads",
    ]
    words += [feature for feature in features if feature in processor.split()]
    if options.device == "cuda":
        words = [
            output_of(
                "nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0"
            )
        ]
    measures = options.peak and options.device == "cpu"
    options.peak_rate = float(output_of(options.peak) or 0) if measures else 0
    if options.peak_rate:
        words.append(f"fp32 peak {options.peak_rate / 1e9:.0f} GFLOP/s")
    versions = [
        f"{package.name} {package.version}"
        for name in ("torch", "jax", "onnxruntime")
        for package in importlib.metadata.distributions(name=name)
    ]
    print(f"Hardware: {', '.join(words)}.\nPeers: {', '.join(versions)}.")


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(title: str, *cells: str) -> None:
    print(f"\n## {title}\n")
    print_row(*cells)
    print_row(*["---"] * len(cells))


def rate_text(result: speed.Result) -> str:
    return f"{float(f'{result.rate:.3g}'):,.0f}"


def speed_table(options: argparse.Namespace, title: str, loads: list[Workload]) -> None:
    predicts = loads is PREDICT
    peers = (
        ["onnxruntime"] if predicts else speed.peers_for(options.device, loads is MAIN)
    )
    if options.peers is not None:
        peers = [name for name in options.peers.split(",") if name]
    loads = [load for load in loads if load.name in options.rows]
    if not loads:
        return
    precisions = speed.PRECISIONS[options.device]
    shares = ["Of fp32 peak"] if options.peak_rate else []
    print_head(
        title, "Row", "Network", *precisions, "Best peer", "Others", "Peak MB", *shares
    )
    for load in loads:
        results = (speed.time_prediction if predicts else speed.time_training)(
            options, load, peers
        )
        ours, others = results[:2], sorted(results[2:], key=lambda result: -result.rate)
        best = others[:1]
        best_in_fp32 = [peer for peer in others if "bf16" not in peer.name][:1]
        cells = [
            rate_text(own)
            + "".join(
                f" (**{own.rate / peer.rate:.2f}×**)"
                for peer in (best_in_fp32 if own.name == "fp32" else best)
            )
            for own in ours
        ]
        for group in (best, others[1:]):
            cells.append(
                ", ".join(f"{peer.name} {rate_text(peer)}" for peer in group) or "-"
            )
        cells.append(" / ".join(f"{each.memory / 1e6:,.0f}" for each in ours + best))
        if shares:
            share = load.operations(not predicts) / options.peak_rate
            cells.append(" / ".join(f"{each.rate * share:.0%}" for each in ours + best))
        print_row(load.name, load.title, *cells)


def ranks_table(options: argparse.Namespace) -> None:
    names = [name for name in GROUPS["ranks"] if name in options.rows]
    if names:
        print_head("Ranks on the same cores", "Row", "One rank", "Two ranks")
    for name in names:
        one, two = speed.time_ranks(options, BY_NAME[name.removeprefix("ranks-")])
        print_row(
            name, rate_text(one), f"{rate_text(two)} ({two.rate / one.rate:.2f}×)"
        )


def quality_table(options: argparse.Namespace) -> None:
    tasks = {name: make for name, make in quality.TASKS.items() if name in options.rows}
    tasks |= {config.stem: lambda _, config=config: config for config in options.config}
    for name in ("fashion", "fashion-cnn"):
        if name in tasks and not quality.FASHION.exists():
            options.problems.append(
                f"the {name} row needs the package dataset-fashion-mnist"
            )
            del tasks[name]
    if tasks:
        columns = [
            "Accuracy, fp32",
            "Accuracy, fast",
            "Loss, fp32",
            "Loss, fast",
            "Kept",
        ]
        print_head("Quality of fast", "Row", *columns)
    for name, make in tasks.items():
        config = make(options.folder)
        wide, fast = scores = [
            quality.score(options, config, each) for each in ("fp32", "fast")
        ]
        accuracies = [
            "-" if each.accuracy is None else f"{each.accuracy:.2%}" for each in scores
        ]
        losses = (
            f"{wide.loss:.4g}",
            f"{fast.loss:.4g} ({fast.loss / wide.loss - 1:+.1%})",
        )
        print_row(name, *accuracies, *losses, "yes" if fast.keeps(wide) else "**no**")
        if not fast.keeps(wide):
            options.problems.append(f"fast is worse than fp32 on {name}")


def main() -> None:
    options = parse_options()
    # Peers wait for their turns side by side, so none may take the whole GPU.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if options.work:
        options.work.mkdir(parents=True, exist_ok=True)
    describe_machine(options)
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        options.folder = Path(folder)
        speed_table(options, "Training", MAIN)
        speed_table(options, "Prediction, from file to file", PREDICT)
        speed_table(options, "Other shapes", WIDE)
        ranks_table(options)
        quality_table(options)
    if options.problems:
        sys.exit("\n".join(options.problems))


if __name__ == "__main__":
    main()
