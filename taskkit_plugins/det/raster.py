"""Drawing targets from the distance to each polygon's outline, inside its box only.

Pixel (row, column) stands for the point (column, row), and shapes reach half a pixel past their
outline, so that the contour of a drawn shape is the shape itself.
"""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def _span(values: np.ndarray, margin: float, length: int) -> tuple[int, int]:
    start = min(max(0, int(np.ceil(values.min() - margin))), length)
    return start, max(start, min(length, int(np.floor(values.max() + margin)) + 1))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _depths(polygon: np.ndarray, y: int, left: int, right: int) -> np.ndarray:
    """The distance to the outline along one row of pixels: positive inside, negative outside."""
    one, zero = np.float32(1), np.float32(0)
    squared = np.full(right - left, 1e18, np.float32)
    sign = np.full(right - left, -1, np.float32)
    for index in range(len(polygon)):
        x0, y0 = polygon[index - 1, 0], polygon[index - 1, 1]
        dx, dy = polygon[index, 0] - x0, polygon[index, 1] - y0
        scale = one / max(dx * dx + dy * dy, np.float32(1e-12))
        down = np.float32(y) - y0
        start = np.float32(left) - x0
        for x in range(right - left):
            across = start + np.float32(x)
            along = min(one, max(zero, (across * dx + down * dy) * scale))
            away_x, away_y = across - along * dx, down - along * dy
            squared[x] = min(squared[x], away_x * away_x + away_y * away_y)
        if (y0 > y) != (polygon[index, 1] > y):
            for x in range(min(right - left, int(np.ceil(down * dx / dy - start)))):
                sign[x] = -sign[x]
    for x in range(right - left):
        sign[x] *= np.sqrt(squared[x])
    return sign


@numba.njit(cache=True, nogil=True)
def fill(canvas: np.ndarray, polygons: np.ndarray, offsets: np.ndarray, values: np.ndarray) -> None:
    """Paint each polygon, shrunk by its offset, with its value. Later ones cover earlier ones."""
    for index in range(len(polygons)):
        polygon, depth = polygons[index], offsets[index] - 0.5
        left, right = _span(polygon[:, 0], -depth, canvas.shape[1])
        top, bottom = _span(polygon[:, 1], -depth, canvas.shape[0])
        for y in range(top, bottom):
            depths = _depths(polygon, y, left, right)
            for x in range(right - left):
                if depths[x] >= depth:
                    canvas[y, left + x] = values[index]


@numba.njit(cache=True, nogil=True)
def ridge(
    border: np.ndarray,
    mask: np.ndarray,
    polygons: np.ndarray,
    offsets: np.ndarray,
    low: float,
    high: float,
) -> None:
    """Raise `border` to `high` on each outline, falling to `low` at its offset; mark `mask`."""
    for index in range(len(polygons)):
        polygon, reach = polygons[index], offsets[index] + 0.5
        slope = (high - low) / max(offsets[index], 1e-6)
        left, right = _span(polygon[:, 0], reach, border.shape[1])
        top, bottom = _span(polygon[:, 1], reach, border.shape[0])
        for y in range(top, bottom):
            depths = _depths(polygon, y, left, right)
            for x in range(right - left):
                if depths[x] >= -reach:
                    mask[y, left + x] = 1
                    border[y, left + x] = max(border[y, left + x], high - slope * abs(depths[x]))
