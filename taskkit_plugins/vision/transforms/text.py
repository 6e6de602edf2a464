"""Images of words and lines: augmenting them as uint8 arrays, and then resizing them."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from taskkit import BadSample, Context, Sample, Shared, UserError
from taskkit_plugins.vision.geometry import Affine, resize
from taskkit_plugins.vision.transforms.base import PositiveShare, Share

Amount = Annotated[float, Field(ge=0, le=0.5)]
MAX_WIDTH = 1 << 16
_STILL_LEGIBLE = 3
_LEVELS = np.linspace(0, 1, 256)
_STROKE = 0.2  # the width that each upright stroke needs, as a share of the height


@dataclass
class RecAug:
    """PaddleOCR's set of changes, each made with its own probability."""

    tia_prob: Share = 0.4
    crop_prob: Share = 0.4
    reverse_prob: Share = 0.4
    noise_prob: Share = 0.4
    jitter_prob: Share = 0.4
    blur_prob: Share = 0.4
    hsv_aug_prob: Share = 0.4
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        for chance, change in (
            (self.tia_prob, _bend),
            (self.crop_prob, _trim),
            (self.blur_prob, _blur),
            (self.hsv_aug_prob, _relight),
            (self.jitter_prob, _shake),
            (self.noise_prob, _add_noise),
            (self.reverse_prob, lambda image, rng: 255 - image),
        ):
            if ctx.rng.random() < chance:
                image = change(image, ctx.rng)
        return {**sample, "image": image}


@dataclass
class JitterBox:
    """Frames the text as another labeller or a detector might, in one warp.

    `shift` moves each edge by up to that share of the height, and half as far inwards. `shear`
    slants, `stretch` changes the width, and `gamma` thins or thickens soft strokes.
    """

    shift: Amount = 0.15
    shear: Amount = 0.15
    stretch: Amount = 0.15
    gamma: Amount = 0.4
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        height, width = image.shape[:2]
        reach = self.shift * min(height, width)
        left, right, top, bottom = ctx.rng.uniform(-reach / 2, reach, 4).tolist()
        shear, stretch, tilt, gamma = ctx.rng.uniform(-1, 1, 4).tolist()
        shear, tilt = shear * self.shear, tilt * reach / max(width, 2 * height)
        scale_y = max(1, 32 / height)  # small text would blur if warped at its own size
        scale_x = scale_y * (1 + stretch * self.stretch)
        across = scale_x, scale_x * shear, scale_x * (left - shear * height / 2)
        down = scale_y * tilt, scale_y, scale_y * (top - tilt * width / 2)
        rows, columns = (top + height + bottom) * scale_y, (left + width + right) * scale_x
        size = max(round(rows), 1), max(round(columns), 1)
        edges = np.sort(image[:: max(height - 1, 1)].reshape(-1, 3), axis=0, kind="stable")
        paper = tuple(edges[len(edges) // 2].tolist())
        image = Affine((height, width)).then((across, down), size).image(image, paper)
        curve = 255 * _LEVELS ** np.exp(gamma * self.gamma)
        return {**sample, "image": cv2.LUT(image, curve.round().astype(np.uint8))}


def _bend(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move points along the top and bottom edges, and the text smoothly with them."""
    height, width = image.shape[:2]
    columns = int(rng.integers(2, 7))
    reach = np.array([min(0.25 * width / columns, 0.3 * height), 0.12 * height])
    moves = (rng.uniform(-1, 1, (2, columns, 2)) * reach).astype(np.float32)
    field = resize(moves, (height, width), "cubic")
    field[..., 0] += np.arange(width, dtype=np.float32)
    field[..., 1] += np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(image, field, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _trim(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = int(rng.integers(len(image) // 8 + 1))
    top, size = rows * (rng.random() < 0.5), (len(image) - rows, image.shape[1])
    return Affine(image.shape[:2]).crop(0, top, size).image(image)


def _blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (5, 5), rng.uniform(0.01, 0.035) * len(image))


def _relight(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.convertScaleAbs(image, alpha=rng.uniform(0.7, 1.1), beta=rng.uniform(0, 25))


def _shake(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A faint double image, as from a moving camera."""
    x, y = (rng.uniform(-0.04, 0.04, 2) * len(image)).tolist()
    moved = Affine(image.shape[:2]).then(((1, 0, x), (0, 1, y))).image(image, "edge")
    return cv2.addWeighted(image, 0.5, moved, 0.5, 0)


def _add_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(image.shape, np.float32)
    return cv2.addWeighted(image, 1, noise, rng.uniform(1, 10), 0, dtype=cv2.CV_8U)


def _strokes(image: np.ndarray) -> float:
    """Count the strokes that the busiest row of pixels crosses."""
    ink = cv2.threshold(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 0, 1, cv2.THRESH_OTSU)[1]
    return np.count_nonzero(ink[:, 1:] != ink[:, :-1], axis=1).max() / 2


class RecResizeImg:
    """Scales to the height of `image_shape` and to [-1, 1], and pads to its width with 0.

    Training squeezes wider images to fit. Evaluation and prediction do that only up to
    `max_squeeze` times; past it, they keep the image's proportions and pad to one of a few widths,
    so that long lines still share batches. With a `margin`, they pad any image by that many pixels
    and a few more, which is much quicker for short words; training then pads to a multiple of the
    height, and needs `Train.loader.split_by_shape`. With `condense`, they narrow a line down to
    that share of its width, as far as its strokes stay apart. A null width follows the data's
    `aspect_ratio`.
    """

    def __init__(
        self,
        image_shape: tuple[Literal[1, 3], PositiveInt, PositiveInt | None],
        padding: bool = True,
        max_squeeze: Annotated[float, Field(ge=1)] | None = 1.0,
        aspect_ratio: Shared[PositiveFloat | None] = None,
        margin: NonNegativeInt | None = None,
        condense: PositiveShare = 1.0,
        fixed_shape: Shared[bool] = False,
        eval_mode: bool = False,
    ) -> None:
        if eval_mode:  # PaddleOCR's name for never squeezing
            max_squeeze = 1.0
        if fixed_shape:  # a graph of one width reads a squeezed line, or none
            margin, max_squeeze = None, max_squeeze and max(max_squeeze, _STILL_LEGIBLE)
        channels, height, width = image_shape
        if width is None:
            if aspect_ratio is None:
                raise UserError("image_shape needs a width, or else Global.fit_width: true.")
            width = 16 * math.ceil(height * aspect_ratio / 16)
        self.image_shape = channels, height, width
        self.padding, self.max_squeeze, self.margin = padding, max_squeeze, margin
        self.condense = condense

    def too_wide(self, size: tuple[int, int]) -> bool:
        """Whether an image of this (height, width) is past `max_squeeze`."""
        _, height, width = self.image_shape
        natural = height * size[1] / size[0]
        return self.max_squeeze is not None and natural > self.max_squeeze * width

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        channels, height, width = self.image_shape
        natural = math.ceil(height * (image.shape[1] / image.shape[0]))
        if ctx.mode != "train" and self.condense < 1:
            needed = max(self.condense * natural, _STROKE * height * _strokes(image))
            natural = min(natural, math.ceil(needed))
        if ctx.mode != "train" and (self.margin is not None or self.too_wide(image.shape[:2])):
            if natural > MAX_WIDTH:
                raise BadSample(f"the image is over {MAX_WIDTH // height} times as wide as high")
            least, finer = (32, 3) if self.margin is None else (16, 5)
            step = max(least, 1 << max(0, natural.bit_length() - finer))
            width = step * math.ceil((natural + (self.margin or 0)) / step)
        elif self.margin is not None:  # few widths, as each is a part of its batch
            width = min(width, height * max(1, round((natural + self.margin) / height)))
        filled = min(natural, width) if self.padding else width
        if channels == 1:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        resized = resize(image, (height, filled), "linear").reshape(height, filled, channels)
        planes = np.zeros((channels, height, width), np.float32)
        planes[..., :filled] = resized.transpose(2, 0, 1) * np.float32(2 / 255) - 1
        if ctx.mode == "predict":  # for the characters' places
            sample = {**sample, "meta": sample.get("meta", {}) | {"filled": filled / width}}
        return {**sample, "image": planes, "valid_ratio": filled / width}
