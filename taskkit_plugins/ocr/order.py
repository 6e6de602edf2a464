"""Reading order: which boxes make a line, and which line comes first."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

_GUTTER = 1.5
"""The narrowest gap between columns, in text heights."""

Line = list[int]


def reading_order(quads: np.ndarray, texts: Sequence[str], columns: bool = False) -> list[Line]:
    """Lines of indices into `quads` [count, 4, 2], each clockwise from its text's top left.

    Lines run across the whole page, as forms and tables need, unless `columns` is set.
    """
    if not len(quads):
        return []
    level = _levelled(np.asarray(quads, np.float64))
    boxes = np.concatenate([level.min(axis=1), level.max(axis=1)], axis=1)
    height = float(np.median(boxes[:, 3] - boxes[:, 1]))
    lines = _lines(boxes, list(range(len(boxes))), height)
    if columns:
        step = -1 if _leaning("".join(texts)) < 0 else 1
        lines = [
            line
            for band in _bands(boxes, lines, height)
            for column in _columns(boxes, band, height)[::step]
            for line in _lines(boxes, column, height)
        ]
    return [_directed(line, texts) for line in lines]


def _levelled(quads: np.ndarray) -> np.ndarray:
    """Turned by the median direction of the text, in which long boxes weigh more."""
    points = quads[..., 0] + 1j * quads[..., 1]
    edges = points[:, 1] - points[:, 0]
    rough = np.exp(-1j * np.angle(edges.sum()))  # so that the angles do not wrap around
    edges = edges[np.argsort(np.angle(edges * rough))]
    lengths = np.abs(edges).cumsum()
    points = points * np.exp(-1j * np.angle(edges[np.searchsorted(lengths, lengths[-1] / 2)]))
    return np.stack([points.real, points.imag], axis=-1)


def _lines(boxes: np.ndarray, chosen: Line, height: float) -> list[Line]:
    """From the left, each box continues the line that ends most nearly level with it.

    Comparing neighbours follows a line that bends. The tolerance is the middle one of three
    heights, so that neither a tall box nor a full stop sets it.
    """
    middles, heights = (boxes[:, 1] + boxes[:, 3]) / 2, boxes[:, 3] - boxes[:, 1]
    lines: list[Line] = []
    for index in sorted(chosen, key=lambda at: tuple(boxes[at])):
        ends = [line[-1] for line in lines]
        apart = np.abs(middles[ends] - middles[index])
        near = apart < heights[ends].clip(*sorted([heights[index], height])) / 2
        if near.any():
            lines[np.where(near, apart, np.inf).argmin()].append(index)
        else:
            lines.append([index])
    return sorted(lines, key=lambda line: np.median(middles[line]))


def _columns(boxes: np.ndarray, chosen: Line, height: float) -> list[Line]:
    order = np.array(chosen)[np.argsort(boxes[chosen, 0])]
    gaps = boxes[order[1:], 0] - np.maximum.accumulate(boxes[order, 2])[:-1]
    return [part.tolist() for part in np.split(order, np.flatnonzero(gaps > _GUTTER * height) + 1)]


def _bands(boxes: np.ndarray, lines: list[Line], height: float) -> Iterator[Line]:
    """Runs of lines that share a gutter. A heading across the gutter stands alone."""
    band = lines[0]
    for line in lines[1:]:
        before = len(_columns(boxes, band, height))
        if len(_columns(boxes, band + line, height)) >= max(before, 2):
            band = band + line
        else:
            yield band
            band = line
    yield band


def _leaning(text: str) -> int:
    """How many more letters run left to right than right to left."""
    kinds = [unicodedata.bidirectional(char) for char in text]
    return kinds.count("L") - kinds.count("R") - kinds.count("AL")


def _directed(line: Line, texts: Sequence[str]) -> Line:
    """Arabic or Hebrew runs from the right. A phrase in the other direction keeps its own."""
    step = -1 if _leaning("".join(texts[at] for at in line)) < 0 else 1
    runs = groupby(line[::step], lambda at: _leaning(texts[at]) * step < 0)
    return [at for against, run in runs for at in list(run)[:: -1 if against else 1]]
