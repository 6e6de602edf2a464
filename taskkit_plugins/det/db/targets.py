"""DB's training targets."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt

from taskkit import Context, Sample, UserError
from taskkit_plugins.det.labels import too_small
from taskkit_plugins.det.raster import fill, ridge
from taskkit_plugins.vision.geometry import signed_areas

_Ratio = Annotated[float, Field(gt=0, lt=1)]
_GROWTH = 0.2  # of shrink_ratio, over total_epoch


class _Target:
    shrink_ratio: float
    total_epoch: int | None
    skip_in_prediction = True

    def __post_init__(self) -> None:
        if self.total_epoch and self.shrink_ratio + _GROWTH >= 1:
            raise UserError(f"with total_epoch, shrink_ratio must be under {1 - _GROWTH:g}.")

    def offsets(self, polygons: np.ndarray, ctx: Context) -> np.ndarray:
        """How far each polygon shrinks: area x (1 - ratio^2) / perimeter."""
        ratio = self.shrink_ratio
        if self.total_epoch:
            ratio += _GROWTH * min(1, ctx.epoch / self.total_epoch)
        perimeters = np.linalg.norm(polygons - np.roll(polygons, 1, axis=1), axis=2).sum(axis=1)
        return np.abs(signed_areas(polygons)) * (1 - ratio**2) / np.maximum(perimeters, 1e-6)


@dataclass
class MakeShrinkMap(_Target):
    """Adds `shrink_map`, 1 on shrunk text, and `shrink_mask`, 0 on don't-care and tiny text."""

    shrink_ratio: _Ratio = 0.4
    min_text_size: NonNegativeFloat = 8
    total_epoch: PositiveInt | None = None

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        polygons = np.ascontiguousarray(sample["polys"], np.float32)
        ignored = sample["ignore_tags"] | too_small(polygons, self.min_text_size)
        text = np.zeros(sample["image"].shape[:2], np.float32)
        mask = np.ones_like(text)
        cared, zeros = polygons[~ignored], np.zeros(ignored.sum())
        fill(text, cared, self.offsets(cared, ctx), np.ones(len(cared)))
        fill(mask, polygons[ignored], zeros, zeros)
        return {**sample, "shrink_map": text, "shrink_mask": mask, "ignore_tags": ignored}


@dataclass
class MakeBorderMap(_Target):
    """Adds `threshold_map`, which peaks on outlines, and `threshold_mask`, 1 on and around text."""

    shrink_ratio: _Ratio = 0.4
    thresh_min: _Ratio = 0.3
    thresh_max: _Ratio = 0.7
    total_epoch: PositiveInt | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.thresh_min > self.thresh_max:
            raise UserError("thresh_min must not be above thresh_max.")

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        polygons = np.asarray(sample["polys"], np.float32)[~sample["ignore_tags"]]
        border = np.full(sample["image"].shape[:2], self.thresh_min, np.float32)
        mask = np.zeros(border.shape, np.float32)
        offsets = self.offsets(polygons, ctx)
        ridge(border, mask, polygons, offsets, self.thresh_min, self.thresh_max)
        return {**sample, "threshold_map": border, "threshold_mask": mask}
