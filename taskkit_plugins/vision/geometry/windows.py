"""Cut a large image into overlapping windows, and blend a network's maps of them."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from taskkit import Arrays, Batch

GRID = 32  # windows start on the coarsest map's cells, as in one pass


class Window(NamedTuple):
    """Both are left, top, right and bottom."""

    box: tuple[int, int, int, int]
    core: tuple[int, int, int, int]
    """The part up to the middle of each overlap. The cores cover the image once."""


def windows(size: Sequence[int], side: int, overlap: float) -> list[Window]:
    """Cover a height and width, row by row, with squares that overlap by at least that share."""
    step = max(GRID, int(side * (1 - overlap)) // GRID * GRID)

    def along(length: int) -> list[tuple[int, ...]]:
        extent = min(length, side)
        starts = [*range(0, length - extent, step), length - extent]
        seams = [0, *((one + extent + other) // 2 for one, other in pairwise(starts)), length]
        return [(at, at + extent, *two) for at, two in zip(starts, pairwise(seams), strict=True)]

    return [
        Window((x[0], y[0], x[1], y[1]), (x[2], y[2], x[3], y[3]))
        for y, x in product(along(int(size[0])), along(int(size[1])))
    ]


def in_windows(
    network: Callable[[Batch], Arrays], batch: Batch, maps: Sequence[str], side: int, overlap: float
) -> Arrays:
    """Give the outputs named `maps` for the whole of `image`, trusting each window least at its
    edges. Windows of `side` pixels overlap by the share `overlap`."""
    image = batch["image"]
    size = np.array(image.shape[2:])
    extent = np.minimum(size, side)
    totals: Arrays = {}
    weights: Arrays = {}
    for (left, top, right, bottom), _ in windows(image.shape[2:], side, overlap):
        part = np.ascontiguousarray(image[..., top:bottom, left:right])
        outputs = network(batch | {"image": part})
        for name in outputs.keys() & set(maps):
            cells = np.array(outputs[name].shape[2:])
            if name not in totals:
                weights[name] = np.zeros(-(-size * cells // extent), np.float32)
                shape = *outputs[name].shape[:2], *weights[name].shape
                totals[name] = np.zeros(shape, np.float32)
            y, x = -(-np.array([top, left]) * cells // extent)
            place = ..., slice(y, y + cells[0]), slice(x, x + cells[1])
            taper = np.outer(*(np.bartlett(n + 2)[1:-1] for n in cells)).astype(np.float32)
            totals[name][place] += outputs[name] * taper
            weights[name][place] += taper
    return {name: np.divide(total, weights[name], out=total) for name, total in totals.items()}
