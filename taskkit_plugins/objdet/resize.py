"""Scaling to the network's size. The aspect ratio is kept, and padding goes right and below."""

import cv2
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from taskkit import Context, Sample, Shared, UserError
from taskkit_plugins.vision.transforms import FILL

IMAGE_SIZE = 320


def resized(sample: Sample, factor: float) -> Sample:
    """The sample with its height x width x channels image and any boxes scaled."""
    image = sample["image"]
    old = image.shape[1::-1]
    new = tuple(max(1, round(side * factor)) for side in old)
    if new != old:
        # Linear sampling would pass over whole pixels when it shrinks by more than half.
        method = cv2.INTER_AREA if factor < 0.5 else cv2.INTER_LINEAR
        image = cv2.resize(image, new, interpolation=method)
    factors = np.tile(np.divide(new, old), 2).astype(np.float32)
    boxes = {"boxes": sample["boxes"] * factors} if "boxes" in sample else {}
    return {**sample, "image": image, **boxes}


def padded(image: np.ndarray, height: int, width: int) -> np.ndarray:
    below, right = height - image.shape[0], width - image.shape[1]
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=FILL)


def _round_up(side: int, multiple: int) -> int:
    return -(-side // multiple) * multiple


class ResizeToFit:
    """Scales the long side to `image_size`, and pads both sides to a multiple of `pad_to`.

    Adds `shape`: the source's height and width, and the two factors.
    """

    def __init__(
        self, image_size: Shared[PositiveInt] = IMAGE_SIZE, pad_to: PositiveInt = 1
    ) -> None:
        self.image_size, self.pad_to = image_size, pad_to

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        source = sample["image"].shape[:2]
        sample = resized(sample, self.image_size / max(source))
        size = sample["image"].shape[:2]
        image = padded(sample["image"], *(_round_up(side, self.pad_to) for side in size))
        return {**sample, "image": image, "shape": np.array([*source, *np.divide(size, source)])}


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
        if ctx.mode == "eval" or any(len(sample["image"]) != 3 for sample in samples):
            raise UserError("BatchRandomResize belongs in Train only, with ToCHWImage before it.")
        side = ctx.rng.choice(self.sides)
        scaled = [
            resized({**s, "image": cv2.merge(list(s["image"]))}, side / max(s["image"].shape[1:]))
            for s in samples
        ]
        size = np.max([sample["image"].shape[:2] for sample in scaled], axis=0)
        canvas = np.zeros((len(samples), 3, *(_round_up(n, self.step) for n in size)), np.float32)
        for planes, sample in zip(canvas, scaled, strict=True):
            height, width = sample["image"].shape[:2]
            planes[:, :height, :width] = sample["image"].transpose(2, 0, 1)
            sample["image"] = planes
        return scaled
