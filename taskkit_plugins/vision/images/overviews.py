"""A picture to draw on, of an image that may be too large to decode."""

from itertools import pairwise

import numpy as np

from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.images.decoder import decode, unsaid
from taskkit_plugins.vision.images.files import fits
from taskkit_plugins.vision.images.parts import read_window
from taskkit_plugins.vision.images.rasters import raster_of
from taskkit_plugins.vision.images.sources import ImageSource

_SIDE, _PARTS = 6000, 12


def overview(source: ImageSource) -> np.ndarray:
    """Decode an image. A TIFF over the decoder's limit is read in parts, and scaled down."""
    with raster_of(source) as raster:
        size = raster.size if raster and raster.is_large and not fits(*raster.size) else None
    if not size:
        return decode(source)
    small = [max(_PARTS, round(side * _SIDE / max(size))) for side in size]
    rows, columns = (
        list(pairwise(np.linspace((0, 0), both, _PARTS + 1).round().astype(int).tolist()))
        for both in zip(size, small, strict=True)
    )
    picture = np.empty((*small, 3), np.uint8)
    for (top, y0), (bottom, y1) in rows:
        for (left, x0), (right, x1) in columns:
            part = decode(read_window(source, (left, top, right, bottom)), note=unsaid)  # type: ignore[arg-type]
            picture[y0:y1, x0:x1] = resize(part, (y1 - y0, x1 - x0))
    return picture
