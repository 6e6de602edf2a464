"""Bringing images of words and lines to the height that a network reads."""

import math
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from taskkit import BadSample, Context, Sample, Shared, UserError
from taskkit_plugins.vision.geometry import resize

MAX_WIDTH = 1 << 16


class RecResizeImg:
    """Scales to the height of `image_shape` and to [-1, 1], and pads to its width with 0.

    Wider images are squeezed to fit. Evaluation and prediction do that only up to `max_squeeze`
    times; past it, they keep the image's proportions and pad to one of a few widths, so that
    long lines still share batches. A null width follows the data's `aspect_ratio`.
    """

    def __init__(
        self,
        image_shape: tuple[Literal[1, 3], PositiveInt, PositiveInt | None],
        padding: bool = True,
        max_squeeze: Annotated[float, Field(ge=1)] | None = 3.0,
        aspect_ratio: Shared[PositiveFloat | None] = None,
    ) -> None:
        channels, height, width = image_shape
        if width is None:
            if aspect_ratio is None:
                raise UserError("image_shape needs a width, or else Global.fit_width: true.")
            width = 16 * math.ceil(height * aspect_ratio / 16)
        self.image_shape = channels, height, width
        self.padding, self.max_squeeze = padding, max_squeeze

    def too_wide(self, size: tuple[int, int]) -> bool:
        """Whether an image of this (height, width) is past `max_squeeze`."""
        _, height, width = self.image_shape
        return (
            self.max_squeeze is not None and height * size[1] / size[0] > self.max_squeeze * width
        )

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        channels, height, width = self.image_shape
        natural = math.ceil(height * (image.shape[1] / image.shape[0]))
        if ctx.mode != "train" and self.too_wide(image.shape[:2]):
            if natural > MAX_WIDTH:
                raise BadSample(f"the image is over {MAX_WIDTH // height} times as wide as high")
            step = max(32, 1 << (natural.bit_length() - 3))
            width = step * math.ceil(natural / step)
        filled = min(natural, width) if self.padding else width
        if channels == 1:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        resized = resize(image, (height, filled), "linear").reshape(height, filled, channels)
        planes = np.zeros((channels, height, width), np.float32)
        planes[..., :filled] = resized.transpose(2, 0, 1) * np.float32(2 / 255) - 1
        return {**sample, "image": planes, "valid_ratio": filled / width}
