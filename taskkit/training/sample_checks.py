"""Find faulty samples before the first step, and keep count of those found later."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from taskkit import distributed
from taskkit.components import Sample, optional
from taskkit.config.job import Job
from taskkit.data.batches import Faults
from taskkit.data.pipeline import Pipeline
from taskkit.data.samples import Samples
from taskkit.data.watch import spaced
from taskkit.errors import SkipSample, counted
from taskkit.logs import log
from taskkit.problems import Problems, enforce
from taskkit.task import Inspection

MAX_CHECKED_GENERATED = 32
MIN_VALIDATION = 10


def check_samples(job: Job, samples: Samples, pipeline: Pipeline, model: Any) -> Problems:
    """Run the task's quick check. A very large set is checked at evenly spaced places."""
    chosen, problems = indices_to_check(samples, quick=True), Problems()
    split = "training" if pipeline.mode == "train" else "evaluation"
    if len(chosen) < (total := sum(_checkable(samples, part) for part in samples.parts)):
        log.info("Checking %d of %d %s samples now, the rest in use", len(chosen), total, split)
    run_task_check(job, samples, chosen, pipeline, model, problems)
    enforce(problems, split, len(chosen), job.settings.max_bad_ratio)
    for line in problems.lines():
        log.warning("In the %s data: %s", split, line)
    if pipeline.mode == "eval":
        warn_if_tiny(samples)
    return problems


def warn_if_tiny(validation: Samples) -> None:
    """Warn of a validation split in which one sample is over a tenth of the score."""
    if 0 < len(validation) < MIN_VALIDATION and not optional(validation.whole, "generated"):
        log.warning(
            "Validation has only %s, so its score is largely chance. Add data, or a val split of "
            "%d samples or more.",
            *(counted(len(validation), "sample"), MIN_VALIDATION),
        )


def indices_to_check(samples: Samples, quick: bool = False) -> list[int]:
    """Choose the indices of each part: a few of a generated one, and if `quick`, of a vast one."""
    chosen = []
    for part in filter(len, samples.parts):
        count = _checkable(samples, part)
        count = len(spaced(count)) if quick else count
        chosen += part[np.linspace(0, len(part) - 1, count).round().astype(int)].tolist()
    return chosen


def _checkable(samples: Samples, part: np.ndarray) -> int:
    generated = len(part) and optional(samples.dataset_of(part[0])[0], "generated")
    return min(len(part), MAX_CHECKED_GENERATED) if generated else len(part)


def run_task_check(
    job: Job,
    samples: Samples,
    indices: Iterable[int],
    pipeline: Pipeline,
    model: Any,
    problems: Problems,
) -> Inspection:
    """Hand these samples to `Task.check`."""

    def readable() -> Iterator[Sample]:
        for index in indices:
            try:
                yield samples.get(index)
            except SkipSample as error:
                problems.reject(error)

    model.eval()
    generated = bool(optional(samples.whole, "generated"))
    inspection = Inspection(
        pipeline.mode, job.shared, pipeline.transforms, model, problems, generated=generated
    )
    job.task.check(readable(), inspection)
    return inspection


class FaultLog:
    """Counts each training sample's faults once, however many epochs meet them."""

    def __init__(self, total: int, max_bad_ratio: float, announced: Problems) -> None:
        self._total, self._max_bad_ratio = total, max_bad_ratio
        self._announced = set(announced.causes)
        self._seen: set[tuple[int, str]] = set()
        self._problems = Problems()
        self._pending: Faults = []

    def add(self, faults: Faults) -> None:
        self._pending += faults

    def settle(self) -> None:
        """Take in what every rank has met since the last call."""
        faults = [fault for rank in distributed.gather(self._pending) for fault in rank]
        self._pending = []
        for index, problems in faults:
            problems.causes = {
                cause: entry
                for cause, entry in problems.causes.items()
                if (index, cause) not in self._seen
            }
            self._seen.update((index, cause) for cause in problems.causes)
            self._problems.merge(problems)
            for cause in problems.causes.keys() - self._announced:
                self._announced.add(cause)
                log.warning("In the training data so far: %s", self._problems.line(cause))
        if faults:
            enforce(self._problems, "training", self._total, self._max_bad_ratio)

    def summarize(self) -> None:
        for line in self._problems.lines():
            log.warning("In all the training data that was read: %s", line)
