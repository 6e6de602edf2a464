"""Bringing images to one size. They are stretched, so that nothing at an edge is cut off."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, PositiveInt

from taskkit import Context, Sample, Shared
from taskkit_plugins.vision.transforms import PositiveShare

Size = PositiveInt | tuple[PositiveInt, PositiveInt]


class ResizeImage:
    """Scales the central `crop` of each side to `image_size`: a side, or [height, width]."""

    def __init__(self, image_size: Shared[Size], crop: PositiveShare = 1.0) -> None:
        self.size, self.crop = image_size, crop

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return _window(sample, np.full(2, self.crop), np.full(2, 0.5), self.size)


class RandomResizedCrop:
    """Scales a random window to `image_size`; outside training, the whole image.

    The window has at least `min_area` of the image, and its proportions differ from the image's
    by a factor of up to `stretch`.
    """

    def __init__(
        self,
        image_size: Shared[Size],
        min_area: PositiveShare = 0.5,
        stretch: Annotated[float, Field(ge=1)] = 1.33,
    ) -> None:
        self.size, self.min_area, self.stretch = image_size, min_area, stretch

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if ctx.mode != "train":
            return _window(sample, np.ones(2), np.zeros(2), self.size)
        area = ctx.rng.uniform(self.min_area, 1)
        ratio = min(self.stretch, 1 / area) ** ctx.rng.uniform(-1, 1)
        return _window(sample, np.sqrt([area * ratio, area / ratio]), ctx.rng.random(2), self.size)


def _window(sample: Sample, shares: np.ndarray, position: np.ndarray, size: Size) -> Sample:
    image = sample["image"]
    sides = np.array(image.shape[:2])
    height, width = kept = np.rint(sides * shares).clip(1, sides).astype(int)
    top, left = np.rint((sides - kept) * position).astype(int)
    rows, columns = (size, size) if isinstance(size, int) else size
    method = cv2.INTER_AREA if height > rows or width > columns else cv2.INTER_LINEAR
    window = image[top : top + height, left : left + width]
    return {**sample, "image": cv2.resize(window, (columns, rows), interpolation=method)}
