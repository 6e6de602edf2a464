"""Augmentation that keeps an image's class. It works on uint8 arrays, before normalising."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from pydantic import Field, PositiveInt

from taskkit import Context, Sample
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import Share, happens

_GREY = 128
Move = Callable[[Affine, int, int, float], Affine]


def _moving(move: Move) -> Callable[[Image.Image, float], Image.Image]:
    """An operation from a function of the map so far, the height, the width and the strength."""

    def operation(image: Image.Image, strength: float) -> Image.Image:
        affine = move(Affine(image.size[::-1]), image.height, image.width, strength)
        return Image.fromarray(affine.image(np.asarray(image), _GREY))

    return operation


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
    "rotate": _moving(lambda a, h, w, s: a.rotate(30 * s)),
    "shear_x": _moving(lambda a, h, w, s: a.then(((1, -0.3 * s, 0.15 * s * h), (0, 1, 0)))),
    "shear_y": _moving(lambda a, h, w, s: a.then(((1, 0, 0), (-0.3 * s, 1, 0.15 * s * w)))),
    "shift_x": _moving(lambda a, h, w, s: a.crop(0.45 * s * w, 0, (h, w))),
    "shift_y": _moving(lambda a, h, w, s: a.crop(0, 0.45 * s * h, (h, w))),
}


@dataclass
class RandAugment:
    """RandAugment (Cubuk et al., 2020): with chance `prob`, `num_layers` random operations."""

    prob: Share = 0.5
    num_layers: PositiveInt = 2
    magnitude: Annotated[float, Field(ge=0, le=10)] = 5
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if not happens(self, sample, ctx):
            return sample
        image = Image.fromarray(sample["image"])
        for name in ctx.rng.choice(list(OPERATIONS), self.num_layers):
            image = OPERATIONS[name](image, float(ctx.rng.choice([-1, 1])) * self.magnitude / 10)
        return {**sample, "image": np.asarray(image)}
