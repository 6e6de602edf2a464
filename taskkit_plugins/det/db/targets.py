"""DB's training targets, drawn from the distance to each polygon's outline, inside its box only.

Pixel (row, column) stands for the point (column, row), and shapes include their outline, so that
the contour of a drawn shape is the shape itself, as `DBPostProcess` expects.
"""

from typing import Annotated

import numba
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from taskkit import Context, Sample, UserError
from taskkit_plugins.det.labels import too_small
from taskkit_plugins.vision.regions import signed_areas

_Ratio = Annotated[float, Field(gt=0, lt=1)]
_GROWTH = 0.2  # of shrink_ratio, over total_epoch


class _Target:
    skip_in_prediction = True

    def __init__(self, shrink_ratio: float, total_epoch: int | None) -> None:
        if total_epoch and shrink_ratio + _GROWTH >= 1:
            raise UserError(f"with total_epoch, shrink_ratio must be under {1 - _GROWTH:g}.")
        self.shrink_ratio = shrink_ratio
        self.total_epoch = total_epoch

    def offsets(self, polygons: np.ndarray, ctx: Context) -> np.ndarray:
        """How far each polygon shrinks: area x (1 - ratio^2) / perimeter."""
        ratio = self.shrink_ratio
        if self.total_epoch:
            ratio += _GROWTH * min(1, ctx.epoch / self.total_epoch)
        perimeters = np.linalg.norm(polygons - np.roll(polygons, 1, axis=1), axis=2).sum(axis=1)
        return np.abs(signed_areas(polygons)) * (1 - ratio**2) / np.maximum(perimeters, 1e-6)


class MakeShrinkMap(_Target):
    """Adds `shrink_map`, 1 on shrunk text, and `shrink_mask`, 0 on don't-care and tiny text."""

    def __init__(
        self,
        shrink_ratio: _Ratio = 0.4,
        min_text_size: NonNegativeFloat = 8,
        total_epoch: PositiveInt | None = None,
    ) -> None:
        super().__init__(shrink_ratio, total_epoch)
        self.min_text_size = min_text_size

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        polygons = np.ascontiguousarray(sample["polys"], np.float32)
        ignored = sample["ignore_tags"] | too_small(polygons, self.min_text_size)
        text = np.zeros(sample["image"].shape[:2], np.float32)
        mask = np.ones_like(text)
        _fill(text, polygons[~ignored], self.offsets(polygons[~ignored], ctx), 1.0)
        _fill(mask, polygons[ignored], np.zeros(ignored.sum()), 0.0)
        return {**sample, "shrink_map": text, "shrink_mask": mask, "ignore_tags": ignored}


class MakeBorderMap(_Target):
    """Adds `threshold_map`, which peaks on outlines, and `threshold_mask`, 1 on and around text."""

    def __init__(
        self,
        shrink_ratio: _Ratio = 0.4,
        thresh_min: _Ratio = 0.3,
        thresh_max: _Ratio = 0.7,
        total_epoch: PositiveInt | None = None,
    ) -> None:
        super().__init__(shrink_ratio, total_epoch)
        if thresh_min > thresh_max:
            raise UserError("thresh_min must not be above thresh_max.")
        self.thresh_min = thresh_min
        self.thresh_max = thresh_max

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        polygons = np.asarray(sample["polys"], np.float32)[~sample["ignore_tags"]]
        border = np.full(sample["image"].shape[:2], self.thresh_min, np.float32)
        mask = np.zeros(border.shape, np.float32)
        offsets = self.offsets(polygons, ctx)
        _ridge(border, mask, polygons, offsets, self.thresh_min, self.thresh_max)
        return {**sample, "threshold_map": border, "threshold_mask": mask}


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
def _fill(canvas: np.ndarray, polygons: np.ndarray, offsets: np.ndarray, value: float) -> None:
    for index in range(len(polygons)):
        polygon, depth = polygons[index], offsets[index] - 0.5
        left, right = _span(polygon[:, 0], -depth, canvas.shape[1])
        top, bottom = _span(polygon[:, 1], -depth, canvas.shape[0])
        for y in range(top, bottom):
            depths = _depths(polygon, y, left, right)
            for x in range(right - left):
                if depths[x] >= depth:
                    canvas[y, left + x] = value


@numba.njit(cache=True, nogil=True)
def _ridge(
    border: np.ndarray,
    mask: np.ndarray,
    polygons: np.ndarray,
    offsets: np.ndarray,
    low: float,
    high: float,
) -> None:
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
