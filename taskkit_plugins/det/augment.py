"""Augmenting a page and its regions, under PaddleOCR's names."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from taskkit import Context, Sample, UserError
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.transforms import Geometric, RandomDistort, Share, happens

Size = tuple[PositiveInt, PositiveInt]
_Level = Annotated[int, Field(ge=0, le=255)]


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
        p: Share = 1.0
        fit_output: bool = False

    type: Literal["Affine"]
    args: Args

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        if self.args.p < 1 and rng.random() >= self.args.p:
            return affine
        degrees, (height, width) = -_draw(self.args.rotate, rng), affine.size
        if not self.args.fit_output:
            return affine.rotate(degrees)
        cos, sin = (abs(part(math.radians(degrees))) for part in (math.cos, math.sin))
        frame = round(height * cos + width * sin), round(width * cos + height * sin)
        return affine.rotate(degrees, frame)


class _Resize(_Strict):
    class Args(_Strict):
        size: PositiveFloat | tuple[PositiveFloat, PositiveFloat]

    type: Literal["Resize"]
    args: Args

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        return affine.scale(_draw(self.args.size, rng))


class _LimitSide(_Strict):
    """Scales a page as `DetResizeForTest` will, so that both see text at one scale."""

    class Args(_Strict):
        limit_side_len: PositiveInt
        limit_type: Literal["max", "resize_long"] = "max"

    type: Literal["LimitSide"]
    args: Args

    def plan(self, affine: Affine, rng: np.random.Generator) -> Affine:
        factor = self.args.limit_side_len / max(affine.size)
        return affine.scale(min(1, factor) if self.args.limit_type == "max" else factor)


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


@dataclass
class RandomCrop(Warp):
    """Shrinks the page until a part of random size, up to three times `size` (width, height), would
    fit that, and cuts out a window over some text. It needs only one of its `max_tries`."""

    size: Size = (640, 640)
    max_tries: PositiveInt = 10
    min_crop_side_ratio: Share = 0.1
    keep_ratio: bool = True

    def plan(self, affine: Affine, sample: Sample, ctx: Context) -> Affine:
        frame, page = np.array(self.size[::-1]), np.array(affine.size)
        least = np.clip(page * self.min_crop_side_ratio, 1, frame)
        factors = frame / np.minimum(ctx.rng.uniform(least, 3 * frame), page)
        scaled = page * (min(1, *factors) if self.keep_ratio else factors)
        height, width = scaled.round().clip(1).astype(int).tolist()
        return RandomWindow(self.size, 1).plan(affine.resize((height, width)), sample, ctx)


@dataclass
class RandomPerspective:
    """With chance `prob`, scales by up to the share `scale`, shears by up to `shear` degrees, and
    tilts the page so that its depth changes by up to the share `perspective` for each pixel.

    `fit_output` frames the whole result. The tilt stops short of doubling any corner's size.
    """

    prob: Share = 0.5
    scale: Annotated[float, Field(ge=0, lt=1)] = 0.0
    shear: Annotated[float, Field(ge=0, le=40)] = 0.0
    perspective: NonNegativeFloat = 0.0
    fit_output: bool = True
    fill_value: tuple[_Level, _Level, _Level] = (0, 0, 0)
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if "polys" not in sample:
            raise UserError("list RandomPerspective after DecodeImage and DetLabelEncode.")
        if not happens(self, sample, ctx):
            return sample
        size, rng = np.array(sample["image"].shape[1::-1]), ctx.rng
        across, down = np.tan(np.radians(rng.uniform(-self.shear, self.shear, 2)))
        tilt = rng.uniform(-1, 1, 2) * np.minimum(self.perspective, 0.5 / size)
        zoom = 1 + rng.uniform(-self.scale, self.scale)
        about_centre = np.array([[zoom, zoom * across, 0], [zoom * down, zoom, 0], [*tilt, 1]])
        matrix = _shift(size / 2) @ about_centre @ _shift(-size / 2)
        if self.fit_output:
            corners = _projected(size * [[0, 0], [1, 0], [1, 1], [0, 1]], matrix)
            matrix, size = _shift(-corners.min(axis=0)) @ matrix, np.ptp(corners, axis=0)
        centres = _shift([-0.5, -0.5]) @ matrix @ _shift([0.5, 0.5])  # as OpenCV counts
        frame = np.ceil(size).astype(int).tolist()
        image = cv2.warpPerspective(sample["image"], centres, frame, borderValue=self.fill_value)
        return {**sample, "image": image, "polys": _projected(sample["polys"], matrix)}


def _shift(by: Any) -> np.ndarray:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1]])


def _projected(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return (moved[..., :2] / moved[..., 2:]).astype(np.float32)


class ColorJitter(RandomDistort):
    """Changes brightness, contrast and saturation by up to these shares, and the hue by up to this
    share of a full turn."""

    def __init__(
        self,
        brightness: Share = 0.0,
        contrast: Share = 0.0,
        saturation: Share = 0.0,
        hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0,
    ) -> None:
        super().__init__(brightness, contrast, saturation, 360 * hue, prob=1)
