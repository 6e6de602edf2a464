"""Choosing, from training images, the range that a model scales its inputs from."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from taskkit import SkipSample, UserError, counted, log
from taskkit_plugins.vision.images.bands import bands_of, is_transparency, ranges_for, swapped
from taskkit_plugins.vision.images.decoder import is_deep, read_deep
from taskkit_plugins.vision.images.depth import range_for
from taskkit_plugins.vision.images.rasters import Raster, raster_of

_KEPT_VALUES, _WINDOWS, _WINDOW = 1 << 18, 4, 256


def picture_range(sources: Iterable[Any]) -> list[float] | None:
    """One range for all the channels of the deep images, which have more than 8 bits."""

    def deep() -> Iterator[np.ndarray]:
        for source in sources:
            with suppress(SkipSample, UserError):  # the check names it
                if is_deep(source) and (image := read_deep(source)).dtype != np.uint8:
                    yield np.atleast_3d(np.asarray(image))[..., :3]

    if found := range_for(deep()):
        log.info("Deep images are scaled from %g..%g, which stays with the weights.", *found)
    return found


def band_ranges(sources: Iterable[Any]) -> list[list[float]] | None:
    """A range for each band, if most of the images are deep or have other bands than a photo."""
    found: list[np.ndarray | None] = []
    for source in sources:
        with suppress(SkipSample, UserError):
            if (bands := _unusual_bands(source)) is not None:
                step = math.isqrt(bands.size // _KEPT_VALUES) + 1
                bands = bands[::step, ::step].copy()
            found.append(bands)
    counts = Counter(0 if bands is None else bands.shape[2] for bands in found)
    if not (count := max(counts, key=counts.__getitem__, default=0)):
        return None
    ranges = ranges_for(b for b in found if b is not None and b.shape[2] == count)
    shown = ", ".join("{:g}..{:g}".format(*each) for each in ranges[:16]) + ", ..." * (count > 16)
    log.info(
        f"The images have {counted(count, 'band')}, scaled from {shown}, which the model keeps"
    )
    return ranges


def _unusual_bands(source: Any) -> np.ndarray | None:
    """An image's bands in a file's order, or None if it is an 8-bit picture."""
    with raster_of(source) as raster:
        if raster:
            if raster.is_picture and not (raster.has_alpha and raster.has_codec):
                return None
            values = _some_of(raster)
            alpha = raster.has_alpha and is_transparency(values[..., -1])
            return None if raster.is_picture and alpha else bands_of(raster, values, alpha)
    if isinstance(source, np.ndarray) and source.shape[2:] not in ((), (1,), (3,), (4,)):
        return np.asarray(source) if source.ndim == 3 else None
    if is_deep(source) and (image := read_deep(source)).dtype != np.uint8:
        return swapped(np.atleast_3d(np.asarray(image))[..., :3])
    return None


def _some_of(raster: Raster) -> np.ndarray:
    """All its values or, if it is large, those of a few windows spread over it."""
    if not raster.is_large:
        return raster.read()
    height, width = (min(side, _WINDOW) for side in raster.size)
    tops = np.linspace(0, raster.size[0] - height, _WINDOWS, dtype=int).tolist()
    lefts = np.linspace(0, raster.size[1] - width, _WINDOWS, dtype=int).tolist()
    return np.vstack([raster.read((x, y, x + width, y + height)) for y in tops for x in lefts])
