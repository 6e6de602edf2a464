"""Random changes of colour. They work on decoded images, before normalising."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from taskkit import Context, Sample
from taskkit_plugins.vision.transforms.base import Share, happens

_GREY = np.full((3, 3), 1 / 3)
_ROUND_GREY = np.cross(np.eye(3), 3 * [3**-0.5])


@dataclass
class RandomDistort:
    """Changes brightness, contrast and saturation by up to these shares, and turns the hue by up
    to `hue` degrees."""

    brightness: Share = 0.2
    contrast: Share = 0.2
    saturation: Share = 0.3
    hue: Annotated[float, Field(ge=0, le=180)] = 8
    prob: Share = 0.8
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if not happens(self, sample, ctx):
            return sample
        limits = np.array([self.brightness, self.contrast, self.saturation, np.radians(self.hue)])
        brightness, contrast, saturation, angle = limits * ctx.rng.uniform(-1, 1, 4)
        if (image := sample["image"]).shape[2:] != (3,):  # bands are no colours
            moved = (1 + brightness) * (image + contrast * (image - image.mean()))
            return {**sample, "image": moved.astype(image.dtype)}
        # All four are linear in the colour, so they make one pass. Hue turns about the grey axis.
        turn = np.cos(angle) * (np.eye(3) - _GREY) + np.sin(angle) * _ROUND_GREY
        gain = (1 + contrast) * (_GREY + (1 + saturation) * turn)
        offset = np.full((3, 1), -contrast * sum(cv2.mean(sample["image"])[:3]) / 3)
        matrix = (1 + brightness) * np.hstack([gain, offset])
        return {**sample, "image": cv2.transform(sample["image"], matrix)}
