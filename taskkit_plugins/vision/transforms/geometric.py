"""Flips, crops, warps and resizing, for an image with any labels."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from taskkit import Context, Sample, Shared
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms.base import Geometric, PositiveShare, Share, happens


@dataclass
class RandomFlip(Geometric):
    """Mirrors left and right, or with `vertical`, top and bottom."""

    vertical: bool = False
    prob: Share = 0.5
    skip_in_prediction = True

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        return affine.flip(self.vertical) if happens(self, sample, ctx) else affine


@dataclass
class RandomCrop(Geometric):
    """Cuts out a window of the image's shape, with sides down to `min_scale` of the image's.

    An object with less than `min_visible` of its box left is ignored: neither a target nor
    background.
    """

    min_scale: PositiveShare = 0.5
    min_visible: Share = 0.4
    prob: Share = 0.5
    skip_in_prediction = True

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        if not happens(self, sample, ctx):
            return affine
        (height, width), scale = affine.size, ctx.rng.uniform(self.min_scale, 1)
        rows, columns = math.ceil(height * scale), math.ceil(width * scale)
        top, left = ctx.rng.integers([height - rows + 1, width - columns + 1]).tolist()
        return affine.crop(left, top, (rows, columns))


@dataclass
class RandomWarp(Geometric):
    """A random scale, rotation, crop of `size` (height, width) and flip, in one resampling.

    Without `size`, the image keeps its own. What it does not cover is void.
    """

    size: tuple[PositiveInt, PositiveInt] | None = None
    scale: tuple[PositiveFloat, PositiveFloat] = (0.75, 1.5)
    flip: Share = 0.5
    vertical_flip: Share = 0.0
    degrees: Annotated[float, Field(ge=0, le=180)] = 0.0
    skip_in_prediction = True

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        scale = math.exp(ctx.rng.uniform(math.log(min(self.scale)), math.log(max(self.scale))))
        angle = ctx.rng.uniform(-self.degrees, self.degrees)
        flip, vertical_flip, *places = ctx.rng.random(4).tolist()
        size = self.size or affine.size
        side, shifts = 2 * max(size), []  # a frame round the window, wide enough for any turn
        for length, crop, place in zip(affine.size[::-1], size[::-1], places, strict=True):
            # Windows drawn evenly from inside would seldom reach the edges, so draw wider and clip.
            room = abs(length * scale - crop) / 2
            offset = (2 * place - 1) * (room + min(length * scale, crop) / 4)
            shifts.append((side - length * scale) / 2 - min(max(offset, -room), room))
        x, y = shifts
        affine = affine.then(((scale, 0, x), (0, scale, y)), (side, side)).rotate(angle, size)
        affine = affine.flip() if flip < self.flip else affine
        return affine.flip(vertical=True) if vertical_flip < self.vertical_flip else affine


@dataclass
class ResizeToFit(Geometric):
    """Scales the long side to `image_size`, and pads both sides to a multiple of `pad_to`.

    Padding goes right and below; `square` pads all images to one size, so that they fill a batch.
    Adds `shape`: the source's height and width, and the two factors.
    """

    image_size: Shared[PositiveInt] = 320
    pad_to: PositiveInt = 1
    square: bool = False
    adds_shape = True

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        factor = self.image_size / max(affine.size)
        affine = affine.scale(factor, "area" if factor < 0.5 else "linear")
        sides = (self.image_size,) * 2 if self.square else affine.size
        height, width = (-(-side // self.pad_to) * self.pad_to for side in sides)
        return affine.crop(0, 0, (height, width))
