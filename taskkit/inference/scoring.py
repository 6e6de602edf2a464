"""Score a network on batches. A metric is a sum, so batching never changes it."""

import math
import warnings
from collections import defaultdict, deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import track

from taskkit import distributed, runtime
from taskkit.components import Batch, Prediction, optional
from taskkit.config.job import Job, Split
from taskkit.data.batches import INDEX, EvalBatches
from taskkit.data.pipeline import rows_of
from taskkit.data.workers import Workers
from taskkit.errors import SkipSample, UserError
from taskkit.inference import intervals
from taskkit.inference.engines import Network
from taskkit.logs import log
from taskkit.problems import Problems, enforce

Scores = dict[str, float]
Sums = dict[str, Any]


@dataclass
class Tally:
    """All that is summed over the samples."""

    samples: int = 0
    sums: Sums = field(default_factory=dict)
    parts: defaultdict[int, Sums] = field(default_factory=partial(defaultdict, dict))
    """The same for each of a few parts of them, whose spread gives the interval."""
    calibration: Sums = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        self.samples += other.samples
        add(self.sums, other.sums)
        add(self.calibration, other.calibration)
        for number, sums in other.parts.items():
            add(self.parts[number], sums)


class Scorer:
    """Scores a network, with a job's post-processor and metric."""

    calibration: dict[str, Any] | None = None
    """Set it to {}, and `score` replaces it with what the post-processor fits to the samples."""

    def __init__(self, job: Job, announced: Iterable[str] = (), show_progress: bool = True) -> None:
        self._show_progress = show_progress
        self.postprocess, self.metric = job.build("PostProcess"), job.build("Metric")
        self.indicator: str = self.metric.main_indicator
        self.sign = 1 if optional(self.metric, "higher_is_better") else -1
        self._max_bad_ratio = job.settings.max_bad_ratio
        self._announced = set(announced)
        self._sums: Sums = {}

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
        self, network: Network, batches: EvalBatches, workers: Workers, report: bool = True
    ) -> Scores:
        """Return the metrics, `samples`, and `skipped` if some could not be scored.

        The main score comes with its interval. `report` logs the metric's own lines. Each rank
        scores its share, and all get the same result.
        """
        loaded = workers.map("eval", distributed.share(len(batches)))
        console = Console(stderr=True)
        if self._show_progress and console.is_terminal and runtime.rank() == 0:
            total = len(distributed.share(len(batches)))
            loaded = iter(track(loaded, "Scoring", total, console=console, transient=True))
        whole, problems, listed = Tally(), Problems(), len(batches.samples)
        ours = self._sum(network, loaded, batches.indices)
        for tally, found in distributed.gather(ours):
            whole.add(tally)
            problems.merge(found)
        sums, scored = whole.sums, whole.samples

        enforce(problems, "evaluation", listed, self._max_bad_ratio)
        if not scored:
            raise UserError("\n  ".join(["No evaluation sample is usable:", *problems.lines()]))
        for cause in problems.causes:
            if cause not in self._announced:
                self._announced.add(cause)
                log.warning("In the evaluation data: %s", problems.line(cause))
        self._sums = sums
        if report:
            self.report()
        skipped = {"skipped": listed - scored} if scored < listed else {}
        if self.calibration is not None and whole.calibration:
            self.calibration = optional(self.postprocess, "calibrate")(whole.calibration)
        scores = self.summarize(sums)
        interval = self._interval(scores[self.indicator], whole)
        return scores | intervals.named(self.indicator, interval) | {"samples": scored} | skipped

    def report(self, file_only: bool = False) -> None:
        """Log the metric's own lines about what was scored last."""
        for line in optional(self.metric, "report")(self._sums):
            log.info("%s", line, extra={"file_only": file_only})

    def _interval(self, score: float, tally: Tally) -> intervals.Interval | None:
        if not math.isfinite(score):
            return None
        if trials := optional(self.metric, "count_trials")(tally.sums):
            return intervals.of_share(score, float(trials))
        parts, left_out = [], tally.samples < intervals.SMALL  # which takes nine times as long
        for number in sorted(tally.parts):
            sums: Sums = {}
            for chosen in sorted(tally.parts.keys() - {number} if left_out else {number}):
                add(sums, tally.parts[chosen])
            # A metric may fail in any way on so few samples, as a correlation does.
            with suppress(Exception), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                parts.append(self.summarize(sums)[self.indicator])
        return intervals.of_parts(score, parts, tally.samples, self.sign > 0, left_out)

    def score_split(self, network: Network, split: Split, report: bool = True) -> Scores:
        """Like `score`, with workers of its own."""
        batches = split.eval_batches(network.inputs)
        count = runtime.workers(split.loader.num_workers, network.on_cpu)
        with Workers({"eval": batches}, count) as workers:
            return self.score(network, batches, workers, report)

    def observe(self, predictions: list[Prediction], outputs: dict[str, Any], batch: Batch) -> None:
        """Look at a batch once it has been measured."""

    def _sum(
        self,
        network: Network,
        loaded: Iterable[tuple[list[Batch], Problems]],
        order: np.ndarray,
    ) -> tuple[Tally, Problems]:
        whole, problems = Tally(), Problems()
        pending: deque[Future[Tally]] = deque()
        with ThreadPoolExecutor(1) as beside_the_network:
            for batches, found in loaded:
                problems.merge(found)
                for batch in batches:
                    try:
                        outputs = optional(self.postprocess, "infer")(network, batch)
                    except SkipSample as error:  # from a part of an input that is read only now
                        raise UserError(str(error)) from None
                    pending.append(beside_the_network.submit(self._tally, outputs, batch, order))
                    if len(pending) > 2:
                        whole.add(pending.popleft().result())
        for result in pending:
            whole.add(result.result())
        return whole, problems

    def _tally(self, outputs: dict[str, Any], batch: Batch, order: np.ndarray) -> Tally:
        """Measure a batch. By their place in `order`, the samples take turns in the parts."""
        predictions, size = self.postprocess(outputs, batch), len(batch["meta"])
        tally = Tally(size, self.metric.measure(predictions, batch))
        if self.calibration is not None:
            tally.calibration = optional(self.postprocess, "calibration_sums")(outputs, batch)
        if optional(self.metric, "count_trials")(tally.sums) is None:
            parts = order.searchsorted([meta[INDEX] for meta in batch["meta"]]) % intervals.PARTS
            for part in set(parts.tolist()):
                rows = np.flatnonzero(parts == part).tolist()
                some = [predictions[row] for row in rows], rows_of(batch, rows, size)
                with suppress(Exception):  # see `_interval`
                    tally.parts[part] = self.metric.measure(*some)
        self.observe(predictions, outputs, batch)
        return tally


def scores_of(network: Network, split: Split, job: Job) -> Scores:
    """Score a split, without the metric's own report."""
    return Scorer(job).score_split(network, split, report=False)


def add(sums: Sums, more: Sums) -> None:
    for key, value in more.items():
        if isinstance(value, list):
            sums.setdefault(key, []).extend(value)
        else:
            sums[key] = sums[key] + value if key in sums else value
