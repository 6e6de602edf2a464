"""Scaling a page for evaluation and prediction."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from taskkit import Context, Sample, UserError
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import Geometric

STRIDE = 32


@dataclass
class DetResizeForTest(Geometric):
    """Scales `image` and adds `shape`: the source's height and width, and the two factors.

    `polys` stay in source pixels, where predictions are scored. With no arguments the short side
    becomes at least 736. `max_side_limit` keeps a thin strip from growing without bound.
    """

    image_shape: tuple[PositiveInt, PositiveInt] | None = None
    keep_ratio: bool = False
    limit_side_len: PositiveInt | None = None
    limit_type: Literal["min", "max", "resize_long"] = "min"
    resize_long: PositiveInt | None = None
    max_side_limit: PositiveInt = 4000
    adds_shape = True

    def __post_init__(self) -> None:
        if sum(map(bool, (self.image_shape, self.limit_side_len, self.resize_long))) > 1:
            raise UserError(
                "image_shape, limit_side_len and resize_long each set the size; "
                "keep one and set the others to null."
            )

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        # Linear at any factor, as PaddleOCR's published detectors are scored.
        return affine.resize(self._size(*affine.size, ctx), "linear")

    def _size(self, height: int, width: int, ctx: Context) -> tuple[int, int]:
        if self.image_shape and not self.keep_ratio:
            return self.image_shape
        longest, limit = max(height, width), self.resize_long or self.limit_side_len or 736
        if self.image_shape:
            factor = self.image_shape[0] / height
        elif self.resize_long or self.limit_type == "resize_long":
            factor = limit / longest
        elif self.limit_type == "min":
            factor = max(1, limit / min(height, width))
        else:
            factor = min(1, limit / longest)
        if longest * factor > self.max_side_limit:
            factor = self.max_side_limit / longest
            ctx.note(
                f"an image is scaled to max_side_limit ({self.max_side_limit}) on its long side"
            )
        return _to_stride(height * factor), _to_stride(width * factor)


def _to_stride(side: float) -> int:
    return max(1, round(int(side) / STRIDE)) * STRIDE
