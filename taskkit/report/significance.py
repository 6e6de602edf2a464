"""Whether two models' scores on the same samples differ by more than noise."""

import math
import pickle
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from taskkit.errors import counted
from taskkit.inference import intervals
from taskkit.inference.scoring import Scorer, Scores, Sums, add

_FEWEST_CHANGES = 6  # with fewer, even changes that all go one way are chance once in 16 times


class Outcome(NamedTuple):
    """How a model fared on one sample."""

    sums: Sums
    error: float
    """From the main score of the sample alone; NaN if there was nothing to count."""


Outcomes = Mapping[int, Outcome]
"""By the sample's index."""


@dataclass(frozen=True)
class Comparison:
    """What `taskkit.compare` returns. A is the first model, and B the second."""

    indicator: str
    scores: tuple[Scores, Scores]
    samples: int
    difference: float
    """B's main score less A's."""
    interval: intervals.Interval | None
    """The difference's 95% interval."""
    winner: str | None
    """`A` or `B`, if the difference is more than noise."""
    better: int
    worse: int
    """How many samples B scores better on than A, and how many worse."""

    @property
    def verdict(self) -> str:
        if not math.isfinite(self.difference):
            return f"The models cannot be compared, as {self.indicator} is undefined here."
        if not (self.difference or self.better or self.worse):
            return f"There is no difference in {self.indicator}."
        size = f"{self.indicator} differs by {self.difference:+.4f} from A to B"
        if self.interval:
            size += " (95% interval {:+.4f} to {:+.4f})".format(*self.interval)
        if self.winner:
            return f"{self.winner} is better, by more than noise: {size}."
        return f"The difference may be noise: {size}."

    @property
    def changes(self) -> str:
        samples = counted(self.samples, "sample")
        return f"Of {samples}, B does better on {self.better} and worse on {self.worse}."


def judge(scorers: Sequence[Scorer], first: Outcomes, second: Outcomes) -> Comparison:
    """Compare the models on the samples that both scored, by a paired jackknife."""
    indices, indicator = sorted(first.keys() & second.keys()), scorers[0].indicator

    def scores(chosen: Iterable[int]) -> tuple[Scores, Scores]:
        totals: tuple[Sums, Sums] = {}, {}
        for index in chosen:
            add(totals[0], first[index].sums)
            add(totals[1], second[index].sums)
        return scorers[0].summarize(totals[0]), scorers[1].summarize(totals[1])

    def difference(both: tuple[Scores, Scores]) -> float:
        return both[1][indicator] - both[0][indicator]

    whole, parts = scores(indices), []
    for part in range(min(intervals.PARTS, len(indices))):
        rest = (index for at, index in enumerate(indices) if at % intervals.PARTS != part)
        with suppress(Exception), warnings.catch_warnings():  # a metric may fail on so few
            warnings.simplefilter("ignore")
            parts.append(difference(scores(rest)))
    gap = difference(whole)
    changed = sum(pickle.dumps(first[at].sums) != pickle.dumps(second[at].sums) for at in indices)
    interval = intervals.of_parts(gap, parts, len(indices), rising=False, left_out=True)
    interval = interval if changed >= _FEWEST_CHANGES else None
    clear = interval and (interval[0] > 0 or interval[1] < 0)
    winner = ("B" if gap * scorers[0].sign > 0 else "A") if clear else None
    found = gains(first, second).values()
    better, worse = sum(gain > 0 for gain in found), sum(gain < 0 for gain in found)
    return Comparison(indicator, whole, len(indices), gap, interval, winner, better, worse)


def gains(first: Outcomes, second: Outcomes) -> dict[int, float]:
    """Give by how much the second model does better on each sample.

    Where just one has no score, it found nothing on a sample that holds nothing, which is right.
    """

    def gain(a: float, b: float) -> float:
        if math.isnan(a) or math.isnan(b):
            return math.isnan(b) - math.isnan(a)
        return 0 if math.isclose(a, b, rel_tol=1e-6) else a - b

    return {at: gain(first[at].error, second[at].error) for at in first if at in second}
