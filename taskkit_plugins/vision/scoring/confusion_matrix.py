"""Confusion matrices: a row per true class, a column per predicted one. They add up with `+`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from taskkit import listing

_MAX_MATRIX, _MAX_ROWS, _MAX_PAIRS = 20, 40, 10


@dataclass(frozen=True)
class Confusion:
    """Holds only the `cells` that are not 0, so it stays small with any number of classes."""

    classes: int
    cells: Mapping[tuple[int, int], int] = field(default_factory=dict)

    def __add__(self, other: "Confusion") -> "Confusion":
        sums = {cell: self.cells.get(cell, 0) + count for cell, count in other.cells.items()}
        return Confusion(self.classes, {**self.cells, **sums})

    def __bool__(self) -> bool:
        return bool(self.cells)

    def totals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Count for each class those that are right, those that are true, and those predicted."""
        true, said = np.array(list(self.cells), int).reshape(-1, 2).T
        counts = np.array(list(self.cells.values()), float)
        sums = (true, counts * (true == said)), (true, counts), (said, counts)
        right, rows, columns = (
            np.bincount(at, weights, self.classes).astype(np.int64) for at, weights in sums
        )
        return right, rows, columns

    def to_array(self) -> np.ndarray:
        matrix = np.zeros((self.classes,) * 2, np.int64)
        for cell, count in self.cells.items():
            matrix[cell] = count
        return matrix


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> Confusion:
    """Counts for two arrays of class indices, of any one shape. Leave out ignored ones first."""
    codes = np.asarray(truth, np.int64).ravel() * classes + np.asarray(predicted).ravel()
    if classes**2 <= len(codes):  # as for pixels, which would be slow to sort
        codes = np.flatnonzero(counts := np.bincount(codes))
        counts = counts[codes]
    else:
        codes, counts = np.unique(codes, return_counts=True)
    cells = (divmod(code, classes) for code in codes.tolist())
    return Confusion(classes, dict(zip(cells, counts.tolist(), strict=True)))


def class_scores(matrix: Confusion) -> dict[str, np.ndarray]:
    """`precision`, `recall`, `f1` and `iou` for each class; NaN where one is 0 / 0."""
    right, true, predicted = matrix.totals()
    with np.errstate(invalid="ignore"):
        return {
            "precision": right / predicted,
            "recall": right / true,
            "f1": 2 * right / (true + predicted),
            "iou": right / (true + predicted - right),
        }


def named_scores(matrix: Confusion, names: Sequence[str], kinds: Sequence[str]) -> dict[str, float]:
    """These kinds of `class_scores`, under keys such as `recall/hat`."""
    scores = class_scores(matrix)
    return {
        f"{kind}/{name}": float(value)
        for kind in kinds
        for name, value in zip(names, scores[kind], strict=True)
    }


def confusion_lines(
    matrix: Confusion, names: Sequence[str], kinds: Sequence[str], percent: bool = False
) -> list[str]:
    """Lines for a metric's `report`: each class's scores, beside its row of the matrix.

    `percent` shows cells as shares of their row, which suits pixels. With many classes, the
    commonest mistakes replace the matrix, and only the classes lowest in `kinds[0]` are listed.
    """
    scores, (right, totals, _) = class_scores(matrix), matrix.totals()
    columns = {kind: [_fraction(value) for value in scores[kind]] for kind in kinds}
    columns["count"] = [str(total) for total in totals]
    gaps = class_gaps(names, totals.tolist(), right.tolist())
    if len(names) > _MAX_MATRIX:
        rows = sorted(np.argsort(scores[kinds[0]], kind="stable")[:_MAX_ROWS].tolist())
        title = f"The {len(rows)} of {len(names)} classes with the lowest {kinds[0]}:"
        return [title, *_table(names, columns, rows), *_mistakes(matrix, names), *gaps]
    cells = matrix.to_array()
    cells = np.rint(100 * cells / np.maximum(totals, 1)[:, None]) if percent else cells
    for index, column in enumerate(cells.T):
        columns[f"#{index}"] = [str(int(cell)) if cell else "." for cell in column]
    title = f"Rows are true classes; column #n is {'the % ' * percent}predicted as class n:"
    return [title, *_table(names, columns, range(len(names))), *gaps]


def class_gaps(names: Sequence[str], present: Sequence[float], found: Sequence[float]) -> list[str]:
    """Name the classes that a good overall score can hide: those never scored or never found."""
    rows = list(zip(names, present, found, strict=True))
    gaps = {
        "Not scored, as this data has none to find": [name for name, has, _ in rows if not has],
        "Never found": [name for name, has, right in rows if has and not right],
    }
    return [f"{title}: {listing(some)}" for title, some in gaps.items() if some]


def _fraction(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.3f}"


def _table(
    names: Sequence[str], columns: Mapping[str, list[str]], rows: Sequence[int]
) -> list[str]:
    labels = ["", *(f"{row:>3} {names[row]}" for row in rows)]
    lines = [label.ljust(max(map(len, labels))) for label in labels]
    for heading, column in columns.items():
        cells = [heading, *(column[row] for row in rows)]
        width = max(map(len, cells)) + 1
        lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
    return lines


def _mistakes(matrix: Confusion, names: Sequence[str]) -> list[str]:
    wrong = sorted((-count, *cell) for cell, count in matrix.cells.items() if cell[0] != cell[1])
    pairs = [f"{names[true]} as {names[said]} ({-n})" for n, true, said in wrong[:_MAX_PAIRS]]
    return [f"Most often mistaken: {', '.join(pairs)}"] if pairs else []
