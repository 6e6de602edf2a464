"""Decide where a run starts and is kept, and refuse a resume that could not be honoured."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taskkit import runtime
from taskkit.components import Arrays, Node
from taskkit.config.layers import flatten
from taskkit.config.sections import Settings
from taskkit.data.watch import Watched
from taskkit.errors import UserError, counted, listing
from taskkit.files import write_atomically
from taskkit.logs import log
from taskkit.model import runs
from taskkit.model.card import RunCard
from taskkit.model.checkpoint import GROUPS, Checkpoint, open_checkpoint
from taskkit.model.locate import CHECKPOINTS, locate
from taskkit.model.weights import in_parts

# What may change in mid-run without making the saved state, position or best score meaningless.
_FREE = [
    *("Global", "Loss", "Callbacks", "wandb", "Test", "Optimizer"),
    *("Train.dataset.transforms", "Train.loader.batch_transforms"),
    *("Train.loader.num_workers", "Eval.loader.num_workers", "Eval.loader.batch_size_per_card"),
    # These are compared by their effect: the samples per step, and the data's fingerprint.
    "Train.loader.batch_size_per_card",
    *("Train.dataset.data_dir", "Train.dataset.label_file_list"),
    *("Eval.dataset.data_dir", "Eval.dataset.label_file_list"),
]
_FIXED = ["Global.seed", "Global.input_range", "Optimizer.name", "Optimizer.freeze"]
_UNREMARKABLE = ["Global.checkpoints", "Global.save_model_dir"]


@dataclass
class Saved:
    """A checkpoint in memory, so that rank 0 can pass it to the others."""

    path: Path
    card: RunCard
    groups: dict[str, Arrays]


def find_start(
    settings: Settings, name: str, resume: bool
) -> tuple[Path | None, bool, Path | None]:
    """Decide where the run is kept and starts. Return its folder (None for the next free one),
    whether that may hold a run already, and any checkpoint to continue from."""
    explicit = Path(settings.save_model_dir).expanduser() if settings.save_model_dir else None
    if resume:
        folder = explicit or runs.newest(runs.runs_of(name, None))
        if folder and (folder / runs.LATEST).is_file():
            return folder, True, folder / runs.LATEST
        if folder and any(folder.glob("*.pdparams")):
            raise UserError(
                f"{folder} holds another trainer's run, which cannot be resumed. Name its weights "
                "in Global.pretrained_model, and choose another Global.save_model_dir."
            )
        if not settings.checkpoints:
            if folder and _lost_latest(folder):
                raise UserError(
                    f"{folder} cannot be resumed, as its {runs.LATEST} is gone. Start a new run "
                    f"from its weights with -o Global.pretrained_model={folder}"
                )
            log.info("Nothing was saved yet, so this run starts at step 0")
            return folder, True, None
    if not settings.checkpoints:
        return explicit, False, None
    saved = locate(settings.checkpoints, CHECKPOINTS, [runs.LATEST])
    if explicit:
        return explicit, resume or explicit.resolve() == saved.parent.resolve(), saved
    if saved.name == runs.LATEST and (saved.parent / runs.METRICS).is_file():
        return saved.parent, True, saved
    return None, False, saved


def _lost_latest(folder: Path) -> bool:
    """Tell whether `latest` was deleted. A kill leaves only `best` at the first evaluation."""
    evaluations = sum(record["split"] == "eval" for record in runs.history(folder, sys.maxsize))
    return runs.has_weights(folder) and (evaluations > 1 or not (folder / runs.METRICS).is_file())


def open_saved(path: Path, config: Node, folder: Path) -> Saved:
    """Read a checkpoint, if a run with `config` can continue from it in `folder`."""
    saved = open_checkpoint(path, GROUPS)
    if not (saved and isinstance(saved.card, RunCard) and saved.card.resumable):
        raise UserError(
            f"Global.checkpoints: {path} holds only weights. Resume from {runs.LATEST}, or start "
            "a new run from these weights with Global.pretrained_model."
        )
    then, now = flatten(saved.card.config), flatten(config)
    changes = {
        key: f"{key}: was {then.get(key)!r:.70}, is {now.get(key)!r:.70}"
        for key in then | now
        if then.get(key) != now.get(key) and key not in _UNREMARKABLE
    }
    free = _FREE + [key for key in changes if _locates_data(key, then.get(key), now.get(key))]
    if unsound := [key for key in changes if in_parts(key, _FIXED) or not in_parts(key, free)]:
        raise _refusal(path, [changes[key] for key in unsound[:8]])
    for change in changes.values():
        log.warning("Changed since the save: %s", change)
    card = _with_best(saved.card, path.parent, folder)
    return Saved(path, card, saved.groups)


def _locates_data(key: str, *values: Any) -> bool:
    """Whether a dataset's key holds paths, as `--data` writes them for any layout."""
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return in_parts(key, ["Train.dataset", "Eval.dataset"]) and all(
        isinstance(item, str) and Path(item).is_absolute() for item in items
    )


def restore_threads(saved: Saved) -> None:
    """Use the run's thread count, since float sums depend on how the work is divided."""
    if saved.card.ranks != runtime.ranks():
        log.warning(
            "The run had %s and now has %d, so it will not repeat bit for bit",
            *(counted(saved.card.ranks, "rank"), runtime.ranks()),
        )
    elif saved.card.threads != runtime.threads():
        log.info("Using the run's own thread count, which an exact resume needs")
        runtime.set_threads(saved.card.threads)


def require_same_data(saved: Saved, card: RunCard) -> None:
    changes = [
        f"{split} data: it has changed ({counted(int(then.split(':')[0]), 'sample')} then, "
        f"{now.split(':')[0]} now)"
        for split, now in card.data.items()
        if (then := saved.card.data.get(split, "0")) != now
    ]
    changes += [
        f"{key}: not the same as then"
        for key, value in card.derived.items()
        if saved.card.derived.get(key) != value
    ]
    if saved.card.batch_size != card.batch_size:
        changes.append(
            "samples per step (batch_size_per_card x accumulate_steps x ranks): "
            f"was {saved.card.batch_size} with --nproc {saved.card.ranks}, "
            f"is {card.batch_size}"
        )
    if changes:
        raise _refusal(saved.path, changes)


def require_same_files(saved: Saved, watched: Mapping[str, Watched], settings: Settings) -> None:
    """Name the files that were edited since the save. Format 1 has no record of them."""
    for split, then in saved.groups["files"].items():
        edited, touched = watched[split].changed_since(then) if split in watched else ([], [])
        if touched:
            log.warning(
                "These files have a new time. If that is from an edit and not a copy, the run will "
                "not repeat exactly: %s",
                listing(touched, 5),
            )
        change = (
            f"{split} data: {counted(len(edited), 'edit')} since the save: {listing(edited, 5)}"
        )
        if edited and not settings.resume_on_edited_data:
            raise UserError(
                f"Cannot resume from {saved.path} exactly.\n  {change}\nRestore the files, or go "
                "on with them as they are: -o Global.resume_on_edited_data=true"
            )
        if edited:
            log.warning("%s", change)


def _refusal(path: Path, changes: list[str]) -> UserError:
    listed = "".join(f"\n  {change}" for change in changes)
    return UserError(
        f"Cannot resume from {path}, because these differ:{listed}\nRepeat the run's own --data "
        f"and -o (or use -c {path.parent / runs.CONFIG}), or start a new run from its weights "
        f"with -o Global.pretrained_model={path}"
    )


def _with_best(card: RunCard, old: Path, new: Path) -> RunCard:
    """Bring the best file to a run that continues in a new folder, or else forget its score."""
    source, target, progress = old / runs.BEST, new / runs.BEST, card.progress
    if progress.best is None or target.is_file():
        return card
    if source.is_file() and (at := Checkpoint(source).progress) and at.step == progress.best_step:
        write_atomically(target, [source.read_bytes()])
        return card
    log.warning("The best weights of step %s are gone: best starts afresh", progress.best_step)
    return card.model_copy(update={"progress": replace(progress, best=None, best_step=None)})
