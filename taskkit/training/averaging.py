"""Averages of the weights. BatchNorm statistics are averaged like any other float tensor."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
import paddle
from pydantic import Field, PositiveInt

from taskkit.components import Arrays
from taskkit.errors import UserError
from taskkit.logs import log
from taskkit.model.weights import tensors


class Average:
    """An average of the weights, in one flat vector so that an update is a few operations."""

    log_raw: bool

    def __init__(self, model: Any) -> None:
        self._live = {n: t for n, t in tensors(model).items() if t.dtype == paddle.float32}

    def current(self) -> Any:
        with paddle.no_grad():
            return paddle.concat([tensor.reshape([-1]) for tensor in self._live.values()])

    def update(self, step: int) -> None:
        """Take in the weights after update number `step`, counted from 1."""
        raise NotImplementedError

    def value(self) -> Any:
        raise NotImplementedError

    def weights(self) -> Arrays:
        ends = np.cumsum([int(np.prod(tensor.shape)) for tensor in self._live.values()])
        pieces = np.split(self.value().numpy(), ends[:-1])
        return {
            name: piece.reshape(tuple(tensor.shape))
            for (name, tensor), piece in zip(self._live.items(), pieces, strict=True)
        }

    def _flatten(self, weights: Mapping[str, np.ndarray]) -> Any:
        return paddle.to_tensor(np.concatenate([weights[name].ravel() for name in self._live]))


class EMA(Average):
    """An exponential average. Its decay ramps up as (1 + step) / (10 + step), for short runs."""

    def __init__(
        self,
        model: Any,
        steps: int,
        /,
        decay: Annotated[float, Field(gt=0, lt=1)] = 0.999,
        log_raw: bool = False,
    ) -> None:
        super().__init__(model)
        self.decay, self.log_raw = decay, log_raw
        self._average = self.current()

    def update(self, step: int) -> None:
        decay = min(self.decay, (1 + step) / (10 + step))
        self._average.add_(self.current().subtract_(self._average).scale_(1 - decay))

    def value(self) -> Any:
        return self._average

    def state(self) -> Arrays:
        """Return what a resume needs besides `weights`."""
        return {}

    def restore(self, weights: Arrays, state: Arrays) -> None:
        self._average = self._flatten(weights)


class ModelAverage(Average):
    """The mean over the last full window of steps and the one in progress.

    A window closes once it has `min_average_window` steps, and also `max_average_window` or
    `average_window_rate` times the steps so far. The defaults are 10000 and 15625; in a run of
    under 20000 steps the minimum becomes a tenth of the run, and the maximum keeps its ratio.
    """

    def __init__(
        self,
        model: Any,
        steps: int,
        /,
        average_window_rate: Annotated[float, Field(gt=0, le=1)] = 0.15,
        min_average_window: PositiveInt | None = None,
        max_average_window: PositiveInt | None = None,
        log_raw: bool = True,
    ) -> None:
        super().__init__(model)
        default = 10000 if steps >= 20000 else max(1, steps // 10)
        self.minimum = min_average_window or min(default, max_average_window or default)
        self.maximum = max_average_window or max(self.minimum, round(default * 1.5625))
        if self.minimum > self.maximum:
            raise UserError("min_average_window is above max_average_window; swap them.")
        self.rate, self.log_raw = average_window_rate, log_raw
        scaled = steps < 20000 and not (min_average_window and max_average_window)
        log.info(
            "Averaging weights and BatchNorm statistics over windows of %d to %d steps%s",
            self.minimum,
            self.maximum,
            f" (the defaults, scaled to this run of {steps})" if scaled else "",
        )
        self._sum = paddle.zeros_like(self.current(), "float64")
        self._old_sum = paddle.zeros_like(self._sum)
        self._count = self._old_count = 0

    def update(self, step: int) -> None:
        self._sum.add_(self.current().astype("float64"))
        self._count += 1
        if self._count >= max(self.minimum, min(self.maximum, int(step * self.rate))):
            self._old_sum, self._old_count = self._sum, self._count
            self._sum, self._count = paddle.zeros_like(self._sum), 0

    def value(self) -> Any:
        if not (count := self._count + self._old_count):
            return self.current()
        return ((self._sum + self._old_sum) / paddle.to_tensor(count, "float64")).astype("float32")

    def state(self) -> Arrays:
        counts = np.array([self._count, self._old_count])
        return {"sum": self._sum.numpy(), "old_sum": self._old_sum.numpy(), "counts": counts}

    def restore(self, weights: Arrays, state: Arrays) -> None:
        self._sum, self._old_sum = (paddle.to_tensor(state[key]) for key in ("sum", "old_sum"))
        self._count, self._old_count = (int(count) for count in state["counts"])
