"""Geometric augmentation. Neighbouring steps fuse, so pixels are read once, by one warp."""

from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from taskkit import Context, Sample
from taskkit_plugins.vision.transforms import Share

Size = tuple[int, int]
"""Height and width."""
Plan = tuple[np.ndarray, Size]
"""A 3x3 matrix from old to new coordinates, and the size of the new image."""


def _matrix(scale_x: float = 1, scale_y: float = 1, x: float = 0, y: float = 0) -> np.ndarray:
    return np.array([[scale_x, 0, x], [0, scale_y, y], [0, 0, 1]], float)


def _scaled(size: Size, factor: float) -> Plan:
    height, width = (max(1, round(side * factor)) for side in size)
    return _matrix(width / size[1], height / size[0]), (height, width)


def move(polygons: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    points = polygons.reshape(-1, 2) @ matrix[:2, :2].T + matrix[:2, 2]
    return points.astype(np.float32).reshape(polygons.shape)


class Warp:
    """A transform that moves `image` and `polys` by one affine map."""

    skip_in_prediction = True
    canvas: Size | None = None
    """The result is padded with black to this size."""

    def plan(self, polygons: np.ndarray, size: Size, rng: np.random.Generator) -> Plan:
        """Draw the map for an image of `size` whose cared-for regions are `polygons`."""
        raise NotImplementedError

    def fuse(self, following: object) -> "Warp | None":
        if isinstance(following, Warp) and self.canvas is None:
            return _Fused(self, following)
        return None

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image, polygons, ignored = sample["image"], sample["polys"], sample["ignore_tags"]
        matrix, (height, width) = self.plan(polygons[~ignored], image.shape[:2], ctx.rng)
        # Polygons count pixel edges, and OpenCV counts pixel centres.
        centred = _matrix(x=-0.5, y=-0.5) @ matrix @ _matrix(x=0.5, y=0.5)
        image = cv2.warpAffine(image, centred[:2], (width, height))
        if self.canvas and self.canvas != (height, width):
            below, beside = self.canvas[0] - height, self.canvas[1] - width
            image = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT)
        polygons = move(polygons, matrix)
        seen = ((polygons.max(axis=1) > 0) & (polygons.min(axis=1) < (width, height))).all(axis=1)
        return {
            **sample,
            "image": image,
            "polys": polygons[seen],
            "ignore_tags": ignored[seen],
            "texts": [sample["texts"][index] for index in np.flatnonzero(seen)],
        }


class _Fused(Warp):
    def __init__(self, first: Warp, second: Warp) -> None:
        self.first, self.second = first, second
        self.canvas = second.canvas

    def plan(self, polygons: np.ndarray, size: Size, rng: np.random.Generator) -> Plan:
        first, size = self.first.plan(polygons, size, rng)
        second, size = self.second.plan(move(polygons, first), size, rng)
        return second @ first, size


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


def _draw(value: float | tuple[float, float], rng: np.random.Generator) -> float:
    return rng.uniform(min(value), max(value)) if isinstance(value, tuple) else value


class _Flip(_Strict):
    class Args(_Strict):
        p: Share = 0.5

    type: Literal["Fliplr", "Flipud"]
    args: Args = Args()

    def plan(self, size: Size, rng: np.random.Generator) -> Plan:
        flip = _matrix(-1, 1, x=size[1]) if self.type == "Fliplr" else _matrix(1, -1, y=size[0])
        return flip if rng.random() < self.args.p else _matrix(), size


class _Affine(_Strict):
    class Args(_Strict):
        rotate: float | tuple[float, float] = 0.0

    type: Literal["Affine"]
    args: Args

    def plan(self, size: Size, rng: np.random.Generator) -> Plan:
        centre = (size[1] / 2, size[0] / 2)
        turn = cv2.getRotationMatrix2D(centre, -_draw(self.args.rotate, rng), 1)
        return np.vstack([turn, [0, 0, 1]]), size


class _Resize(_Strict):
    class Args(_Strict):
        size: PositiveFloat | tuple[PositiveFloat, PositiveFloat]

    type: Literal["Resize"]
    args: Args

    def plan(self, size: Size, rng: np.random.Generator) -> Plan:
        return _scaled(size, _draw(self.args.size, rng))


class _LimitSide(_Strict):
    """Shrinks a large page as `DetResizeForTest` will, so that both see text at one scale."""

    class Args(_Strict):
        limit_side_len: PositiveInt

    type: Literal["LimitSide"]
    args: Args

    def plan(self, size: Size, rng: np.random.Generator) -> Plan:
        return _scaled(size, min(1, self.args.limit_side_len / max(size)))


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

    def plan(self, polygons: np.ndarray, size: Size, rng: np.random.Generator) -> Plan:
        total = _matrix()
        for step in self.steps:
            matrix, size = step.plan(size, rng)
            total = matrix @ total
        return total, size


class EastRandomCropData(Warp):
    """Cuts out a part that holds text and splits none, and scales it to `size` (width, height)."""

    canvas: Size
    background_ratio = 0.0
    """The share of the parts that are to hold no text instead."""

    def __init__(
        self,
        size: tuple[PositiveInt, PositiveInt] = (640, 640),
        max_tries: PositiveInt = 10,
        min_crop_side_ratio: Share = 0.1,
        keep_ratio: bool = True,
    ) -> None:
        self.canvas = (size[1], size[0])
        self.max_tries = max_tries
        self.min_crop_side_ratio = min_crop_side_ratio
        self.keep_ratio = keep_ratio

    def plan(self, polygons: np.ndarray, size: Size, rng: np.random.Generator) -> Plan:
        left, top, right, bottom = self._choose(polygons, size, rng)
        part = (bottom - top, right - left)
        down, across = self.canvas[0] / part[0], self.canvas[1] / part[1]
        if self.keep_ratio:
            matrix, size = _scaled(part, min(down, across))
        else:
            matrix, size = _matrix(across, down), self.canvas
        return matrix @ _matrix(x=-left, y=-top), size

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


class RandomWindow(Warp):
    """Cuts out `size` (width, height) pixels without scaling, so that text keeps the size it has
    in evaluation. A share `on_text` of the windows lies over a region; the rest lie anywhere."""

    canvas: Size

    def __init__(
        self, size: tuple[PositiveInt, PositiveInt] = (256, 256), on_text: Share = 0.8
    ) -> None:
        self.canvas = (size[1], size[0])
        self.on_text = on_text

    def plan(self, polygons: np.ndarray, size: Size, rng: np.random.Generator) -> Plan:
        page = np.array(size[::-1])
        window = np.minimum(self.canvas[::-1], page)
        if len(polygons) and rng.random() < self.on_text:
            centre = polygons[rng.integers(len(polygons))].mean(axis=0)
        else:
            centre = rng.random(2) * page
        left, top = (centre - rng.uniform(0.1, 0.9, 2) * window).round().clip(0, page - window)
        return _matrix(x=-left, y=-top), (int(window[1]), int(window[0]))
