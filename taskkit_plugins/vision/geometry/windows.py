"""Run a network on a large image in windows, and blend its maps."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from taskkit import Arrays, Batch

GRID = 32  # windows start on the coarsest map's cells, as in one pass


def in_windows(
    network: Callable[[Batch], Arrays], batch: Batch, maps: Sequence[str], side: int, overlap: float
) -> Arrays:
    """Give the outputs named `maps` for the whole of `image`, trusting each window least at its
    edges. Windows of `side` pixels overlap by the share `overlap`."""
    image = batch["image"]
    size = np.array(image.shape[2:])
    extent = np.minimum(size, side)
    step = int(side * (1 - overlap)) // GRID * GRID
    starts = ([*range(0, last, step), last] for last in size - extent)
    totals: Arrays = {}
    weights: Arrays = {}
    for top, left in product(*starts):
        part = np.ascontiguousarray(image[..., top : top + extent[0], left : left + extent[1]])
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
