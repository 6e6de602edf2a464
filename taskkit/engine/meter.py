"""Losses and timings between two log records."""

import math
import statistics
import time
from collections.abc import Mapping
from typing import Any

from taskkit.errors import UserError
from taskkit.task import Batch


class Meter:
    """Losses stay tensors until `settle`, so that a GPU is not made to wait at every step."""

    def __init__(self, window: dict[str, list[float]], size: int) -> None:
        self._window, self._size = window, size
        self._pending: list[tuple[int, Mapping[str, Any], list[dict[str, Any]]]] = []
        self._steps = self._samples = 0
        self._reading = self._total = 0.0
        self.start()

    def start(self) -> None:
        self._started = time.perf_counter()

    def batch_read(self) -> None:
        self._reading += time.perf_counter() - self._started

    def add(self, step: int, values: Mapping[str, Any], batch: Batch) -> None:
        self._pending.append((step, values, batch["meta"]))
        self._steps += 1
        self._samples += len(batch["meta"])
        self._total += time.perf_counter() - self._started

    def settle(self) -> None:
        """Read the pending losses, and stop the run at the first that is not finite."""
        started = time.perf_counter()
        for step, tensors, metas in self._pending:
            values = {k: v.item() if hasattr(v, "item") else v for k, v in tensors.items()}
            if not math.isfinite(values["loss"]):
                sources = ", ".join(meta["source"] for meta in metas)
                raise UserError(
                    f"The loss is {values['loss']} at step {step}, so training stopped; saved "
                    "checkpoints are untouched. Lower the learning rate, set "
                    f"Optimizer.clip_norm_global, or look at this step's samples: {sources}"
                )
            for name, value in values.items():
                if math.isfinite(value):
                    self._window[name] = [*self._window.get(name, []), value][-self._size :]
        self._pending.clear()
        self._total += time.perf_counter() - started

    def report(self) -> dict[str, float]:
        """Median losses over the window, and mean timings since the last report."""
        self.settle()
        record = {name: statistics.median(values) for name, values in self._window.items()}
        record["reader_cost"] = self._reading / self._steps
        record["batch_cost"] = self._total / self._steps
        record["ips"] = self._samples / self._total
        self._steps = self._samples = 0
        self._reading = self._total = 0.0
        return record
