"""Augmentation of a decoded image together with its boxes."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from taskkit import Context, Sample, UserError
from taskkit_plugins.objdet.resize import padded, resized
from taskkit_plugins.vision import transforms
from taskkit_plugins.vision.geometry import areas, clip
from taskkit_plugins.vision.transforms import FILL, Augmentation, PositiveShare, Share

_PER_BOX = ("boxes", "class_ids", "ignored")


class _WithBoxes(Augmentation):
    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if "boxes" not in sample:
            raise UserError(f"List DecodeImage and BoxLabelEncode before {type(self).__name__}.")
        return super().__call__(sample, ctx)


class RandomExpand(_WithBoxes):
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


class RandomCrop(_WithBoxes):
    """Cuts out a window of the image's shape, with sides down to `min_scale` of the image's.

    An object with less than `min_visible` of its box left is ignored: neither a target nor
    background.
    """

    def __init__(
        self,
        min_scale: PositiveShare = 0.5,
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


class RandomFlip(_WithBoxes, transforms.RandomFlip):
    """Mirrors the image and its boxes left and right, or with `vertical`, top and bottom."""

    def apply(self, sample: Sample, ctx: Context) -> Sample:
        boxes, edges = sample["boxes"].copy(), [0, 2] if self.axis else [1, 3]
        boxes[:, edges] = sample["image"].shape[self.axis] - boxes[:, edges[::-1]]
        return super().apply(sample, ctx) | {"boxes": boxes}


class Mixup(_WithBoxes):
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
