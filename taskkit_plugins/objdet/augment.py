"""Augmentation of a decoded image together with its boxes."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from taskkit import Context, Sample, UserError
from taskkit_plugins.objdet.boxes import areas, clip
from taskkit_plugins.objdet.resize import FILL, padded, resized

Share = Annotated[float, Field(ge=0, le=1)]
_PER_BOX = ("boxes", "class_ids", "ignored")


class _Augmentation:
    skip_in_prediction = True
    prob: float

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if ctx.mode == "eval":
            raise UserError(f"{type(self).__name__} augments, so it belongs in Train only.")
        if "boxes" not in sample or not isinstance(sample["image"], np.ndarray):
            raise UserError(f"List DecodeImage and BoxLabelEncode before {type(self).__name__}.")
        return self.apply(sample, ctx) if ctx.rng.random() < self.prob else sample

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        raise NotImplementedError


class RandomDistort(_Augmentation):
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


class RandomExpand(_Augmentation):
    """Zooms out by up to `ratio`. The image shrinks onto a plain canvas of its own size, which
    spares the memory of a larger one."""

    def __init__(self, ratio: Annotated[float, Field(ge=1)] = 2.0, prob: Share = 0.5) -> None:
        self.ratio, self.prob = ratio, prob

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        height, width = sample["image"].shape[:2]
        small = resized(sample, 1 / ctx.rng.uniform(1, self.ratio))
        bottom, right = np.subtract((height, width), small["image"].shape[:2]).tolist()
        top, left = ctx.rng.integers([bottom + 1, right + 1]).tolist()
        image = cv2.copyMakeBorder(
            small["image"], top, bottom - top, left, right - left, cv2.BORDER_CONSTANT, value=FILL
        )
        shift = np.array([left, top, left, top], np.float32)
        return {**sample, "image": image, "boxes": small["boxes"] + shift}


class RandomCrop(_Augmentation):
    """Cuts out a window of the image's shape, with sides down to `min_scale` of the image's.

    An object with less than `min_visible` of its box left is ignored: neither a target nor
    background.
    """

    def __init__(
        self,
        min_scale: Annotated[float, Field(gt=0, le=1)] = 0.5,
        min_visible: Share = 0.4,
        prob: Share = 0.5,
    ) -> None:
        self.min_scale, self.min_visible, self.prob = min_scale, min_visible, prob

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        size = np.array(sample["image"].shape[:2])
        height, width = window = np.ceil(size * ctx.rng.uniform(self.min_scale, 1)).astype(int)
        top, left = ctx.rng.integers(size - window + 1)
        boxes = clip(sample["boxes"] - np.array([left, top, left, top], np.float32), height, width)
        kept, cut = areas(boxes) > 0, areas(boxes) < self.min_visible * areas(sample["boxes"])
        return {
            **sample,
            "image": sample["image"][top : top + height, left : left + width],
            "boxes": boxes[kept],
            "class_ids": sample["class_ids"][kept],
            "ignored": (sample["ignored"] | cut)[kept],
        }


class RandomFlip(_Augmentation):
    """Mirrors left and right, or with `vertical`, top and bottom."""

    def __init__(self, vertical: bool = False, prob: Share = 0.5) -> None:
        self.vertical, self.prob = vertical, prob

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        axis, edges = (0, [1, 3]) if self.vertical else (1, [0, 2])
        boxes = sample["boxes"].copy()
        boxes[:, edges] = sample["image"].shape[axis] - boxes[:, edges[::-1]]
        return {**sample, "image": cv2.flip(sample["image"], axis), "boxes": boxes}


class Mixup(_Augmentation):
    """Blends in another image, with a weight from Beta(`alpha`, `alpha`), and keeps the objects
    of both. It stops for the last `off_epochs`, or the last `off_ratio` of the run."""

    def __init__(
        self,
        alpha: PositiveFloat = 16.0,
        off_epochs: NonNegativeFloat | None = None,
        off_ratio: Share | None = None,
        prob: Share = 0.5,
    ) -> None:
        if off_epochs is not None and off_ratio is not None:
            raise UserError("off_epochs and off_ratio are both set; set one of them to null.")
        self.alpha, self.prob = alpha, prob
        self.off_epochs, self.off_ratio = off_epochs or 0, off_ratio or 0

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        if ctx.epoch >= ctx.epochs * (1 - self.off_ratio) - self.off_epochs:
            return sample
        other, weight = ctx.other(), ctx.rng.beta(self.alpha, self.alpha)
        height, width = np.maximum(sample["image"].shape[:2], other["image"].shape[:2])
        first, second = (padded(part["image"], height, width) for part in (sample, other))
        return {
            **sample,
            "image": cv2.addWeighted(first, weight, second, 1 - weight, 0),
            **{key: np.concatenate([sample[key], other[key]]) for key in _PER_BOX},
        }
