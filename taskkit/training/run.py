"""A run from start to end: claim its folder, fit, and tell the outcome."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from taskkit import distributed, runtime
from taskkit.components import Node
from taskkit.config import yaml_io
from taskkit.config.duration import clock
from taskkit.config.job import Job
from taskkit.config.layers import override
from taskkit.errors import UserError, counted
from taskkit.files import DISK_FULL, RESUME, write_atomically
from taskkit.inference import device
from taskkit.inference.intervals import split_off
from taskkit.inference.scoring import Scores
from taskkit.logs import command_line, log, record_to
from taskkit.model import runs
from taskkit.signals import Stopped, StopRequest
from taskkit.training import budget, resume
from taskkit.training.assembly import assemble
from taskkit.training.callbacks import notify
from taskkit.training.memory import smaller_parts
from taskkit.training.trainer import Trainer


@dataclass(frozen=True)
class Run:
    """What `taskkit.train` returns. It serves as a path to the run's folder."""

    folder: Path
    step: int
    best: float | None
    """The best value of `main_indicator`, or None without evaluation."""
    scores: Scores
    """All the scores of the best weights."""

    def __fspath__(self) -> str:
        return str(self.folder)


def run_training(
    job: Job, name: str, origin: Node, resuming: bool, observers: Sequence[Any], started: float
) -> Run:
    """Train a job. `origin` tells later commands which sections of its config have changed."""
    budget.budget_of(job)  # refuses a faulty time before any work
    device.select(job.settings)
    with ExitStack() as stack:
        folder, saved, length = Path(), None, {}
        if runtime.rank() == 0:  # the others need not even see the run's folder
            place, continuing, file = resume.find_start(job.settings, name, resuming)
            folder = stack.enter_context(runs.claim(name, place, continuing))
            if file:
                length = budget.carry_over(job, file)
                saved = resume.open_saved(file, override(job.config, length), folder)
        folder, saved, length = distributed.from_first((folder, saved, length))
        placed = {"Global.save_model_dir": str(folder), "Global.checkpoints": None} | length
        job = replace(job, config=override(job.config, placed))
        if job.settings.to_static:
            stack.enter_context(runtime.plain_layers())
        trainer = assemble(job, folder, origin, saved, observers, started)
        job = replace(job, config=trainer.saver.card.config)  # with the length of a timed run
        del saved  # a copy of every tensor
        with trainer.workers:
            _fit(trainer, job, folder)
        return distributed.from_first(_conclude(trainer, folder, time.monotonic() - started))


def _fit(trainer: Trainer, job: Job, folder: Path) -> None:
    progress, new = trainer.learner.progress, False
    if progress.step >= trainer.learner.calendar.steps or trainer.out_of_patience:
        key = "max_time" if job.settings.max_time else "epoch_num or max_steps"
        key = "early_stop_patience" if trainer.out_of_patience else key
        log.info("This run has finished. To extend it, raise Global.%s", key)
        return
    if runtime.rank() == 0:
        new = not runs.holds_run(folder)
        write_atomically(folder / runs.CONFIG, [yaml_io.dump(job.config).encode()])
        record_to(folder / runs.LOG)
    try:
        with StopRequest() as stop:
            notify(trainer.callbacks, "on_start", folder, job.config)
            trainer.fit(stop)
            distributed.gather(None)  # no rank leaves while rank 0 is saving
    except Exception as error:
        if new and progress.step == 0:  # nothing was trained, so the folder stays free
            (folder / runs.CONFIG).unlink()
            for name in (runs.METRICS, runs.BEST, runs.LATEST):
                (folder / name).unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno in DISK_FULL:
            raise UserError(f"Cannot write {folder} ({error.strerror}). {RESUME}") from None
        if isinstance(error, MemoryError):
            raise UserError(
                f"Out of memory after step {progress.step}; saved checkpoints are untouched. "
                + smaller_parts(job)
            ) from None
        raise
    finally:
        notify(trainer.callbacks, "on_end")
        trainer.faults.summarize()
    if stop.agreed:
        command = command_line(["taskkit", "train", "-c", str(folder / runs.CONFIG), "--resume"])
        if runtime.ranks() > 1:
            command += f" --nproc {runtime.ranks()}"
        log.info("Saved step %d. Continue with: %s", progress.step, command)
        raise Stopped(stop.agreed)
    if trainer.out_of_patience:
        log.info("Stopping early, after %s without a gain", counted(progress.stale, "evaluation"))


def _conclude(trainer: Trainer, folder: Path, seconds: float) -> Run:
    step, best = trainer.learner.progress.step, trainer.saver.best_on_disk
    log.info("Finished at step %d after %s", step, clock(seconds))
    if not (best and trainer.evaluation):
        log.info("The weights are in %s", folder / runs.LATEST)
        return Run(folder, step, None, {})
    indicator, path = trainer.evaluation.scorer.indicator, folder / runs.BEST
    which = "Best" if trainer.evaluation.chooses or best.step < step else "Final"
    interval = "".join(f" ({words})" for words in split_off(best.scores)[1].values())
    score = f"{which} {indicator}: {best.best:.4f}{interval}"
    log.info("%s, at step %d, in %s", score, best.step, path)
    if fitted := trainer.saver.calibration:
        log.info(
            "Predictions were calibrated on the validation data. That file keeps the fitted %s, "
            "which eval, predict and export apply",
            " and ".join(fitted),
        )
    return Run(folder, step, best.best, best.scores)
