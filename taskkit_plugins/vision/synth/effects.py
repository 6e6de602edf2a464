"""Paper, ink and the wear of printing and scanning."""

from functools import cache
from random import Random

import cv2
import numpy as np

Colour = tuple[float, ...]


def paper_colour(random: Random, colour: bool) -> Colour:
    if not colour:
        return (random.uniform(225, 255),) * 3
    level = random.uniform(15, 70) if random.random() < 0.15 else random.uniform(175, 255)
    return _tint(random, level, 25)


def ink_colour(random: Random, paper: Colour, colour: bool) -> Colour:
    level = random.uniform(0, 80) if sum(paper) > 3 * 128 else random.uniform(185, 255)
    return _tint(random, level, 40 if colour else 0)


def _tint(random: Random, level: float, spread: float) -> Colour:
    return tuple(min(max(level + random.uniform(-spread, spread), 0), 255) for _ in range(3))


def press(image: np.ndarray, mask: np.ndarray, ink: Colour) -> None:
    """Lay `ink` on `image`, in place, as thickly as `mask` says."""
    alpha = mask * np.float32(1 / 255)
    solid = cv2.rectangle(np.empty_like(image), (0, 0), mask.shape[::-1], ink, cv2.FILLED)
    image[:] = cv2.blendLinear(solid, image, alpha, 1 - alpha)


def wear(mask: np.ndarray, random: Random, strength: float) -> np.ndarray:
    """Strokes that spread, thin out or break up, as on a photocopy."""
    if random.random() >= 0.6 * strength:
        return mask
    soft = cv2.GaussianBlur(mask, (5, 5), random.uniform(0.6, 1.4))
    soft = cv2.addWeighted(soft, 1, _grain(random, *mask.shape), 0.6 * random.random(), 0, dtype=0)
    level = random.uniform(0.22, 0.55) * float(soft.max())
    return cv2.addWeighted(soft, 4, soft, 0, 128 - 4 * max(level, 40))


def scan(image: np.ndarray, random: Random, strength: float) -> np.ndarray:
    """Blur and sensor noise."""
    if random.random() < 0.5 * strength:
        image = cv2.GaussianBlur(image, (3, 3), random.uniform(0.3, 0.8))
    if random.random() < strength:
        height, width = image.shape[:2]
        grain = _grain(random, height, 3 * width).reshape(image.shape)
        image = cv2.addWeighted(image, 1, grain, 0.4 * strength * random.random(), 0, dtype=0)
    return image


def _grain(random: Random, height: int, width: int) -> np.ndarray:
    """Noise of deviation 32, cut from a stored stretch: drawing it anew would take longest."""
    start = random.randrange(1 << 16)
    size = height * width
    return _noise((size + (1 << 16)).bit_length())[start : start + size].reshape(height, width)


@cache
def _noise(bits: int) -> np.ndarray:
    values = np.random.default_rng(0).standard_normal(1 << bits, np.float32)
    return (32 * values).astype(np.int16)
