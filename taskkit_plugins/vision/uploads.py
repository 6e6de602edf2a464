"""The pages of a file that was sent to `taskkit serve`, within its limit on pixels."""

import math
from collections.abc import Iterator
from dataclasses import replace

from taskkit import BadSample, TooLarge, Upload, UserError
from taskkit_plugins.vision.documents import Sheet, sheets_of
from taskkit_plugins.vision.images import opened
from taskkit_plugins.vision.images.rasters import raster_of

__all__ = ["sheets_in"]


def sheets_in(upload: Upload, dpi: int | None = None) -> Iterator[Sheet]:
    """List the pages under the upload's name. No page is decoded."""
    for found in sheets_of(upload.data, dpi):
        sheet = replace(found, input=upload.name)
        if _pixels(upload.data, sheet, dpi) > upload.max_pixels:
            raise TooLarge(
                f"{sheet.name}: over the limit of {upload.max_pixels // 10**6} million pixels "
                "(--max-megapixels); send it at a lower resolution."
            )
        yield sheet


def _pixels(data: bytes, sheet: Sheet, dpi: int | None) -> float:
    index = (sheet.number or 1) - 1
    try:
        if sheet.pdf:
            return sheet.pdf.pixels(index, dpi)
        with raster_of(data) as raster:
            if raster and not index:  # many bands weigh as much as a larger picture
                return math.prod(raster.size) * max(1, raster.count / 4)
        with opened(data) as image:
            if index:
                image.seek(index)
            return image.width * image.height
    except BadSample:  # decoding it names the fault
        return 0
    except UserError:  # it is over the decoder's own limit
        return math.inf
