"""Review each sample as it is scored, and keep only sums and the worst few."""

import json
import math
from bisect import insort
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

from taskkit.components import Batch, Prediction
from taskkit.config.job import Job
from taskkit.data.batches import INDEX
from taskkit.data.pipeline import rows_of
from taskkit.inference.scoring import Scorer
from taskkit.logs import json_ready
from taskkit.review import Case, Pair, Reviewer, Verdict


class Kept(NamedTuple):
    order: tuple[float, int]
    """Lowest for the worst. The sample's index settles ties, so that sharding cannot."""
    verdict: Verdict
    case: Case


@dataclass
class Findings:
    worst: list[Kept] = field(default_factory=list)
    confusions: Counter[Pair] = field(default_factory=Counter)
    counts: Counter[Any] = field(default_factory=Counter)
    flawed: int = 0
    """The samples with a mistake among their confusions."""

    def note(self, verdict: Verdict) -> None:
        self.confusions.update(verdict.confusions)
        self.flawed += bool(mistakes(verdict.confusions))

    @classmethod
    def merged(cls, parts: Sequence["Findings"], kept: int) -> "Findings":
        worst = sorted((entry for part in parts for entry in part.worst), key=lambda e: e.order)
        whole = cls(worst[:kept], flawed=sum(part.flawed for part in parts))
        for part in parts:
            whole.confusions.update(part.confusions)
            whole.counts.update(part.counts)
        return whole


class ReviewingScorer(Scorer):
    """Also reviews each sample: afterwards, and with other components, so no score changes."""

    def __init__(
        self, job: Job, inputs: Sequence[str], page: bool, details: IO[bytes] | None
    ) -> None:
        super().__init__(job)
        self.reviewer = reviewer_of(job)
        self.findings = Findings()
        self._inputs, self._page, self._details = inputs, page, details

    def observe(self, predictions: list[Prediction], outputs: dict[str, Any], batch: Batch) -> None:
        for case in cases_of(predictions, outputs, batch):
            self._review(case)

    def _review(self, case: Case) -> None:
        verdict, meta = self.reviewer.judge(case), case["meta"]
        if self._details:
            place = {"source": meta["source"], "index": meta[INDEX]}
            record = json_ready({**place, **verdict.facts, **verdict.details} | place)
            line = json.dumps(record, ensure_ascii=False)
            self._details.write(f"{line}\n".encode(errors="backslashreplace"))
        if not self._page:
            return
        findings, worst = self.findings, self.findings.worst
        findings.note(verdict)
        findings.counts.update(self.reviewer.count(case))
        order = rank(verdict, meta[INDEX])
        if len(worst) < self.reviewer.kept or order < worst[-1].order:
            batch = {key: value for key, value in case.batch.items() if key not in self._inputs}
            # A prediction may be a slice, which would keep its whole batch alive.
            kept = Kept(order, replace(verdict, details={}), deepcopy(Case(case.prediction, batch)))
            insort(worst, kept, key=lambda entry: entry.order)
            del worst[self.reviewer.kept :]


def reviewer_of(job: Job) -> Reviewer:
    """Make the task's reviewer, with a post-processor and a metric of its own."""
    return job.task.reviewer(job.task, job.build("PostProcess"), job.build("Metric"), job.shared)


def cases_of(predictions: list[Prediction], outputs: dict[str, Any], batch: Batch) -> list[Case]:
    size = len(predictions)
    return [
        Case(prediction, rows_of(batch, [at], size), rows_of(outputs, [at], size))
        for at, prediction in enumerate(predictions)
    ]


def rank(verdict: Verdict, index: int) -> tuple[float, int]:
    return math.inf if math.isnan(verdict.error) else -verdict.error, index


def mistakes(confusions: Mapping[Pair, int]) -> list[tuple[Pair, int]]:
    """List the wrong pairs with their counts, the commonest first."""
    wrong = [(pair, count) for pair, count in confusions.items() if count and pair[0] != pair[1]]
    return sorted(wrong, key=lambda entry: (-entry[1], str(entry[0])))
