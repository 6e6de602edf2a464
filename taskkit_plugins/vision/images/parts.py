"""Parts of a TIFF, read without decoding it: a window, and the pixels that have no data."""

import numpy as np

from taskkit_plugins.vision.images import bands
from taskkit_plugins.vision.images.files import fits
from taskkit_plugins.vision.images.rasters import Box, Raster, raster_of
from taskkit_plugins.vision.images.sources import ImageSource, Range, is_per_band, marked, range_of


def no_data_in(source: ImageSource) -> np.ndarray | None:
    """Which pixels of an 8-bit GeoTIFF have no data. None if all have, or for any other image."""
    with raster_of(source) as raster:
        alpha = bool(raster and raster.has_alpha and raster.geo_tags)
        if raster and (alpha or raster.no_data is not None) and raster.has_codec:
            return bands.without_data(raster, raster.read(), alpha)
    return None


def read_window(source: ImageSource, box: Box) -> np.ndarray | None:
    """Read only a box of a large TIFF, as an image to decode. None for any other image."""
    with raster_of(source) as raster:
        if not (raster and raster.is_large) or not raster.has_codec and fits(*raster.size):
            return None
        return window_of(raster, box, range_of(source))


def window_of(raster: Raster, box: Box, ranges: Range | None) -> np.ndarray:
    values, losses = raster.read(box), []
    if ranges and is_per_band(ranges):
        values = bands.bands_of(raster, values, raster.has_alpha and raster.count != len(ranges))
    elif raster.is_picture and raster.has_alpha:
        values = values[..., [2, 1, 0, 3] if raster.count == 4 else [0, 0, 0, 1]]
    elif raster.count not in (1, 3):
        values, losses = values[..., : 3 if raster.count > 3 else 1], [fewer_bands(raster.count)]
    return marked(np.ascontiguousarray(bands.swapped(values)), losses, ranges)


def fewer_bands(count: int, used: int = 0) -> str:
    used = used or (3 if count > 3 else 1)
    return (
        f"an image has {count} bands, and only {used} can be used; put the most telling ones first"
    )
