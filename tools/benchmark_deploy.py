"""Compare stored models: file size, the network's latency, and the start-up of `taskkit predict`.

    OMP_NUM_THREADS=1 python tools/benchmark_deploy.py MODEL... [--data DIR]

A MODEL is a run folder, a checkpoint or an export folder. Each runs the first batches of its own
validation data, and all take turns, so that a slow moment of the machine slows them alike. A
checkpoint has a row for Paddle's own layers and one for taskkit's. Speed is relative to the first
row. Start-up is a whole `taskkit predict` of one input.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from taskkit import Batch, UserError, runtime
from taskkit.inference.splits import choose_split
from taskkit.inference.stored import open_stored
from taskkit.model.manifest import Manifest

WARM_UP = 4  # passes; an export opens a session for a size on its third call


@dataclass
class Row:
    model: str
    engine: str
    size: int
    run: Callable[[Batch], object]
    batches: list[Batch]
    file: Path | None
    times: list[float] = field(default_factory=list)


def rows_of(model: str, data: str | None, count: int) -> Iterator[Row]:
    stored = open_stored(model, None, {"Global.device": "cpu"}, allow_imports=False)
    network = stored.network()
    listed = choose_split(stored, data, None, {})[0].eval_batches(network.inputs)
    batches = [batch for number in range(min(count, len(listed))) for batch in listed(number)[0]]
    first = listed.samples.get(listed.indices[0])
    file = next((value for value in first.values() if isinstance(value, Path)), None)
    if isinstance(card := stored.card, Manifest):
        engine = card.graph + (" int8" if card.int8 else "")
        yield Row(model, engine, sum(card.files.values()), network, batches, file)
        return

    def plainly(batch: Batch) -> object:
        with runtime.plain_layers():
            return network(batch)

    yield Row(model, "Paddle's layers", stored.path.stat().st_size, plainly, batches, file)
    yield Row(model, "tuned layers", stored.path.stat().st_size, network, batches, file)


def start_up(model: str, source: Path | str | None, runs: int) -> str:
    """The median of `runs`, after one that fills the caches."""
    if not runs or not source:
        return "-"
    times = []
    for _ in range(1 + runs):
        started = time.perf_counter()
        command = [sys.executable, "-m", "taskkit", "predict", model, str(source)]
        subprocess.run(command, check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times[1:]):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+", metavar="MODEL")
    parser.add_argument("--data", metavar="DIR", help="default: each model's own")
    parser.add_argument("--input", help="for `predict` (default: the first sample, if a file)")
    parser.add_argument("--batches", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=7, help="timed passes over the batches")
    parser.add_argument("--starts", type=int, default=3, help="timed runs of `predict`")
    parser.add_argument("--cpu-time", action="store_true", help="for latency on a busy machine")
    given = parser.parse_args()
    clock = time.process_time if given.cpu_time else time.perf_counter
    runtime.prepare()
    logging.getLogger("taskkit").setLevel(logging.ERROR)
    try:
        rows = [row for model in given.models for row in rows_of(model, given.data, given.batches)]
    except UserError as error:
        parser.error(str(error))

    for _ in range(WARM_UP + given.rounds):
        for row in rows:
            started = clock()
            for batch in row.batches:
                row.run(batch)
            row.times.append(1000 * (clock() - started) / len(row.batches))
    medians = [statistics.median(row.times[WARM_UP:]) for row in rows]
    sources = {row.model: given.input or row.file for row in rows}
    starts = {model: start_up(model, source, given.starts) for model, source in sources.items()}

    print(f"Threads: {runtime.threads()}\n")
    print("| Model | Runs on | MB | Batch | ms per batch | Speed | Start-up, s |")
    print("|---" * 7 + "|")
    for row, median in zip(rows, medians, strict=True):
        print(
            f"| {row.model} | {row.engine} | {row.size / 1e6:.2f} | {len(row.batches[0]['meta'])} "
            f"| {median:.1f} | {medians[0] / median:.2f}x | {starts[row.model]} |"
        )


if __name__ == "__main__":
    main()
