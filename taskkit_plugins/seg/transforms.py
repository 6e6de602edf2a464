"""Geometry. In training the mask moves with its image; in evaluation it stays as it is."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from taskkit import Context, Sample, Shared, UserError
from taskkit_plugins.vision.labels import VOID
from taskkit_plugins.vision.transforms import FILL, Share

_FAR_LARGER = 4


class Rescale:
    """Resizes so that the shorter side is `short_side`, or not at all if that is null.

    With `same_scale`, every image changes by the factor that the typical training image does, as
    maps and slides need. Outside training, the sides then go to multiples of `multiple`.
    """

    def __init__(
        self,
        typical_side: Shared[PositiveInt],
        short_side: Shared[PositiveInt | None] = None,
        same_scale: Shared[bool] = False,
        multiple: PositiveInt = 32,
    ) -> None:
        self.typical_side, self.short_side = typical_side, short_side
        self.same_scale, self.multiple = same_scale, multiple

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image, training = sample["image"], ctx.mode == "train"
        size = image.shape[:2]
        side = self.typical_side if self.same_scale else min(size)
        factor = self.short_side / side if self.short_side else 1
        if self.short_side and side > _FAR_LARGER * self.typical_side:
            ctx.note(
                f"an image over {_FAR_LARGER} times the usual training size is shrunk to match; "
                "if it shows more ground at the same scale, add -o Global.same_scale=true"
            )
        unit = 1 if training else self.multiple
        height, width = (max(1, int(length * factor / unit + 0.5)) * unit for length in size)
        changed = {} if training else {"meta": sample["meta"] | {"size": size}}
        if (height, width) != size:
            method = cv2.INTER_AREA if factor < 0.75 else cv2.INTER_LINEAR
            changed["image"] = cv2.resize(image, (width, height), interpolation=method)
            if training:
                method = cv2.INTER_NEAREST_EXACT
                changed["mask"] = cv2.resize(_mask(sample), (width, height), interpolation=method)
        return sample | changed


class RandomWarp:
    """A random scale, rotation, crop of `size` (height, width) and flip, in one resampling.

    What the image does not cover is void.
    """

    skip_in_prediction = True

    def __init__(
        self,
        size: tuple[PositiveInt, PositiveInt],
        scale: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.5),
        flip: Share = 0.5,
        vertical_flip: Share = 0.0,
        degrees: Annotated[float, Field(ge=0, le=180)] = 0.0,
    ) -> None:
        self.size, self.scale, self.degrees = size, sorted(scale), degrees
        self.flips = flip, vertical_flip

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image, mask, rng = sample["image"], _mask(sample), ctx.rng
        if image.shape[:2] != mask.shape:
            raise UserError("RandomWarp belongs in Train, before NormalizeImage and ToCHWImage.")
        whole, crop = np.array(mask.shape[::-1]), np.array(self.size[::-1])
        scale = np.exp(rng.uniform(*np.log(self.scale)))
        angle = np.radians(rng.uniform(-self.degrees, self.degrees))
        signs = np.where(rng.random(2) < self.flips, -1, 1)
        # Windows drawn evenly from inside would seldom reach the edges, so draw wider and clip.
        room = np.abs(whole - crop / scale) / 2
        reach = room + np.minimum(whole, crop / scale) / 4
        centre = (whole - 1) / 2 + rng.uniform(-reach, reach).clip(-room, room)

        cos, sin = np.cos(angle), np.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]]) * signs / scale
        matrix = np.column_stack([linear, centre - linear @ (crop - 1) / 2])

        def warp(array: np.ndarray, method: int, fill: object) -> np.ndarray:
            flags = method | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(array, matrix, self.size[::-1], flags=flags, borderValue=fill)

        return sample | {
            "image": warp(image, cv2.INTER_LINEAR, FILL),
            "mask": warp(mask, cv2.INTER_NEAREST, VOID),
        }


def _mask(sample: Sample) -> np.ndarray:
    if "mask" not in sample:
        raise UserError("the sample has no mask yet; list DecodeMask right after DecodeImage.")
    return sample["mask"]
