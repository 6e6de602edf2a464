"""Kill a training run again and again, and check that nothing is lost or left behind.

    python tools/faults.py --kills 100

Each life resumes the run with a random worker count. It gets SIGKILL during start-up, while it
writes a checkpoint, or at a random moment of training. Linux only, as it reads /proc.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors.numpy import load_file

SMALL_DETECTOR = [
    *("Train.dataset.count=12", "Train.loader.batch_size_per_card=2", "Eval.dataset.count=2"),
    *("Global.eval_batch_step=7", "Global.save_epoch_step=2", "Global.keep_checkpoint_max=2"),
]
TIMINGS = ("ips", "reader_cost", "batch_cost")


class Run:
    def __init__(self, folder: Path, config: str, overrides: list[str]) -> None:
        self.folder, self.log = folder, folder.with_suffix(".log")
        self._command = [sys.executable, "-m", "taskkit", "train", "-c", config, "--resume", "-o"]
        self._command += [*overrides, f"Global.save_model_dir={folder}"]

    def start(self, workers: int) -> subprocess.Popen[bytes]:
        with self.log.open("w") as log:
            return subprocess.Popen(
                [*self._command, f"Train.loader.num_workers={workers}"],
                stderr=log,
                env=os.environ | {"TASKKIT_FAULTS": str(self.folder)},
            )

    def finish(self) -> None:
        require(self.start(workers=0).wait() == 0, f"the run failed:\n{self.log.read_text()}")

    def has_logged(self, text: str) -> bool:
        return text in self.log.read_text()

    def partial_files(self) -> set[tuple[Path, int]]:
        files = set()
        for path in self.folder.glob("*.safetensors.partial"):
            with suppress(FileNotFoundError):
                files.add((path, path.stat().st_mtime_ns))
        return files

    def processes(self) -> list[str]:
        found, mark = [], f"TASKKIT_FAULTS={self.folder}\0".encode()
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [path.parent.name] if mark in path.read_bytes() else []
        return found

    def content(self) -> dict[str, object]:
        """Every checkpoint's tensors, which must all open."""
        return {
            f"{path.name}:{name}": array.tobytes()
            for path in self.folder.glob("*.safetensors")
            for name, array in load_file(path).items()
        }

    def history(self) -> list[dict[str, object]]:
        records = map(json.loads, (self.folder / "metrics.jsonl").read_text().splitlines())
        return [{k: v for k, v in record.items() if k not in TIMINGS} for record in records]


def require(condition: object, failure: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {failure}")


def wait_for(condition: Callable[[], object], seconds: float, pause: float = 0.01) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := bool(condition())) and time.monotonic() < deadline:
        time.sleep(pause)
    return met


def kill_once(run: Run, moment: str, rng: random.Random) -> str:
    """Returns where the kill landed."""
    stale = run.partial_files()
    process = run.start(workers=rng.randint(0, 2))
    try:
        if moment == "start-up":
            time.sleep(rng.uniform(0, 4))
        else:
            wait_for(lambda: run.has_logged("global_step") or process.poll() is not None, 300)
            require(not stale & run.partial_files(), "a temporary file survived the next start")
            time.sleep(rng.uniform(0, 0.15))
        if moment == "save":
            wait_for(run.partial_files, 2, pause=0)
        require(process.poll() in (None, 0), f"the run failed:\n{run.log.read_text()}")
    finally:
        process.kill()
    if process.wait() == 0:
        return "after the end"
    require(wait_for(lambda: not run.processes(), 30), f"processes survive: {run.processes()}")
    run.content()
    if run.partial_files() - stale:
        return "in a save"
    return "in training" if run.has_logged("global_step") else "in start-up"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-c", "--config", default="det_db.yml")
    parser.add_argument("-o", dest="overrides", nargs="*", default=SMALL_DETECTOR)
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    overrides = ["Global.save_batch_step=2", "Global.print_batch_step=1"]
    overrides += [f"Global.max_steps={5 * arguments.kills + 10}", *arguments.overrides]

    with tempfile.TemporaryDirectory() as scratch:
        killed, unbroken = (Run(Path(scratch, n), arguments.config, overrides) for n in "ab")
        moments = (["save", "training", "start-up"] * arguments.kills)[: arguments.kills]
        rng.shuffle(moments)
        landed = Counter(kill_once(killed, moment, rng) for moment in moments)
        require("after the end" not in landed, "the run was too short; raise Global.max_steps")
        killed.finish()
        unbroken.finish()
        require(not list(killed.folder.glob("*.partial")), "a temporary file is left")
        require(killed.content() == unbroken.content(), "the checkpoints differ")
        require(killed.history() == unbroken.history(), "the metric histories differ")
    print(f"Equal to an unbroken run after {arguments.kills} kills: {dict(landed)}")


if __name__ == "__main__":
    main()
