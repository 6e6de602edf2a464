"""Resizing for tasks that label a whole image."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from taskkit import Context, Sample, Shared
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms.base import Geometric, PositiveShare

Size = PositiveInt | tuple[PositiveInt, PositiveInt]


@dataclass
class ResizeImage(Geometric):
    """Scales the central `crop` of each side to `image_size`: a side, or [height, width].

    Images are stretched, so that nothing at an edge is cut off. With `keep_ratio`, the longer side
    is cut instead.
    """

    image_size: Shared[Size]
    crop: PositiveShare = 1.0
    keep_ratio: bool = False

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        down = across = self.crop
        if self.keep_ratio:
            room = np.divide(affine.size, self.image_size)
            down, across = self.crop * room.min() / room
        return _window(affine, self.image_size, (down, across))


@dataclass
class RandomResizedCrop(Geometric):
    """Scales a random window to `image_size`; outside training, the whole image.

    The window has at least `min_area` of the image, and its proportions differ from the image's
    by a factor of up to `stretch`.
    """

    image_size: Shared[Size]
    min_area: PositiveShare = 0.5
    stretch: Annotated[float, Field(ge=1)] = 1.33

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        if ctx.mode != "train":
            return _window(affine, self.image_size, (1, 1))
        area = ctx.rng.uniform(self.min_area, 1)
        ratio = min(self.stretch, 1 / area) ** ctx.rng.uniform(-1, 1)
        shares = (area * ratio) ** 0.5, (area / ratio) ** 0.5
        return _window(affine, self.image_size, shares, *ctx.rng.random(2).tolist())


def _window(
    affine: Affine, size: Size, shares: tuple[float, float], y: float = 0.5, x: float = 0.5
) -> Affine:
    (height, width), (rows, columns) = affine.size, (size, size) if isinstance(size, int) else size
    high, wide = max(1, round(height * shares[0])), max(1, round(width * shares[1]))
    affine = affine.crop(round((width - wide) * x), round((height - high) * y), (high, wide))
    return affine.resize((rows, columns), "area" if high > rows or wide > columns else "linear")
