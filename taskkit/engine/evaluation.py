"""Score a network on batches. A metric is a sum, so batching never changes it."""

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from taskkit.errors import UserError
from taskkit.job import Job
from taskkit.problems import Problems
from taskkit.task import Batch

log = logging.getLogger("taskkit")

Scores = dict[str, float]


class Scorer:
    """The post-processor and the metric."""

    def __init__(self, job: Job, announced: Iterable[str] = ()) -> None:
        self.postprocess, self.metric = job.build("PostProcess"), job.build("Metric")
        self.indicator: str = self.metric.main_indicator
        self.sign = 1 if getattr(self.metric, "higher_is_better", True) else -1
        self._max_bad_ratio = job.settings.max_bad_ratio
        self._announced = set(announced)

    def measure(self, outputs: dict[str, Any], batch: Batch) -> dict[str, Any]:
        return self.metric.measure(self.postprocess(outputs, batch), batch)

    def summarize(self, sums: dict[str, Any]) -> Scores:
        scores = {
            name: value if isinstance(value, int) else float(value)
            for name, value in self.metric.summarize(sums).items()
        }
        if self.indicator not in scores:
            raise UserError(
                f"Metric.main_indicator: {self.indicator} is not one of {', '.join(scores)}."
            )
        return scores

    def score(
        self,
        infer: Callable[[Batch], dict[str, Any]],
        loaded: Iterable[tuple[list[Batch], Problems]],
        listed: int,
        report: bool = True,
    ) -> Scores:
        """The metrics, `samples`, and `skipped` if any of the `listed` could not be scored."""
        sums: dict[str, Any] = {}
        problems, scored = Problems(), 0
        pending: deque[Future[dict[str, Any]]] = deque()

        def collect(leave: int) -> None:
            while len(pending) > leave:
                for key, value in pending.popleft().result().items():
                    if isinstance(value, list):
                        sums.setdefault(key, []).extend(value)
                    else:
                        sums[key] = sums[key] + value if key in sums else value

        with ThreadPoolExecutor(1) as beside_the_network:
            for batches, found in loaded:
                problems.merge(found)
                for batch in batches:
                    scored += len(batch["meta"])
                    pending.append(beside_the_network.submit(self.measure, infer(batch), batch))
                    collect(leave=2)
            collect(leave=0)

        problems.enforce("evaluation", listed, self._max_bad_ratio)
        if not scored:
            raise UserError("\n  ".join(["No evaluation sample is usable:", *problems.lines()]))
        for cause in problems.causes:
            if cause not in self._announced:
                self._announced.add(cause)
                log.warning("In the evaluation data: %s", problems.line(cause))
        if report and hasattr(self.metric, "report"):
            for line in self.metric.report(sums):
                log.info("%s", line)
        skipped = {"skipped": listed - scored} if scored < listed else {}
        return self.summarize(sums) | {"samples": scored} | skipped


def json_ready(record: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, so an undefined score is null."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
