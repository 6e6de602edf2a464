"""Line charts, laid out here so that the page shows them without scripts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from taskkit.inference.intervals import split_off

Points = list[tuple[float, float]]
Lines = Mapping[str, Points]
History = Mapping[str, Lines]
"""A run's values by step, for `train` and for `eval`."""

LEFT, RIGHT, TOP, BOTTOM = 46, 388, 18, 196
_MAX_POINTS, _MAX_LINES = 300, 6
_NO_SCORES = ("step", "split", "epoch", "samples", "skipped")


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float
    ticks: list[float]
    log: bool = False

    def __call__(self, value: float) -> float:
        value, low, high = map(math.log if self.log else float, (value, self.low, self.high))
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)


@dataclass(frozen=True)
class Chart:
    title: str
    across: str
    lines: Lines
    x: Axis
    y: Axis
    rules: Mapping[str, float]
    """Places along `x` to point out, by caption."""


def chart(
    title: str, across: str, lines: Lines, rules: Mapping[str, float], log: bool = False
) -> Chart | None:
    """None if there is nothing to draw. `log` allows a logarithmic scale where it helps."""
    finite = {name: [p for p in points if math.isfinite(p[1])] for name, points in lines.items()}
    drawn = dict([(name, _thinned(ps)) for name, ps in finite.items() if ps][:_MAX_LINES])
    if not drawn:
        return None
    xs, ys = zip(*(point for points in drawn.values() for point in points), strict=True)
    x = _axis([0, *xs, *rules.values()], LEFT, RIGHT, snug=True)
    if log and 0 < 30 * min(ys) < max(ys):
        powers = range(math.floor(math.log10(min(ys))), math.ceil(math.log10(max(ys))) + 1)
        ticks = [10.0**power for power in powers]
        y = Axis(ticks[0], ticks[-1], BOTTOM, TOP, ticks[:: len(ticks) // 7 + 1], log=True)
    else:
        y = _axis(ys, BOTTOM, TOP)
    return Chart(title, across, drawn, x, y, rules)


def series_of(records: Sequence[Mapping[str, Any]]) -> History:
    series: dict[str, dict[str, Points]] = {"train": {}, "eval": {}}
    for record in records:
        for name, value in split_off(record)[0].items():
            if isinstance(value, int | float) and name not in _NO_SCORES and "/" not in name:
                series[record["split"]].setdefault(name, []).append((record["step"], value))
    return series


def compared_curves(runs: Mapping[str, History], indicator: str) -> list[Chart]:
    """The loss, the main score and the learning rate, each with a line for each named run."""
    subjects = [
        ("Training loss", "train", "loss"),
        (f"Validation {indicator}", "eval", indicator),
        ("Learning rate", "train", "lr"),
    ]
    charts = []
    for title, split, name in subjects:
        lines = {run: series[split].get(name, []) for run, series in runs.items()}
        charts.append(chart(title, "step", lines, {}, log=name == "loss"))
    return [drawn for drawn in charts if drawn]


def curves(series: History, indicator: str, step: int) -> list[Chart]:
    """A run's losses, scores and learning rate, with the step of the scored weights marked."""
    train = series["train"]
    losses = {name: train[name] for name in sorted(train, key="loss".__ne__) if "loss" in name}
    scores = {
        name: series["eval"][name]
        for name in sorted(series["eval"], key=indicator.__ne__)
        if not name.startswith("best_") and name.removeprefix("raw_") in (name, indicator)
    }
    # Fractions share an axis. A score with a scale of its own is drawn only if it is the main one.
    fractions = {n: ps for n, ps in scores.items() if all(-1 <= y <= 1 for _, y in ps)}
    if indicator not in fractions:
        fractions = {n: ps for n, ps in scores.items() if n.removeprefix("raw_") == indicator}
    rules = {"these weights": step}
    charts = (
        chart("Training loss", "step", losses, rules, log=True),
        chart("Validation scores", "step", fractions, rules),
        chart("Learning rate", "step", {"lr": train.get("lr", [])}, rules),
    )
    return list(filter(None, charts))


def _thinned(points: Points) -> Points:
    if len(points) <= _MAX_POINTS:
        return points
    return [tuple(part.mean(0).tolist()) for part in np.array_split(np.array(points), _MAX_POINTS)]


def _axis(values: Sequence[float], start: float, end: float, snug: bool = False) -> Axis:
    low, high = min(values), max(values)
    if math.isclose(low, high):
        low, high = (min(low, 0), max(high, 0)) if low else (0, 1)
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * n for n in (1, 2, 5, 10) if (high - low) / (unit * n) <= 6)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    ticks = [n * step for n in range(first, last + 1)]
    if snug:
        return Axis(ticks[0], high, start, end, [t for t in ticks if t <= high + step / 1e6])
    return Axis(ticks[0], ticks[-1], start, end, ticks)
