"""Every sample of a split through the real transforms, and through the task's own check."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from taskkit import progress
from taskkit.checking.duplicates import Distinct, Seen
from taskkit.checking.findings import Findings, Problem
from taskkit.components import Context, Sample, optional
from taskkit.config.job import Job
from taskkit.data.pipeline import Pipeline
from taskkit.data.samples import Samples
from taskkit.data.workers import Workers
from taskkit.errors import BadSample, SkipSample, UserError
from taskkit.problems import SHOWN, Problems, enforce
from taskkit.training.sample_checks import indices_to_check, run_task_check


@dataclass
class Outcome:
    """What became of one sample."""

    source: str = ""
    fingerprint: bytes | None = None
    thumbnail: np.ndarray | None = None
    losses: Problems | None = None
    """The notes of decoding, and `notes` those of the other transforms."""
    notes: Problems | None = None
    error: SkipSample | UserError | None = None


@dataclass
class Reader:
    """Runs on a worker, and sends back no sample."""

    samples: Samples
    pipeline: Pipeline
    fingerprint: Callable[[Sample], bytes | None]
    thumbnail: Callable[[Sample], np.ndarray | None]

    def __call__(self, indices: Sequence[int]) -> list[Outcome]:
        rng = np.random.default_rng(indices[0])
        return [self._read(index, Context(rng, self.pipeline.mode), indices) for index in indices]

    def _read(self, index: int, ctx: Context, neighbours: Sequence[int]) -> Outcome:
        def draw() -> Sample:
            return self.samples.get(ctx.rng.choice(neighbours))

        outcome = Outcome()
        try:
            sample = self.samples.get(index)
            outcome.source = sample["meta"]["source"]
            decoding = sum(optional(step, "decodes") for step in self.pipeline.transforms[:1])
            sample = self.pipeline.run(sample, ctx, stop=decoding)
            if ctx.problems.causes:
                outcome.losses, ctx.problems = ctx.problems, Problems()
            fingerprint, outcome.thumbnail = self.fingerprint(sample), self.thumbnail(sample)
            self.pipeline.run(sample, ctx, draw if ctx.mode == "train" else None, start=decoding)
            # Training draws anew from such a dataset, and never sees its numbered samples.
            drawn = ctx.mode == "train" and optional(self.samples.dataset_of(index)[0], "draw")
            outcome.fingerprint = None if drawn else fingerprint
        except (SkipSample, UserError) as error:
            outcome.error = error.with_traceback(None)
        outcome.notes = ctx.problems if ctx.problems.causes else None
        return outcome


class _Tracked(Problems):
    """Also keeps every place, to tell whether two causes speak of the same samples."""

    def __init__(self) -> None:
        super().__init__()
        self.everywhere: dict[str, set[str]] = defaultdict(set)

    def add(self, cause: str, where: str = "", count: int = 1) -> None:
        super().add(cause, where, count)
        self.everywhere[cause].update([where] if where else [])


@dataclass
class _Tally:
    problems: _Tracked = field(default_factory=_Tracked)
    """From the task's check, which words a fault best, and the unreadable samples."""
    repaired: _Tracked = field(default_factory=_Tracked)
    skipped: _Tracked = field(default_factory=_Tracked)
    losses: Problems = field(default_factory=Problems)
    refusals: list[str] = field(default_factory=list)
    distinct: Distinct = field(default_factory=dict)
    left_out: int = 0

    def take(self, index: int, outcome: Outcome) -> bool:
        """Whether the sample is sound enough for the task's check."""
        error = outcome.error
        self.left_out += error is not None
        if outcome.notes:
            self.repaired.merge(outcome.notes)
        if outcome.losses:
            self.losses.merge(outcome.losses)
        if outcome.fingerprint:
            seen = Seen(index, outcome.source, outcome.thumbnail)
            self.distinct.setdefault(outcome.fingerprint, seen)
        if isinstance(error, UserError):
            self.refusals.append(str(error))
        elif error:
            tally = self.problems if isinstance(error, BadSample) else self.skipped
            tally.reject(error, outcome.source)
        return not isinstance(error, BadSample | UserError)

    def merged(self) -> Problems:
        """All causes, less those of the transforms that the task's check has explained."""
        named = self.problems.everywhere
        merged = Problems()
        merged.merge(self.problems)
        merged.causes |= self.losses.causes  # of which the task's check sees only some
        for tally, explains, fate in (
            (self.repaired, set.issuperset, ""),
            (self.skipped, set.__eq__, "; the sample is left out"),
        ):
            for cause, places in tally.everywhere.items():
                if cause not in named and not any(explains(at, places) for at in named.values()):
                    merged.causes[cause + fate] = tally.causes[cause]
        return merged


def read_split(
    job: Job, split: str, reader: Reader, model: Any, workers: Workers, findings: Findings
) -> Distinct:
    """The task's check runs here while the workers transform the samples that follow."""
    indices, tally = indices_to_check(reader.samples), _Tally()
    size = min(256, max(8, len(indices) // 100))
    chunks = [indices[start : start + size] for start in range(0, len(indices), size)]

    def sound() -> Iterator[int]:
        outcomes = (outcome for chunk in workers.map(split, chunks) for outcome in chunk)
        shown = progress.reading(outcomes, split, len(indices))
        for index, outcome in zip(indices, shown, strict=True):
            if tally.take(index, outcome):
                yield index

    stream, counts = sound(), Counter[str]()
    with findings.noting(split):
        found = run_task_check(job, reader.samples, stream, reader.pipeline, model, tally.problems)
        counts = found.counts
    for _ in stream:  # what a task's check did not ask for
        pass
    findings.left_out[split] = tally.left_out
    if not optional(reader.samples.whole, "generated"):  # of which only a few were read
        findings.counts[split] = dict(counts)
    findings.add(split, tally.merged())
    if refusals := list(dict.fromkeys(tally.refusals)):
        message = "a sample is refused, which would stop the run"
        findings.problems.append(
            Problem("error", message, split, len(tally.refusals), refusals[:SHOWN])
        )
    with findings.noting(split):
        enforce(tally.problems, split, len(indices), job.settings.max_bad_ratio)
    return tally.distinct
