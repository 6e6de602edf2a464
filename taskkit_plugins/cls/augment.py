"""Augmentation that keeps an image's class. It works on uint8 arrays, before normalising."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from pydantic import Field, PositiveInt

from taskkit import Context, Sample
from taskkit_plugins.vision.transforms import Augmentation, Share

_GREY = (128, 128, 128)


def _moved(image: Image.Image, shear: tuple[float, float], by: tuple[float, float]) -> Image.Image:
    """Shear about the centre, and shift by shares of the width and height."""
    left = by[0] * image.width - shear[0] * image.height / 2
    top = by[1] * image.height - shear[1] * image.width / 2
    matrix = 1, shear[0], left, shear[1], 1, top
    return image.transform(
        image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=_GREY
    )


# Each takes a strength from -1 to 1.
OPERATIONS: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "identity": lambda image, s: image,
    "autocontrast": lambda image, s: ImageOps.autocontrast(image),
    "equalize": lambda image, s: ImageOps.equalize(image),
    "posterize": lambda image, s: ImageOps.posterize(image, 8 - round(4 * abs(s))),
    "solarize": lambda image, s: ImageOps.solarize(image, round(256 * (1 - abs(s)))),
    "colour": lambda image, s: ImageEnhance.Color(image).enhance(1 + 0.9 * s),
    "contrast": lambda image, s: ImageEnhance.Contrast(image).enhance(1 + 0.9 * s),
    "brightness": lambda image, s: ImageEnhance.Brightness(image).enhance(1 + 0.9 * s),
    "sharpness": lambda image, s: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * s),
    "rotate": lambda image, s: image.rotate(30 * s, Image.Resampling.BILINEAR, fillcolor=_GREY),
    "shear_x": lambda image, s: _moved(image, (0.3 * s, 0), (0, 0)),
    "shear_y": lambda image, s: _moved(image, (0, 0.3 * s), (0, 0)),
    "shift_x": lambda image, s: _moved(image, (0, 0), (0.45 * s, 0)),
    "shift_y": lambda image, s: _moved(image, (0, 0), (0, 0.45 * s)),
}


class RandAugment(Augmentation):
    """RandAugment (Cubuk et al., 2020): with chance `prob`, `num_layers` random operations."""

    def __init__(
        self,
        prob: Share = 0.5,
        num_layers: PositiveInt = 2,
        magnitude: Annotated[float, Field(ge=0, le=10)] = 5,
    ) -> None:
        self.prob, self.num_layers, self.magnitude = prob, num_layers, magnitude

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        image = Image.fromarray(sample["image"])
        for name in ctx.rng.choice(list(OPERATIONS), self.num_layers):
            image = OPERATIONS[name](image, float(ctx.rng.choice([-1, 1])) * self.magnitude / 10)
        return {**sample, "image": np.asarray(image)}
