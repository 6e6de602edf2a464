"""Scaling a page for evaluation and prediction."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from taskkit import Context, Sample, Shared, UserError
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import Geometric

STRIDE = 32
_PAGE, _LONG = 1.4, 2.0
"""The proportions of a sheet of paper, and those beyond which a page counts as several."""
_MOST_ENLARGED, _LONGEST = 2.0, 16_000
"""A long page is enlarged by at most the first, and not beyond the second in pixels."""


@dataclass
class DetResizeForTest(Geometric):
    """Scales `image` and adds `shape`: the source's height and width, and the two factors.

    `polys` stay in source pixels, where predictions are scored. With no arguments the short side
    becomes at least 736. `max_side_limit` keeps a thin strip from growing without bound.

    `taskkit ocr` sets `page_zoom` in a sample's `meta`. A long page is then scaled as one sheet of
    it would be, and no sheet's long side exceeds `page_side_limit`. A zoom above 1 undoes that
    much of the shrinking.
    """

    image_shape: tuple[PositiveInt, PositiveInt] | None = None
    keep_ratio: bool = False
    limit_side_len: PositiveInt | None = None
    limit_type: Literal["min", "max", "resize_long"] = "min"
    resize_long: PositiveInt | None = None
    max_side_limit: PositiveInt = 4000
    page_side_limit: PositiveInt = 4000
    fixed_shape: Shared[bool] = False
    adds_shape = True

    def __post_init__(self) -> None:
        if sum(map(bool, (self.image_shape, self.limit_side_len, self.resize_long))) > 1:
            raise UserError(
                "image_shape, limit_side_len and resize_long each set the size; "
                "keep one and set the others to null."
            )

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        (height, width), zoom = affine.size, sample.get("meta", {}).get("page_zoom")
        if self.image_shape and not self.keep_ratio:
            return affine.resize(self.image_shape, "linear")
        if zoom and not self.fixed_shape:
            factor = self._page_factor(height, width, zoom)
        elif (factor := self._factor(height, width)) * max(height, width) > self.max_side_limit:
            factor = self.max_side_limit / max(height, width)
            ctx.note(
                f"an image is scaled to max_side_limit ({self.max_side_limit}) on its long side"
            )
        # Linear at any factor, as PaddleOCR's published detectors are scored.
        return affine.resize((_to_stride(height * factor), _to_stride(width * factor)), "linear")

    def _factor(self, height: float, width: float) -> float:
        longest, limit = max(height, width), self.resize_long or self.limit_side_len or 736
        if self.image_shape:
            return self.image_shape[0] / height
        if self.resize_long or self.limit_type == "resize_long":
            return limit / longest
        if self.limit_type == "min":
            return max(1, limit / min(height, width))
        return min(1, limit / longest)

    def _page_factor(self, height: int, width: int, zoom: float) -> float:
        short, long = sorted([height, width])
        sheet = long if long <= _LONG * short else _PAGE * short
        factor = self._factor(min(height, sheet), min(width, sheet))
        factor = min(factor, min(self.max_side_limit, self.page_side_limit) / sheet)
        if sheet < long:  # it may be a strip of one line
            factor = min(factor, _MOST_ENLARGED, max(1, _LONGEST / long))
        return max(factor, min(1, factor * zoom))


def _to_stride(side: float) -> int:
    return max(1, round(int(side) / STRIDE)) * STRIDE
