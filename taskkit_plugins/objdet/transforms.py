"""Augmenting and resizing an image together with its boxes."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from taskkit import Context, Sample, Shared, UserError
from taskkit_plugins.vision import transforms
from taskkit_plugins.vision.geometry import Affine, move_labels, warp
from taskkit_plugins.vision.transforms import Geometric, Share, happens

IMAGE_SIZE = transforms.ResizeToFit.image_size
_NEEDS = {"boxes": "BoxLabelEncode"}
_FAR_LARGER = 2.5
_ROWS = "boxes", "class_ids", "ignored", "instance_ids"


class RandomCrop(transforms.RandomCrop):
    __doc__, needs = transforms.RandomCrop.__doc__, _NEEDS


class RandomFlip(transforms.RandomFlip):
    __doc__, needs = transforms.RandomFlip.__doc__, _NEEDS


@dataclass
class ResizeToFit(transforms.ResizeToFit):
    __doc__, needs, scored_in_source = transforms.ResizeToFit.__doc__, _NEEDS, False
    long_side: Shared[PositiveInt | None] = None

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        # A model of taskkit 0.1.0 does not know the size of its training images.
        usual = self.long_side or 3 * self.image_size
        if ctx.mode != "train" and max(affine.size) > _FAR_LARGER * max(usual, self.image_size):
            ctx.note(
                "an image is shrunk far more than the training images were, and its objects may be "
                f"too small to find; if it shows more ground at the same scale, add --tile {usual}"
            )
        return super().plan(affine, sample, ctx)


@dataclass
class RandomExpand(Geometric):
    """Zooms out by up to `ratio`. The image shrinks onto a plain canvas of its own size, which
    spares the memory of a larger one."""

    ratio: Annotated[float, Field(ge=1)] = 2.0
    prob: Share = 0.5
    skip_in_prediction, needs = True, _NEEDS

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        if not happens(self, sample, ctx):
            return affine
        small = affine.scale(1 / ctx.rng.uniform(1, self.ratio))
        top, left = ctx.rng.integers(np.subtract(affine.size, small.size) + 1).tolist()
        return small.crop(-left, -top, affine.size)


@dataclass
class Mosaic:
    """Fills each corner round a random point with a window of another image, at that image's scale.
    It stops for the last `off_ratio` of the run.

    An object with less than `min_visible` of its box left is ignored.
    """

    off_ratio: Share = 0.2
    min_visible: Share = 0.4
    prob: Share = 0.5
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if "boxes" not in sample:
            raise UserError("List DecodeImage and the label encoder before Mosaic.")
        if not happens(self, sample, ctx) or ctx.epoch >= ctx.epochs * (1 - self.off_ratio):
            return sample
        size = np.array(sample["image"].shape[:2])
        y, x = np.ceil(size * ctx.rng.uniform(0.25, 0.75, 2)).astype(int).clip(None, size - 1)
        if not (y and x):
            return sample
        corners = product(((0, y), (y, size[0] - y)), ((0, x), (x, size[1] - x)))
        parts: list[Sample] = []
        last_id = 0
        for (top, height), (left, width) in corners:
            part = self._window(ctx.other() if parts else sample, (int(height), int(width)), ctx)
            part["boxes"] = part["boxes"] + np.array([left, top] * 2, np.float32)
            if "instances" in part:
                ids = part["instances"]
                part["instances"] = np.where(ids, ids + last_id, 0).astype(ids.dtype)
                part["instance_ids"] = part["instance_ids"] + last_id
                last_id = max(last_id, int(part["instances"].max()), *part["instance_ids"].tolist())
            parts.append(part)
        joined = {key: np.concatenate([p[key] for p in parts]) for key in _ROWS if key in sample}
        for key in sample.keys() & {"image", "instances"}:
            rows = (np.hstack([part[key] for part in row]) for row in (parts[:2], parts[2:]))
            joined[key] = np.vstack(list(rows))
        return {**sample, **joined}

    def _window(self, sample: Sample, size: tuple[int, int], ctx: Context) -> Sample:
        whole = Affine(sample["image"].shape[:2])
        top, left = ctx.rng.integers(np.subtract(whole.size, size).clip(0) + 1).tolist()
        return warp(sample, whole.crop(left, top, size), Geometric.fill, self.min_visible)


@dataclass
class Mixup:
    """Blends in another image, with a weight from Beta(`alpha`, `alpha`), and keeps the objects
    of both. It stops for the last `off_epochs`, or the last `off_ratio` of the run."""

    alpha: PositiveFloat = 16.0
    off_epochs: NonNegativeFloat | None = None
    off_ratio: Share | None = None
    prob: Share = 0.5
    skip_in_prediction = True

    def __post_init__(self) -> None:
        if self.off_epochs is not None and self.off_ratio is not None:
            raise UserError("off_epochs and off_ratio are both set; set one of them to null.")

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if "boxes" not in sample:
            raise UserError("List DecodeImage and BoxLabelEncode before Mixup.")
        end = ctx.epochs * (1 - (self.off_ratio or 0)) - (self.off_epochs or 0)
        if not happens(self, sample, ctx) or ctx.epoch >= end:
            return sample
        other, weight = ctx.other(), ctx.rng.beta(self.alpha, self.alpha)
        images = sample["image"], other["image"]
        size = tuple(np.maximum(*(image.shape[:2] for image in images)).tolist())
        padded = [Affine(x.shape[:2]).crop(0, 0, size).image(x, Geometric.fill) for x in images]
        keys = "boxes", "class_ids", "ignored"
        joined = {key: np.concatenate([sample[key], other[key]]) for key in keys}
        blend = cv2.addWeighted(padded[0], weight, padded[1], 1 - weight, 0)
        return {**sample, **joined, "image": blend}


class BatchRandomResize:
    """Draws one long side for the batch, within `scale` times `image_size` and a multiple of
    `step`. Takes normalised images with the channels first, and pads them to one shape."""

    skip_in_prediction = True

    def __init__(
        self,
        image_size: Shared[PositiveInt] = IMAGE_SIZE,
        scale: tuple[PositiveFloat, PositiveFloat] = (0.8, 1.2),
        step: PositiveInt = 16,
    ) -> None:
        low, high = sorted(max(1, round(image_size * factor / step)) for factor in scale)
        self.sides, self.step = np.arange(low, high + 1) * step, step

    def __call__(self, samples: list[Sample], ctx: Context) -> list[Sample]:
        if ctx.mode == "eval" or any(
            len(s["image"]) != 3 and "bands" not in s.get("meta", ()) for s in samples
        ):
            raise UserError("BatchRandomResize belongs in Train only, with ToCHWImage before it.")
        side, sizes = int(ctx.rng.choice(self.sides)), [s["image"].shape[1:] for s in samples]
        maps = [Affine(size).scale(side / max(size)) for size in sizes]
        size = -(-np.max([affine.size for affine in maps], axis=0) // self.step) * self.step
        canvas, scaled = np.zeros((len(samples), len(samples[0]["image"]), *size), np.float32), []
        for sample, affine, planes in zip(samples, maps, canvas, strict=True):
            planes[:, : affine.size[0], : affine.size[1]] = [*map(affine.image, sample["image"])]
            scaled.append(move_labels(sample, affine) | {"image": planes})
        return scaled
