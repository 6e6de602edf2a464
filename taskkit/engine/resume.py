"""Decide where a run starts and is kept, and refuse a resume that could not be honoured."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskkit.config.layers import flatten
from taskkit.config.sections import Settings
from taskkit.engine import runs
from taskkit.engine.checkpoint import Checkpoint, write_atomically
from taskkit.engine.progress import Progress
from taskkit.engine.weights import in_parts
from taskkit.errors import UserError
from taskkit.task import Node

log = logging.getLogger("taskkit")

# What may change in mid-run without making the saved state, position or best score meaningless.
_FREE = [
    *("Global", "Loss", "Callbacks", "Test", "Optimizer"),
    *("Train.dataset.transforms", "Train.loader.batch_transforms"),
    *("Train.loader.num_workers", "Eval.loader.num_workers", "Eval.loader.batch_size_per_card"),
    # The data may move; its fingerprint is compared instead.
    *("Train.dataset.data_dir", "Train.dataset.label_file_list"),
    *("Eval.dataset.data_dir", "Eval.dataset.label_file_list"),
]
_FIXED = ["Global.seed", "Optimizer.name", "Optimizer.freeze"]
_UNREMARKABLE = ["Global.checkpoints", "Global.save_model_dir"]


@dataclass
class Start:
    folder: Path | None = None
    """None means the next free name."""
    continuing: bool = False
    saved: Path | None = None


def find_start(settings: Settings, name: str, resume: bool) -> Start:
    explicit = Path(settings.save_model_dir).expanduser() if settings.save_model_dir else None
    if resume:
        folder = explicit or runs.newest(runs.runs_of(name, None))
        if folder and (folder / runs.LATEST).is_file():
            return Start(folder, True, folder / runs.LATEST)
        if folder and any(folder.glob("*.pdparams")):
            raise UserError(
                f"{folder} holds another trainer's run, which cannot be resumed. Name its weights "
                "in Global.pretrained_model, and choose another Global.save_model_dir."
            )
        if not settings.checkpoints:
            log.info("Nothing was saved yet, so this run starts at step 0")
            return Start(folder, True)
    if not settings.checkpoints:
        return Start(explicit)
    saved = runs.find_weights(settings.checkpoints, "Global.checkpoints", [runs.LATEST])
    if explicit:
        return Start(explicit, resume or explicit.resolve() == saved.parent.resolve(), saved)
    if saved.name == runs.LATEST and (saved.parent / runs.METRICS).is_file():
        return Start(saved.parent, True, saved)
    return Start(None, False, saved)


def open_saved(path: Path, config: Node) -> Checkpoint:
    """The checkpoint, if a run with `config` can continue from it."""
    saved = Checkpoint(path) if path.suffix != ".pdparams" else None
    if saved is None or not saved.header["resumable"]:
        raise UserError(
            f"Global.checkpoints: {path} holds only weights. Resume from {runs.LATEST}, or start "
            "a new run from these weights with Global.pretrained_model."
        )
    then, now = flatten(saved.header["config"]), flatten(config)
    changes = {
        key: f"{key}: was {then.get(key)!r:.70}, is {now.get(key)!r:.70}"
        for key in then | now
        if then.get(key) != now.get(key) and key not in _UNREMARKABLE
    }
    if unsound := [key for key in changes if in_parts(key, _FIXED) or not in_parts(key, _FREE)]:
        raise _refusal(path, [changes[key] for key in unsound[:8]])
    for change in changes.values():
        log.warning("Continuing with a change: %s", change)
    return saved


def require_same_data(saved: Checkpoint, data: dict[str, Any], derived: dict[str, Any]) -> None:
    changes = [
        f"{split} data: other samples ({then.split(':')[0]} then, {now.split(':')[0]} now)"
        for split, now in data.items()
        if (then := saved.header["data"].get(split, "0")) != now
    ]
    changes += [
        f"{key}: not the same as then"
        for key, value in derived.items()
        if saved.header["derived"].get(key) != value
    ]
    if changes:
        raise _refusal(saved.path, changes)


def _refusal(path: Path, changes: list[str]) -> UserError:
    listed = "".join(f"\n  {change}" for change in changes)
    return UserError(
        f"Cannot resume from {path}, because these differ:{listed}\nRepeat the run's own --data "
        f"and -o (or use -c {path.parent / runs.CONFIG}), or start a new run from its weights "
        f"with -o Global.pretrained_model={path}"
    )


def bring_best(saved: Checkpoint, folder: Path, progress: Progress) -> None:
    """A run that continues in another folder needs its best file there, or else a new best."""
    source, target = saved.path.parent / runs.BEST, folder / runs.BEST
    if progress.best is None or target.is_file():
        return
    if source.is_file() and Checkpoint(source).header["progress"]["step"] == progress.best_step:
        write_atomically(target, source.read_bytes())
    else:
        log.warning("The best weights of step %s are gone: best starts afresh", progress.best_step)
        progress.best = progress.best_step = None
