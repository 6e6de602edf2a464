"""Scaling a page for evaluation and prediction."""

from typing import Literal

import cv2
import numpy as np
from pydantic import PositiveInt

from taskkit import Context, Sample, UserError

STRIDE = 32


class DetResizeForTest:
    """Scales `image` and adds `shape`: the source's height and width, and the two factors.

    `polys` stay in source pixels, where predictions are scored. With no arguments the short side
    becomes at least 736. `max_side_limit` keeps a thin strip from growing without bound.
    """

    def __init__(
        self,
        image_shape: tuple[PositiveInt, PositiveInt] | None = None,
        keep_ratio: bool = False,
        limit_side_len: PositiveInt | None = None,
        limit_type: Literal["min", "max", "resize_long"] = "min",
        resize_long: PositiveInt | None = None,
        max_side_limit: PositiveInt = 4000,
    ) -> None:
        if sum(value is not None for value in (image_shape, limit_side_len, resize_long)) > 1:
            raise UserError(
                "image_shape, limit_side_len and resize_long each set the size; "
                "keep one and set the others to null."
            )
        self.image_shape = image_shape
        self.keep_ratio = keep_ratio
        self.limit = resize_long or limit_side_len or 736
        self.limit_type = "resize_long" if resize_long else limit_type
        self.max_side_limit = max_side_limit

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        height, width = image.shape[:2]
        new_height, new_width = self._size(height, width, ctx)
        if (new_height, new_width) != (height, width):
            image = cv2.resize(image, (new_width, new_height))
        shape = np.array([height, width, new_height / height, new_width / width])
        return {**sample, "image": image, "shape": shape}

    def _size(self, height: int, width: int, ctx: Context) -> tuple[int, int]:
        if self.image_shape and not self.keep_ratio:
            return self.image_shape
        longest = max(height, width)
        if self.image_shape:
            factor = self.image_shape[0] / height
        elif self.limit_type == "min":
            factor = max(1, self.limit / min(height, width))
        elif self.limit_type == "max":
            factor = min(1, self.limit / longest)
        else:
            factor = self.limit / longest
        if longest * factor > self.max_side_limit:
            factor = self.max_side_limit / longest
            ctx.note(
                f"an image is scaled to max_side_limit ({self.max_side_limit}) on its long side"
            )
        return _to_stride(height * factor), _to_stride(width * factor)


def _to_stride(side: float) -> int:
    return max(1, round(int(side) / STRIDE)) * STRIDE
