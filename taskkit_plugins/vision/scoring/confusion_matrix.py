"""Confusion matrices: a row per true class, a column per predicted one. They add up with `+`."""

from collections.abc import Mapping, Sequence

import numpy as np

from taskkit import listing

_MAX_MATRIX, _MAX_ROWS, _MAX_PAIRS = 20, 40, 10


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts for two arrays of class indices, of any one shape. Leave out ignored ones first."""
    cells = np.asarray(truth, np.int64).ravel() * classes + np.asarray(predicted).ravel()
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def class_scores(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """`precision`, `recall`, `f1` and `iou` for each class; NaN where one is 0 / 0."""
    right, true, predicted = np.diag(matrix), matrix.sum(1), matrix.sum(0)
    with np.errstate(invalid="ignore"):
        return {
            "precision": right / predicted,
            "recall": right / true,
            "f1": 2 * right / (true + predicted),
            "iou": right / (true + predicted - right),
        }


def named_scores(
    matrix: np.ndarray, names: Sequence[str], kinds: Sequence[str]
) -> dict[str, float]:
    """These kinds of `class_scores`, under keys such as `recall/hat`."""
    scores = class_scores(matrix)
    return {
        f"{kind}/{name}": float(value)
        for kind in kinds
        for name, value in zip(names, scores[kind], strict=True)
    }


def confusion_lines(
    matrix: np.ndarray, names: Sequence[str], kinds: Sequence[str], percent: bool = False
) -> list[str]:
    """Lines for a metric's `report`: each class's scores, beside its row of the matrix.

    `percent` shows cells as shares of their row, which suits pixels. With many classes, the
    commonest mistakes replace the matrix, and only the classes lowest in `kinds[0]` are listed.
    """
    scores, totals = class_scores(matrix), matrix.sum(1)
    columns = {kind: [_fraction(value) for value in scores[kind]] for kind in kinds}
    columns["count"] = [str(total) for total in totals]
    gaps = class_gaps(names, totals.tolist(), np.diag(matrix).tolist())
    if len(names) > _MAX_MATRIX:
        rows = sorted(np.argsort(scores[kinds[0]], kind="stable")[:_MAX_ROWS].tolist())
        title = f"The {len(rows)} of {len(names)} classes with the lowest {kinds[0]}:"
        return [title, *_table(names, columns, rows), *_mistakes(matrix, names), *gaps]
    cells = np.rint(100 * matrix / np.maximum(totals, 1)[:, None]) if percent else matrix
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


def _mistakes(matrix: np.ndarray, names: Sequence[str]) -> list[str]:
    cells = [(true, said) for true, said in np.argwhere(matrix).tolist() if true != said]
    worst = sorted(cells, key=lambda cell: -matrix[cell])[:_MAX_PAIRS]
    pairs = [f"{names[true]} as {names[said]} ({matrix[true, said]})" for true, said in worst]
    return [f"Most often mistaken: {', '.join(pairs)}"] if pairs else []
