"""Learning rates, as pure functions of the step."""

import math
from bisect import bisect_right
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from taskkit.errors import UserError

Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass
class Schedule:
    """A linear warm-up, then a curve over the rest of the run."""

    _: KW_ONLY
    warmup_epoch: NonNegativeFloat = 0
    warmup_ratio: Share = 0

    def __post_init__(self) -> None:
        if self.warmup_epoch and self.warmup_ratio:
            raise UserError("warmup_epoch and warmup_ratio are both set; set one of them to 0.")

    def rate(self, step: int, steps: int, epochs: float) -> float:
        """The rate of the update that follows `step` completed ones, out of `steps`."""
        warmup = round(steps * (self.warmup_ratio or self.warmup_epoch / epochs))
        progress = max(step - warmup, 0) / max(steps - warmup, 1)
        return self.curve(progress, step * epochs / steps) * min(1, (step + 1) / (warmup + 1))

    def curve(self, progress: float, epoch: float) -> float:
        raise NotImplementedError


def _anneal(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@dataclass
class Const(Schedule):
    """One rate throughout, after any warm-up."""

    learning_rate: NonNegativeFloat

    def curve(self, progress: float, epoch: float) -> float:
        return self.learning_rate


@dataclass
class Cosine(Schedule):
    """Half a cosine, down to `end_lr`."""

    learning_rate: NonNegativeFloat
    end_lr: NonNegativeFloat = 0

    def curve(self, progress: float, epoch: float) -> float:
        return _anneal(self.learning_rate, self.end_lr, progress)


@dataclass
class Polynomial(Schedule):
    """Falls to `end_lr` as `(1 - progress) ** power`."""

    learning_rate: NonNegativeFloat
    power: PositiveFloat = 0.9
    end_lr: NonNegativeFloat = 0

    def curve(self, progress: float, epoch: float) -> float:
        return self.end_lr + (self.learning_rate - self.end_lr) * (1 - progress) ** self.power


@dataclass
class Piecewise(Schedule):
    """`values[i]` holds until `decay_epochs[i]`, and the last value to the end."""

    decay_epochs: list[NonNegativeFloat]
    values: list[NonNegativeFloat]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.values) != len(self.decay_epochs) + 1:
            raise UserError("values needs exactly one more entry than decay_epochs.")
        if self.decay_epochs != sorted(self.decay_epochs):
            raise UserError("decay_epochs must be in rising order.")

    def curve(self, progress: float, epoch: float) -> float:
        return self.values[bisect_right(self.decay_epochs, epoch)]


@dataclass
class OneCycle(Schedule):
    """Rises to `max_lr` over the first `pct_start` of the run, then falls almost to zero."""

    max_lr: PositiveFloat
    pct_start: Share = 0.3
    anneal_strategy: Literal["cos", "linear"] = "cos"
    div_factor: PositiveFloat = 25
    final_div_factor: PositiveFloat = 1e4

    def curve(self, progress: float, epoch: float) -> float:
        first = self.max_lr / self.div_factor
        if progress < self.pct_start:
            start, end, share = first, self.max_lr, progress / self.pct_start
        else:
            share = (progress - self.pct_start) / (1 - self.pct_start)
            start, end = self.max_lr, first / self.final_div_factor
        if self.anneal_strategy == "linear":
            return start + (end - start) * share
        return _anneal(start, end, share)
