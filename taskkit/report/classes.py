"""The table of classes and the confusion matrix."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from taskkit.report.reviewing import mistakes
from taskkit.review import Pair, Table

_MAX_CLASSES = 30
_MAX_COUNT = 99_999  # past it, cells give shares of their row


@dataclass(frozen=True)
class Cell:
    pair: Pair
    count: int
    share: float
    text: str
    shade: float


@dataclass(frozen=True)
class Matrix:
    names: list[str | None]
    rows: list[list[Cell]]
    left_out: int
    in_percent: bool


def shown(name: str | None) -> str:
    return "(nothing)" if name is None else "(space)" if name == " " else name


def token(pair: Pair) -> str:
    """How the page's script knows a pair."""
    return json.dumps(list(map(shown, pair)), ensure_ascii=False)


def ordered(names: Iterable[str | None], order: Sequence[str]) -> list[str]:
    found = {name for name in names if name is not None}
    return [name for name in order if name in found] + sorted(found.difference(order))


def class_table(
    scores: Mapping[str, float], confusions: Mapping[Pair, int], order: Sequence[str], unit: str
) -> Table | None:
    """Scores named `kind/class` make columns, and so does what the confusions tell.

    The classes lowest in recall come first, or without confusions those lowest in the first score.
    """
    columns: dict[str, dict[str, float]] = {}
    true, said = _totals(confusions)
    if names := ordered([*true, *said], order):
        columns[unit] = {name: true[name] for name in names}
        columns["mistaken"] = {n: true[n] - confusions.get((n, n), 0) for n in names}
        for kind, totals in ("recall", true), ("precision", said):
            columns[kind] = {n: confusions.get((n, n), 0) / totals[n] for n in names if totals[n]}
    for key, value in scores.items():
        kind, slash, name = key.partition("/")
        if slash:
            columns.setdefault(kind, {})[name] = value
    names = ordered([name for column in columns.values() for name in column], order)
    if len(names) < 2 and not any("/" in key for key in scores):
        return None
    ranking = ["recall", "precision"] if unit in columns else list(columns)
    names.sort(key=lambda name: _rank([columns[kind].get(name) for kind in ranking]))
    rows = [[shown(name), *(column.get(name) for column in columns.values())] for name in names]
    return Table("By class", ["class", *columns], rows, f"The lowest {ranking[0]} comes first.")


def _rank(scores: Sequence[float | None]) -> list[float]:
    """A class that lacks the first score is ranked by the next, and one that lacks all is last."""
    return [score for score in scores if score is not None and not math.isnan(score)] or [math.inf]


def matrix(confusions: Mapping[Pair, int], order: Sequence[str]) -> Matrix | None:
    """Of many classes, it holds those of the commonest mistakes."""
    true, said = _totals(confusions)
    every = ordered([*true, *said], order)
    if not every:
        return None
    involved = [name for pair, _ in mistakes(confusions) for name in pair if name is not None]
    chosen = ordered(list(dict.fromkeys(involved + every))[:_MAX_CLASSES], order)
    names: list[str | None] = [*chosen, *[None] * bool(true[None] or said[None])]
    in_percent = max(confusions.values()) > _MAX_COUNT
    most = max((count for _, count in mistakes(confusions)), default=1)

    def cell(pair: Pair) -> Cell:
        count = confusions.get(pair, 0)
        share = count / max(true[pair[0]], 1)
        text = (f"{100 * share:.0f}" if share >= 0.005 else "·") if in_percent else str(count)
        shade = share if pair[0] == pair[1] else math.sqrt(share if in_percent else count / most)
        return Cell(pair, count, share, text if count else "", round(shade, 2))

    rows = [[cell((row, column)) for column in names] for row in names]
    return Matrix(names, rows, len(every) - len(chosen), in_percent)


def _totals(confusions: Mapping[Pair, int]) -> tuple[Counter[str | None], Counter[str | None]]:
    true: Counter[str | None] = Counter()
    said: Counter[str | None] = Counter()
    for (row, column), count in confusions.items():
        if count:
            true[row] += count
            said[column] += count
    return true, said
