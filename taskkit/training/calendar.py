"""How long a run is, and what is due when."""

from taskkit.config.sections import Settings
from taskkit.errors import UserError

_EPOCHS = 10  # until `max_time` has settled the length of a config that states none


class Calendar:
    """The run's length and its recurring events, in steps."""

    def __init__(self, settings: Settings, steps_per_epoch: int) -> None:
        if not (settings.max_steps or settings.epoch_num or settings.max_time):
            raise UserError("Global: set the run's length with epoch_num, max_steps or max_time.")
        self.steps_per_epoch = steps_per_epoch
        planned = settings.max_steps or (settings.epoch_num or _EPOCHS) * steps_per_epoch
        self.stretch = 1 if settings.max_steps else -(-(settings.min_steps or 1) // planned)
        """How many times as long as `epoch_num` the run is, to reach `min_steps`."""
        self.steps = planned * self.stretch
        self.epochs = settings.epoch_num or self.steps / steps_per_epoch
        """The length that keys given in epochs refer to, so they scale with `max_steps`."""
        every = settings.eval_batch_step
        if settings.eval_batch_epoch or every is None:
            every = (settings.eval_batch_epoch or 1) * steps_per_epoch * self.stretch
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
