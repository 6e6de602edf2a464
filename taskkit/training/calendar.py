"""How far a run has come, and what is due when."""

import math
from dataclasses import dataclass, field

from taskkit.config.sections import Settings
from taskkit.errors import UserError


@dataclass
class Progress:
    """All that a resume needs besides tensors. `step` counts completed updates."""

    step: int = 0
    best: float | None = None
    best_step: int | None = None
    reference: float | None = None
    """The score that last reset the patience."""
    stale: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    window: dict[str, list[float]] = field(default_factory=dict)
    """The recent losses that the log smooths over."""

    def record(self, score: float, sign: int, threshold: float) -> bool:
        """Take in a score, and tell whether its weights are now the best. A tie counts."""
        valid = not math.isnan(score)
        if valid and (self.reference is None or sign * (score - self.reference) > threshold):
            self.reference, self.stale = score, 0
        else:
            self.stale += 1
        if valid and (self.best is None or sign * (score - self.best) >= 0):
            self.best, self.best_step = score, self.step
            return True
        return False


class Calendar:
    """The run's length and its recurring events, in steps."""

    def __init__(self, settings: Settings, steps_per_epoch: int) -> None:
        if not (settings.max_steps or settings.epoch_num):
            raise UserError("Global: set the run's length with epoch_num or max_steps.")
        self.steps_per_epoch = steps_per_epoch
        self.steps = settings.max_steps or (settings.epoch_num or 0) * steps_per_epoch
        self.epochs = settings.epoch_num or self.steps / steps_per_epoch
        """The length that keys given in epochs refer to, so they scale with `max_steps`."""
        every = settings.eval_batch_step
        if settings.eval_batch_epoch or every is None:
            every = (settings.eval_batch_epoch or 1) * steps_per_epoch
        self._start, self._interval = every if isinstance(every, tuple) else (0, every)

    def evaluation_due(self, step: int) -> bool:
        regular = step > self._start and (step - self._start) % self._interval == 0
        return regular or step == self.steps

    @property
    def evaluations(self) -> int:
        return len(range(self._start + self._interval, self.steps, self._interval)) + 1

    def epoch(self, step: int) -> int:
        """The epoch, counted from 1, that update number `step` belongs to."""
        return -(-step // self.steps_per_epoch)

    def ends_epoch(self, step: int) -> bool:
        return step % self.steps_per_epoch == 0
