"""Start-up and memory with long label files, memory over many evaluations, and rank throughput.

    python tools/benchmark_scale.py [labels] [evaluations] [ranks]

Linux only. Memory is the proportional set size, so pages that processes share count once.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np


def memory_mb(pid: int) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024


def children() -> list[int]:
    parents = {path.parent.name: path.read_text() for path in Path("/proc").glob("[0-9]*/status")}
    return [int(pid) for pid, status in parents.items() if f"PPid:\t{os.getpid()}\n" in status]


def start_up(lines: int) -> None:
    """Runs in a process of its own, so that the time includes importing Paddle."""
    cv2.imwrite("word.png", np.full((24, 96, 3), 200, np.uint8))
    with Path("labels.txt").open("w") as file:
        file.writelines(f"word.png\t{number:07d}\n" for number in range(lines))
    Path("digits.txt").write_text("\n".join("0123456789"))
    started = time.perf_counter()

    class Measure:
        def on_log(self, record: dict[str, float]) -> None:
            if record["step"] == 1:
                self.seconds = time.perf_counter() - started
            elif record["step"] == 6:
                workers = [round(memory_mb(pid)) for pid in children()]
                print(
                    f"{lines:,} lines: first step after {self.seconds:.1f} s; "
                    f"trainer {memory_mb(os.getpid()):.0f} MB, workers {workers} MB"
                )

    import taskkit

    source = {"name": "SimpleDataSet", "data_dir": ".", "label_file_list": ["labels.txt"]}
    overrides = {"Train.dataset": source, "Train.loader.num_workers": 2, "Eval": None}
    overrides |= {"Global.max_steps": 6, "Global.print_batch_step": 1}
    overrides |= {"Global.character_dict_path": "digits.txt"}
    taskkit.train("rec_crnn.yml", overrides=overrides, callbacks=[Measure()])


def evaluations() -> None:
    import taskkit

    seen = []

    class Measure:
        def on_eval(self, record: dict[str, float]) -> None:
            memory = sum(map(memory_mb, [os.getpid(), *children()]))
            seen.append(f"{memory:.0f} MB, {len(list(Path('/proc/self/fd').iterdir()))} files")

    overrides = ["Global.max_steps=200", "Global.eval_batch_step=1", "Eval.dataset.count=4"]
    taskkit.train("det_db.yml", overrides=overrides, callbacks=[Measure()])
    print("; ".join(f"evaluation {number}: {seen[number - 1]}" for number in range(25, 201, 25)))


def ranks() -> None:
    import taskkit

    for count in (1, 2):
        overrides = {"Global.max_steps": 80, "Global.print_batch_step": 10, "Eval": None}
        overrides["Train.loader.batch_size_per_card"] = 16 // count
        run = taskkit.train("det_db.yml", overrides=overrides, nproc=count)
        records = map(json.loads, (run.folder / "metrics.jsonl").read_text().splitlines())
        speed = statistics.median(record["ips"] for record in records if record["step"] > 20)
        print(f"{count} rank(s), 16 samples a step: {speed:.1f} samples/s")


CASES = {
    "labels": ["start_up(10**6)", "start_up(10**7)"],
    "evaluations": ["evaluations()"],
    "ranks": ["ranks()"],
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        for call in CASES[case]:
            with tempfile.TemporaryDirectory() as folder:
                result = subprocess.run(
                    [sys.executable, "-c", f"from benchmark_scale import *; {call}"],
                    cwd=folder,
                    env=os.environ | {"PYTHONPATH": str(Path(__file__).parent.resolve())},
                    stderr=subprocess.PIPE,
                    text=True,
                )
            if result.returncode:
                sys.exit(result.stderr)
