"""Random changes to photographs. They work on uint8 arrays, before normalising."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from taskkit import Context, Sample, UserError

Share = Annotated[float, Field(ge=0, le=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]
FILL = (114, 114, 114)
"""The grey of what an image does not cover."""


class Augmentation:
    """A transform that calls `apply` with the chance `prob`."""

    skip_in_prediction = True
    prob: float

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        name = type(self).__name__
        if ctx.mode == "eval":
            raise UserError(f"{name} augments, so it belongs in Train only.")
        if getattr(sample["image"], "dtype", None) != np.uint8:
            raise UserError(f"{name} belongs after DecodeImage and before normalising.")
        return self.apply(sample, ctx) if ctx.rng.random() < self.prob else sample

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        raise NotImplementedError


class RandomDistort(Augmentation):
    """Changes brightness, contrast and saturation by up to these shares, and turns the hue by up
    to `hue` degrees."""

    def __init__(
        self,
        brightness: Share = 0.2,
        contrast: Share = 0.2,
        saturation: Share = 0.3,
        hue: Annotated[float, Field(ge=0, le=180)] = 8,
        prob: Share = 0.8,
    ) -> None:
        self.limits = np.array([brightness, contrast, saturation, np.radians(hue)])
        self.prob = prob

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        brightness, contrast, saturation, angle = ctx.rng.uniform(-self.limits, self.limits)
        # All four are linear in the colour, so they make one pass. Hue turns about the grey axis.
        grey = np.full((3, 3), 1 / 3)
        turn = np.cos(angle) * (np.eye(3) - grey) + np.sin(angle) * np.cross(
            np.eye(3), 3 * [3**-0.5]
        )
        gain = (1 + contrast) * (grey + (1 + saturation) * turn)
        offset = np.full((3, 1), -contrast * np.mean(cv2.mean(sample["image"])[:3]))
        matrix = (1 + brightness) * np.hstack([gain, offset])
        return {**sample, "image": cv2.transform(sample["image"], matrix)}


class RandomFlip(Augmentation):
    """Mirrors left and right, or with `vertical`, top and bottom."""

    def __init__(self, vertical: bool = False, prob: Share = 0.5) -> None:
        self.axis, self.prob = 0 if vertical else 1, prob

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        return {**sample, "image": cv2.flip(sample["image"], self.axis)}
