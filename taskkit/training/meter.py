"""The losses and timings between two log records."""

import math
import statistics
import time
from collections.abc import Mapping, Sequence
from typing import Any

from taskkit import distributed
from taskkit.errors import UserError
from taskkit.logs import log
from taskkit.training.feeding import Part

_MOST_OVERFLOWS = 10


class Meter:
    """Collects losses and timings. Losses stay tensors until `settle`, so no GPU is stalled."""

    def __init__(self, window: dict[str, list[float]], size: int, lenient: bool = False) -> None:
        """`lenient` lets a few losses in a row overflow, as a loss scaler skips their steps."""
        self._window, self._size = window, size
        self._allowed, self._overflows = _MOST_OVERFLOWS * lenient, 0
        self._pending: list[tuple[int, Mapping[str, Any], list[str]]] = []
        self._steps = self._samples = 0
        self._reading = self._total = 0.0
        self.start()

    def start(self) -> None:
        self._started = time.perf_counter()

    def batch_read(self) -> None:
        self._reading += time.perf_counter() - self._started

    def add(self, step: int, values: Mapping[str, Any], parts: Sequence[Part]) -> None:
        sources = [meta["source"] for part in parts if part.share for meta in part.batch["meta"]]
        self._pending.append((step, values, sources))
        self._steps += 1
        self._total += time.perf_counter() - self._started

    def settle(self) -> None:
        """Sum the ranks' pending losses, and stop the run if they are not finite."""
        started = time.perf_counter()
        ours = [
            (step, {k: v.item() if hasattr(v, "item") else v for k, v in values.items()}, sources)
            for step, values, sources in self._pending
        ]
        for ranks in zip(*distributed.gather(ours), strict=True):
            step, sources = ranks[0][0], [source for rank in ranks for source in rank[2]]
            values = {name: sum(rank[1].get(name, 0) for rank in ranks) for name in ranks[0][1]}
            self._samples += len(sources)
            self._overflows = 0 if math.isfinite(values["loss"]) else self._overflows + 1
            if self._overflows > self._allowed:
                raise UserError(
                    f"The loss is {values['loss']} at step {step}, so training stopped; saved "
                    "checkpoints are untouched. Lower the learning rate, set "
                    "Optimizer.clip_norm_global, or look at this step's samples: "
                    + ", ".join(sources)
                )
            if self._overflows:
                log.warning("The loss is %s at step %d, which is skipped", values["loss"], step)
            for name, value in values.items():
                if math.isfinite(value):
                    self._window[name] = [*self._window.get(name, []), value][-self._size :]
        self._pending.clear()
        self._total += time.perf_counter() - started

    def report(self) -> dict[str, float]:
        """Return the median losses over the window, and the mean timings since the last call."""
        record = {name: statistics.median(values) for name, values in self._window.items()}
        record.setdefault("loss", math.nan)
        record["reader_cost"] = self._reading / self._steps
        record["batch_cost"] = self._total / self._steps
        record["ips"] = self._samples / self._total
        self._steps = self._samples = 0
        self._reading = self._total = 0.0
        return record
