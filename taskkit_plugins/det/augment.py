"""Geometric augmentation of a page and its regions, under PaddleOCR's names."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from taskkit import Context, Sample
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import Geometric, Share

Size = tuple[PositiveInt, PositiveInt]


class Warp(Geometric):
    """Moves `image` and `polys`. What the page does not cover is black."""

    skip_in_prediction, fill, needs = True, 0, {"polys": "DetLabelEncode"}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


def _draw(value: float | tuple[float, float], rng: np.random.Generator) -> float:
    return rng.uniform(min(value), max(value)) if isinstance(value, tuple) else value


class _Flip(_Strict):
    class Args(_Strict):
        p: Share = 0.5

    type: Literal["Fliplr", "Flipud"]
    args: Args = Args()

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        return affine.flip(self.type == "Flipud") if rng.random() < self.args.p else affine


class _Affine(_Strict):
    class Args(_Strict):
        rotate: float | tuple[float, float] = 0.0

    type: Literal["Affine"]
    args: Args

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        return affine.rotate(-_draw(self.args.rotate, rng))


class _Resize(_Strict):
    class Args(_Strict):
        size: PositiveFloat | tuple[PositiveFloat, PositiveFloat]

    type: Literal["Resize"]
    args: Args

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        return affine.scale(_draw(self.args.size, rng))


class _LimitSide(_Strict):
    """Shrinks a large page as `DetResizeForTest` will, so that both see text at one scale."""

    class Args(_Strict):
        limit_side_len: PositiveInt

    type: Literal["LimitSide"]
    args: Args

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        return affine.scale(min(1, self.args.limit_side_len / max(affine.size)))


_Augmenter = Annotated[_Flip | _Affine | _Resize | _LimitSide, Field(discriminator="type")]


class IaaAugment(Warp):
    """Flips, turns and scales, in the order listed. A pair of numbers is a range to draw from."""

    def __init__(self, augmenter_args: list[_Augmenter] | None = None) -> None:
        if augmenter_args is None:
            augmenter_args = [
                _Flip(type="Fliplr"),
                _Affine(type="Affine", args=_Affine.Args(rotate=(-10, 10))),
                _Resize(type="Resize", args=_Resize.Args(size=(0.5, 3))),
            ]
        self.steps = augmenter_args

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        for step in self.steps:
            affine = step.plan(affine, ctx.rng)
        return affine


@dataclass
class EastRandomCropData(Warp):
    """Cuts out a part that holds text and splits none, and scales it to `size` (width, height)."""

    size: Size = (640, 640)
    max_tries: PositiveInt = 10
    min_crop_side_ratio: Share = 0.1
    keep_ratio: bool = True
    background_ratio = 0.0
    """The share of the parts that are to hold no text instead."""

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        polygons = affine.points(sample["polys"][~sample["ignore_tags"]])
        left, top, right, bottom = self._choose(polygons, affine.size, ctx.rng)
        affine, (width, height) = affine.crop(left, top, (bottom - top, right - left)), self.size
        if not self.keep_ratio:
            return affine.resize((height, width))
        factor = min(height / (bottom - top), width / (right - left))
        return affine.scale(factor).crop(0, 0, (height, width))

    def _choose(self, polygons: np.ndarray, size: Size, rng: np.random.Generator) -> list[int]:
        low, high = polygons.min(axis=1), polygons.max(axis=1)
        cuts = []
        good = np.ones(self.max_tries, bool)
        holds = np.ones((self.max_tries, len(polygons)), bool)
        for axis, length in enumerate(size[::-1]):
            # +1 where a region begins and -1 past its end: the running sum is 0 between regions.
            begins = (np.floor(low[:, axis]) + 1).clip(0, length + 1).astype(int)
            ends = np.ceil(high[:, axis]).clip(begins, length + 1).astype(int)
            steps = np.bincount(begins, minlength=length + 2)
            steps -= np.bincount(ends, minlength=length + 2)
            free = np.flatnonzero(steps.cumsum()[:-1] == 0)
            if not len(free):
                return [0, 0, size[1], size[0]]
            start, stop = np.sort(rng.choice(free, (2, self.max_tries)), axis=0)
            good &= stop - start >= max(1, self.min_crop_side_ratio * length)
            holds &= (low[:, axis] >= start[:, None]) & (high[:, axis] <= stop[:, None])
            cuts.append((start, stop))
        blank = self.background_ratio > 0 and rng.random() < self.background_ratio
        good &= holds.any(axis=1) != blank
        if not good.any():
            return [0, 0, size[1], size[0]]
        return [int(cuts[axis][end][good.argmax()]) for end in (0, 1) for axis in (0, 1)]


@dataclass
class RandomWindow(Warp):
    """Cuts out `size` (width, height) pixels without scaling, so that text keeps the size it has
    in evaluation. A share `on_text` of the windows lies over a region; the rest lie anywhere."""

    size: Size = (256, 256)
    on_text: Share = 0.8

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        cared, rng = np.flatnonzero(~sample["ignore_tags"]), ctx.rng
        if len(cared) and rng.random() < self.on_text:
            centre = affine.points(sample["polys"][cared[rng.integers(len(cared))]]).mean(axis=0)
        else:
            centre = rng.random(2) * affine.size[::-1]
        left, top = (
            max(0, min(round(at - rng.uniform(0.1, 0.9) * side), page - side))
            for at, side, page in zip(centre.tolist(), self.size, affine.size[::-1], strict=True)
        )
        return affine.crop(left, top, self.size[::-1])
