"""Run folders: naming, locking, finding, and never overwriting one."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from taskkit.errors import UserError
from taskkit.files import TEMPORARY
from taskkit.model.checkpoint import SUFFIX

OUTPUT = Path("output")
BEST, LATEST = f"best_accuracy{SUFFIX}", f"latest{SUFFIX}"
CONFIG, METRICS, LOG = "config.yml", "metrics.jsonl", "train.log"
_LOCK, _SNAPSHOT = ".lock", "iter_epoch_"


def holds_run(folder: Path) -> bool:
    patterns = (CONFIG, METRICS, f"*{SUFFIX}", "*.pdparams")
    return folder.is_dir() and any(any(folder.glob(pattern)) for pattern in patterns)


def newest(folders: Iterable[Path]) -> Path | None:
    runs = [folder for folder in folders if (folder / METRICS).is_file()]
    return max(runs, key=lambda run: ((run / METRICS).stat().st_mtime_ns, run), default=None)


def under(folder: Path) -> list[Path]:
    """Find the runs in a folder, at any depth."""
    return [path.parent for path in folder.rglob(METRICS)]


def runs_of(name: str, explicit: str | None) -> list[Path]:
    """List the folders that a config's runs may be in."""
    if explicit:
        return [Path(explicit).expanduser()]
    pattern = re.compile(rf"{re.escape(name)}(-\d+)?")
    return [folder for folder in OUTPUT.glob("*") if pattern.fullmatch(folder.name)]


def has_weights(folder: Path) -> bool:
    return (folder / BEST).is_file() or (folder / LATEST).is_file()


@contextmanager
def claim(name: str, folder: Path | None, continuing: bool) -> Iterator[Path]:
    """Lock `folder`, or the next free one under `output/`. The lock dies with the process."""
    automatic = (OUTPUT / (name if n == 1 else f"{name}-{n}") for n in count(1))
    for path in [folder] if folder else automatic:
        if not folder and (path.is_file() or holds_run(path)):
            continue
        lock = FileLock(path / _LOCK)
        try:
            path.mkdir(parents=True, exist_ok=True)
            lock.acquire(blocking=False)
        except Timeout:
            if not folder:
                continue
            raise UserError(
                f"{path}: another process is training here. Wait for it, or choose another "
                "Global.save_model_dir."
            ) from None
        except OSError as error:
            raise UserError(
                f"Global.save_model_dir: cannot use {path} as a folder ({error.strerror}). "
                "Choose another path."
            ) from None
        break
    try:
        if holds_run(path) and not continuing:
            raise UserError(
                f"{path} already holds a run. Continue it with --resume, or choose another "
                "Global.save_model_dir."
            )
        for leftover in path.glob(f"*{TEMPORARY}"):
            leftover.unlink()
        yield path
    finally:
        unused = all(entry.name == _LOCK for entry in path.iterdir())
        lock.release()
        if unused:
            with suppress(OSError):
                (path / _LOCK).unlink(missing_ok=True)
                path.rmdir()


def is_claimed(folder: Path) -> bool:
    """Tell whether a process is training there."""
    try:
        if (folder / _LOCK).is_file():
            with FileLock(folder / _LOCK, blocking=False):
                pass
    except OSError as error:  # any other is from a folder that cannot be written
        return isinstance(error, Timeout)
    return False


def history(folder: Path, last_step: int) -> list[dict[str, Any]]:
    """Read the records up to a step. A kill may have cut the file's last line short."""
    records = []
    with suppress(FileNotFoundError, json.JSONDecodeError), (folder / METRICS).open() as file:
        for line in file:
            records.append(json.loads(line))
    return [record for record in records if record["step"] <= last_step]


def snapshot(epoch: int) -> str:
    """Name the checkpoint that is kept of an epoch."""
    return f"{_SNAPSHOT}{epoch}{SUFFIX}"


def keep_last_snapshots(folder: Path, keep: int) -> None:
    snapshots = {
        int(match[1]): path
        for path in folder.iterdir()
        if (match := re.fullmatch(rf"{_SNAPSHOT}(\d+)\{SUFFIX}", path.name))
    }
    for epoch in sorted(snapshots)[:-keep]:
        snapshots[epoch].unlink()
