"""Augmentation for images of words and lines. It works on uint8 arrays, before resizing."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from taskkit import Context, Sample
from taskkit_plugins.vision.transforms.augment import Share

Amount = Annotated[float, Field(ge=0, le=0.5)]


class RecAug:
    """PaddleOCR's set of changes, each made with its own probability."""

    skip_in_prediction = True

    def __init__(
        self,
        tia_prob: Share = 0.4,
        crop_prob: Share = 0.4,
        reverse_prob: Share = 0.4,
        noise_prob: Share = 0.4,
        jitter_prob: Share = 0.4,
        blur_prob: Share = 0.4,
        hsv_aug_prob: Share = 0.4,
    ) -> None:
        self.changes = [
            (tia_prob, _bend),
            (crop_prob, _trim),
            (blur_prob, _blur),
            (hsv_aug_prob, _relight),
            (jitter_prob, _shake),
            (noise_prob, _add_noise),
            (reverse_prob, _invert),
        ]

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        for chance, change in self.changes:
            if ctx.rng.random() < chance:
                image = change(image, ctx.rng)
        return {**sample, "image": image}


class JitterBox:
    """Frames the text as another labeller or a detector might, in one warp.

    `shift` moves each edge by up to that share of the height, and half as far inwards. `shear`
    slants, `stretch` changes the width, and `gamma` thins or thickens soft strokes.
    """

    skip_in_prediction = True

    def __init__(
        self,
        shift: Amount = 0.15,
        shear: Amount = 0.15,
        stretch: Amount = 0.15,
        gamma: Amount = 0.4,
    ) -> None:
        self.shift, self.shear, self.stretch, self.gamma = shift, shear, stretch, gamma

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        image = sample["image"]
        height, width = image.shape[:2]
        reach = self.shift * min(height, width)
        left, right, top, bottom = ctx.rng.uniform(-reach / 2, reach, 4).tolist()
        shear, stretch, tilt, gamma = ctx.rng.uniform(-1, 1, 4).tolist()
        shear, tilt = shear * self.shear, tilt * reach / max(width, 2 * height)
        scale_y = max(1, 32 / height)  # small text would blur if warped at its own size
        scale_x = scale_y * (1 + stretch * self.stretch)
        matrix = np.array(
            [[1, shear, left - shear * height / 2], [tilt, 1, top - tilt * width / 2]]
        )
        matrix *= [[scale_x], [scale_y]]
        matrix[:, 2] += (scale_x - 1) / 2, (scale_y - 1) / 2
        size = (left + width + right) * scale_x, (top + height + bottom) * scale_y
        paper = np.median(image[:: max(height - 1, 1)].reshape(-1, 3), axis=0).tolist()
        image = cv2.warpAffine(image, matrix, [max(round(s), 1) for s in size], borderValue=paper)
        curve = 255 * _LEVELS ** np.exp(gamma * self.gamma)
        return {**sample, "image": cv2.LUT(image, curve.round().astype(np.uint8))}


_LEVELS = np.linspace(0, 1, 256)


def _bend(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move points along the top and bottom edges, and the text smoothly with them."""
    height, width = image.shape[:2]
    columns = int(rng.integers(2, 7))
    reach = np.array([min(0.25 * width / columns, 0.3 * height), 0.12 * height])
    moves = (rng.uniform(-1, 1, (2, columns, 2)) * reach).astype(np.float32)
    field = cv2.resize(moves, (width, height), interpolation=cv2.INTER_CUBIC)
    field[..., 0] += np.arange(width, dtype=np.float32)
    field[..., 1] += np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(image, field, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _trim(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = int(rng.integers(len(image) // 8 + 1))
    return image[rows:] if rng.random() < 0.5 else image[: len(image) - rows]


def _blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (5, 5), rng.uniform(0.01, 0.035) * len(image))


def _relight(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.convertScaleAbs(image, alpha=rng.uniform(0.7, 1.1), beta=rng.uniform(0, 25))


def _shake(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A faint double image, as from a moving camera."""
    move = np.column_stack([np.eye(2), rng.uniform(-0.04, 0.04, 2) * len(image)])
    moved = cv2.warpAffine(image, move, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    return cv2.addWeighted(image, 0.5, moved, 0.5, 0)


def _add_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(image.shape, np.float32)
    return cv2.addWeighted(image, 1, noise, rng.uniform(1, 10), 0, dtype=cv2.CV_8U)


def _invert(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 255 - image
