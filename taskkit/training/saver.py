"""When and where a run's checkpoints are written."""

import time
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

import numpy as np

from taskkit import runtime
from taskkit.components import Arrays, Node
from taskkit.data.watch import Watched
from taskkit.errors import UserError
from taskkit.model import checkpoint, runs, weights
from taskkit.model.card import Progress, RunCard
from taskkit.training.learner import Learner

MIN_SECONDS_BETWEEN_EPOCH_SAVES = 20
MAX_SECONDS_BETWEEN_SAVES = 600


class Saver:
    """Writes a run's checkpoints, on rank 0. `card` is what all of them have in common."""

    def __init__(
        self, folder: Path, card: RunCard, learner: Learner, watched: Mapping[str, Watched]
    ) -> None:
        self._files = {"files": {name: files.record for name, files in watched.items()}}
        self._folder, self.card, self._learner = folder, card, learner
        self._settings, self._calendar = learner.settings, learner.calendar
        self._saved_at = time.monotonic() - MIN_SECONDS_BETWEEN_EPOCH_SAVES
        self.best_on_disk: Progress | None = None
        self.calibration: Node = {}
        if runtime.rank() == 0 and (folder / runs.BEST).is_file():
            self.best_on_disk = checkpoint.Checkpoint(folder / runs.BEST, ()).progress

    def scheduled(self, step: int) -> bool:
        every = self._settings.save_batch_step
        return bool(every and step % every == 0) or self._snapshot_due(step)

    def overdue(self, step: int) -> bool:
        waited = time.monotonic() - self._saved_at
        if self._calendar.ends_epoch(step):
            return waited >= MIN_SECONDS_BETWEEN_EPOCH_SAVES
        return waited >= MAX_SECONDS_BETWEEN_SAVES

    def _snapshot_due(self, step: int) -> bool:
        every = self._settings.save_epoch_step
        return bool(every and step and step % (every * self._calendar.steps_per_epoch) == 0)

    def save_latest(self) -> None:
        if runtime.rank():
            return
        step, groups = self._learner.progress.step, self._learner.groups() | self._files
        if self._snapshot_due(step):
            self._save(runs.snapshot(self._calendar.epoch(step)), groups)
            if keep := self._settings.keep_checkpoint_max:
                runs.keep_last_snapshots(self._folder, keep)
        self._save(runs.LATEST, groups)
        self._saved_at = time.monotonic()

    def save_best(self, sign: int, calibration: Node) -> None:
        """Save the model as it stands, unless the file holds a better one from a later step,
        as it may after a resume."""
        progress, rival = self._learner.progress, self.best_on_disk
        if runtime.rank() or (rival and sign * ((rival.best or 0) - (progress.best or 0)) > 0):
            return
        self._save(runs.BEST, {"model": weights.read(self._learner.model)}, calibration)
        self.best_on_disk, self.calibration = deepcopy(progress), calibration

    def _save(self, name: str, groups: dict[str, Arrays], calibration: Node | None = None) -> None:
        progress = self._learner.progress
        for tensor, array in groups["model"].items():
            if np.isnan(array).any():
                raise UserError(
                    f"{tensor} is NaN after step {progress.step}, so training stopped; saved "
                    "checkpoints are untouched. Lower the learning rate, or set "
                    "Optimizer.clip_norm_global."
                )
        derived = self.card.derived | (calibration or {})
        now = {"progress": progress, "resumable": "optimizer" in groups, "derived": derived}
        checkpoint.save(self._folder / name, self.card.model_copy(update=now), groups)
