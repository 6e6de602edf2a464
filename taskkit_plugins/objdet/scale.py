"""The scale at which a detector sees its images, and when they are better cut into windows."""

import statistics
from contextlib import suppress

import numpy as np

from taskkit import Dataset, SkipSample, UserError, log
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.task import some_images

_FAR_LARGER, _TOO_SMALL, _GOOD_SIZE = 4, 12, 32


def long_side_of(dataset: Dataset) -> int | None:
    """The longer side of the typical image."""
    sides = []
    for image in some_images(dataset, 8 if getattr(dataset, "generated", False) else 64):
        with suppress(SkipSample, UserError, TypeError):
            sides.append(max(probe(image)))
    return statistics.median_low(sides) if sides else None


def tile_for(long_side: int, shares: np.ndarray, image_size: int) -> int | None:
    """A side for windows, if shrinking whole images would leave the typical object too small.

    `shares` are the objects' widths and heights, as shares of their image's long side.
    """
    share = float(np.median(shares.max(axis=1)))
    if long_side < _FAR_LARGER * image_size or share * image_size >= _TOO_SMALL:
        return None
    side = max(image_size * share * long_side / _GOOD_SIZE, image_size, 64)
    side = min(round(side / 32) * 32, 8192)
    log.info(
        f"The images are about {long_side} pixels long, and at Global.image_size their objects "
        f"would be {share * image_size:.0f}. They are read in windows of {side}; --tile sets that"
    )
    return side
