"""Kill training runs again and again, and check that nothing is lost or left behind.

    python tools/faults.py --kills 1000

A short run of each scene is killed and resumed until it ends, and must then equal an unbroken one
bit for bit. Each life has a random number of workers, and sometimes finds the disk cache gone. It
gets SIGKILL during start-up, in a save, or in training. Most lives are forked from this process, to
skip Paddle's import; one in twenty is a new command. Linux only, as it reads /proc.
"""

import argparse
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from pathlib import Path

from fault_scenes import SCENES, Scene, write_data
from safetensors.numpy import load_file

from taskkit import cli

OFTEN = [
    *("Global.max_steps=24", "Global.save_batch_step=2", "Global.print_batch_step=1"),
    *("Global.eval_batch_step=7", "Global.save_epoch_step=2", "Global.keep_checkpoint_max=2"),
    "Train.loader.batch_size_per_card=2",
]
TIMINGS = ("ips", "reader_cost", "batch_cost")


class Run:
    def __init__(self, folder: Path, scene: Scene) -> None:
        self.folder, self.log = folder, folder.with_suffix(".log")
        self.argv = ["train", "-c", scene.config, "--resume", "--nproc", str(scene.ranks)]
        self.argv += ["--data", str(folder.parent / scene.data)] * bool(scene.data)
        self.argv += ["-o", *OFTEN, *scene.overrides.split(), f"Global.save_model_dir={folder}"]

    def start(self, workers: int, forked: bool) -> int:
        self.log.write_text("")
        if pid := os.fork():
            return pid
        try:
            os.environ["TASKKIT_FAULTS"] = str(self.folder)
            os.dup2(os.open(self.log, os.O_WRONLY | os.O_APPEND), 2)
            argv = [*self.argv, f"Train.loader.num_workers={workers}"]
            if not forked:
                os.execv(sys.executable, [sys.executable, "-m", "taskkit", *argv])
            os._exit(cli.main(argv))
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)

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
        for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
            with suppress(OSError):  # it has just ended
                found += [pid] if mark in Path("/proc", pid, "environ").read_bytes() else []
        return found

    def content(self) -> dict[str, object]:
        """Read every checkpoint's tensors, which must all open."""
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


def live_once(run: Run, moment: str, start_up: float, rng: random.Random) -> str:
    """Start or resume the run, and kill it at that `moment`. Return where the kill landed."""
    stale, forked = run.partial_files(), rng.random() > 0.05
    pid = run.start(rng.choice([0, 0, 1, 2]), forked)

    def has_ended() -> bool:
        return bool(os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    try:
        if moment == "start-up":
            time.sleep(rng.uniform(0, start_up + 5 * (not forked)))
        elif moment == "never":
            wait_for(has_ended, 300)
        else:
            wait_for(lambda: run.has_logged("global_step") or has_ended(), 300)
            require(not stale & run.partial_files(), "a temporary file survived the next start")
            time.sleep(rng.uniform(0, 0.15))
        if moment == "save":
            wait_for(lambda: run.partial_files() or has_ended(), 2, pause=0.0002)
    finally:
        os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    require(code in (0, -signal.SIGKILL), f"the run failed:\n{run.log.read_text()}")
    require(wait_for(lambda: not run.processes(), 30), f"processes survive: {run.processes()}")
    run.content()
    if not code:
        return "finished"
    if run.partial_files() - stale:
        return "in a save"
    return "in training" if run.has_logged("global_step") else "in start-up"


def try_scene(home: Path, scene: Scene, kills: int, rng: random.Random) -> Counter[str]:
    unbroken, run = Run(home / "unbroken", scene), Run(home / "killed", scene)
    with unbroken.log.open("w") as log, redirect_stderr(log):
        code = cli.main([*unbroken.argv, "Train.loader.num_workers=0"])
    require(not code, f"the unbroken run failed:\n{unbroken.log.read_text()}")
    landed, start_up = Counter[str](), 5.0 if scene.ranks > 1 else 0.5
    while True:
        if rng.random() < 0.1:
            shutil.rmtree(home / "cache/taskkit/arrays", ignore_errors=True)
        enough = landed.total() - landed["finished"] >= kills
        moment = "never" if enough else rng.choice(["save", "training", "start-up"])
        landed[place := live_once(run, moment, start_up, rng)] += 1
        if place == "finished":
            require(not list(run.folder.glob("*.partial")), "a temporary file is left")
            require(run.content() == unbroken.content(), "the checkpoints differ")
            require(run.history() == unbroken.history(), "the metric histories differ")
            shutil.rmtree(run.folder)
        if enough:
            shutil.rmtree(unbroken.folder)
            return landed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=", ".join(SCENES))
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    scenes = {name: SCENES[name] for name in arguments.scenes or SCENES}
    whole = sum(scene.weight for scene in scenes.values())
    rng, total, shared = (
        random.Random(arguments.seed),
        Counter[str](),
        {*Path("/dev/shm").iterdir()},
    )
    with tempfile.TemporaryDirectory() as scratch:
        # A process whose compute threads have started cannot fork.
        os.environ |= {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        write_data(Path(scratch))
        for name, scene in scenes.items():
            kills = -(-arguments.kills * scene.weight // whole)
            total += (landed := try_scene(Path(scratch), scene, int(kills), rng))
            print(f"{name}: {dict(landed)}", flush=True)
    require({*Path("/dev/shm").iterdir()} <= shared, "shared memory is left")
    runs = total.pop("finished")
    print(f"{runs} runs equal an unbroken one after {total.total()} kills: {dict(total)}")


if __name__ == "__main__":
    main()
