"""A large image for training: decoded once, then read from the disk cache at the scale needed."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from taskkit import Cache
from taskkit_plugins.vision.geometry import Affine, resize
from taskkit_plugins.vision.geometry.affine import Fill

LARGE_PIXELS = 4_000_000
_KEPT_AHEAD = 2  # coarser levels, which cost a third more room and save decoding again


class Pyramid:
    """Stands for a uint8 array of `shape` until it is moved. Each level halves the one before.

    `decode` gives the array itself. The pixels are the same whatever the cache holds.
    """

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(
        self, shape: tuple[int, ...], decode: Callable[[], np.ndarray], cache: Cache, key: str
    ) -> None:
        self.shape, self._decode, self._cache, self._key = shape, decode, cache, key

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._decode(), dtype)

    def moved(self, affine: Affine, fill: Fill) -> np.ndarray:
        """Like `affine.image`, from the smallest level that has the detail for it."""
        (a, b, _), (c, d, _) = affine.matrix
        shrink = 1 / max(math.hypot(a, c), math.hypot(b, d))
        level = self._level(max(0, math.floor(math.log2(min(shrink, *self.shape[:2])))))
        onto = affine.after(Affine(level.shape[:2]).resize(affine.source))
        return np.require(onto.image(level, fill), requirements=["O", "W"])

    def _level(self, wanted: int) -> np.ndarray:
        if found := self._cache.get(f"{self._key}-{wanted}", mapped=True):
            return found["image"]
        levels = [self._decode()]
        while len(levels) <= wanted + _KEPT_AHEAD and min(levels[-1].shape[:2]) > 1:
            height, width = levels[-1].shape[:2]
            levels.append(resize(levels[-1], (height // 2, width // 2), "area"))
        for number in range(wanted, len(levels)):
            self._cache.put(f"{self._key}-{number}", {"image": levels[number]})
        return levels[wanted]


def moved(image: np.ndarray | Pyramid, affine: Affine, fill: Fill) -> np.ndarray:
    return image.moved(affine, fill) if isinstance(image, Pyramid) else affine.image(image, fill)
