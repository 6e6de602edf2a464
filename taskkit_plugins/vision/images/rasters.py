"""TIFFs as rasters: bands of any number and depth, read whole or by window."""

import logging
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import BadSample
from taskkit_plugins.vision.images.files import DAMAGED, MAX_PIXELS, name_of, stream, too_large

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in whole pixels."""
MAX_BANDS = 512
_LARGE = 16_000_000
_GEO_TAGS = 33550, 33922, 34264, 34735, 34736, 34737  # scale, tie points, matrix, and the CRS
_NO_DATA_TAG, _ORIENTATION_TAG = 42113, 274
_GREY, _RGB, _YCBCR, _JPEG = 1, 2, 6, 7
_FAULTS = OSError, ValueError, LookupError, TypeError, RuntimeError, struct.error, zlib.error

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a fault is raised, or Pillow names it


class Raster:
    """The first image of an open TIFF."""

    def __init__(self, file: Any, source: Path | str | bytes) -> None:
        self._file, self._source, page = file, source, file.pages.first
        by_page = (file.is_ome or file.is_imagej) and file.series[0].axes == "CYX"
        self._page, self._pages = page, list(file.series[0].pages) if by_page else [page]
        self.size: tuple[int, int] = page.imagelength, page.imagewidth
        self.count: int = page.samplesperpixel * len(self._pages)
        self.dtype: np.dtype = page.dtype
        self._colours = colours = 1 if page.photometric == _GREY else 3
        self.has_alpha = self.count == colours + 1 and tuple(page.extrasamples) in ((1,), (2,))
        """Whether the file calls its last band transparency. Many tools call any fourth one so."""
        self.geo_tags = [tag for tag in page.tags if tag.code in _GEO_TAGS]
        self.no_data: float | None = None
        with suppress(ValueError, TypeError):
            self.no_data = float(page.tags.valueof(_NO_DATA_TAG))

    @property
    def is_picture(self) -> bool:
        """Whether it is grey or RGB, with or without transparency, in a form that Pillow reads."""
        in_one_page = len(self._pages) == 1 and self.dtype == np.uint8
        return in_one_page and self.count - self.has_alpha == self._colours

    @property
    def is_large(self) -> bool:
        return math.prod(self.size) > _LARGE

    @property
    def has_codec(self) -> bool:
        from tifffile import TIFF

        page = self._page
        return page.compression in TIFF.DECOMPRESSORS and page.predictor in TIFF.UNPREDICTORS

    def require_whole(self) -> None:
        """Refuse a file that is cut off."""
        for page in self._pages:
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
            if max(ends, default=0) > self._file.filehandle.size:
                raise self._damaged()

    def read(self, box: Box | None = None) -> np.ndarray:
        """The values in a box, or all, as height x width x bands."""
        left, top, right, bottom = box = box or (0, 0, self.size[1], self.size[0])
        if (right - left) * (bottom - top) * max(self.count, 4) > 4 * MAX_PIXELS:
            raise too_large(name_of(self._source))
        if not self.has_codec:
            cause = "this TIFF's compression needs a package: pip install imagecodecs"
            raise BadSample(cause, name_of(self._source))
        self.require_whole()
        try:
            parts = [self._read_page(page, box) for page in self._pages]
        except _FAULTS:
            raise self._damaged() from None
        return np.dstack(parts) if len(parts) > 1 else parts[0]

    def _read_page(self, page: Any, box: Box) -> np.ndarray:
        (left, top, right, bottom), layout = box, self._page
        planes, _, height, width, inner = layout.shaped
        # A sparse file leaves out the segments that hold no data.
        values = np.full((bottom - top, right - left, planes, inner), layout.nodata, self.dtype)
        if layout.is_final and not isinstance(self._source, bytes):
            kind, shape = self.dtype.newbyteorder(self._file.byteorder), layout.shaped
            whole = np.memmap(self._source, kind, "r", page.dataoffsets[0], shape)
            values[:] = np.moveaxis(whole[:, 0, top:bottom, left:right], 0, 2)
            return values.reshape(*values.shape[:2], -1)
        rows = layout.tilelength or min(layout.rowsperstrip, height)
        columns = layout.tilewidth or width
        if rows * columns > MAX_PIXELS:
            raise too_large(name_of(self._source))
        down, across, handle = -(-height // rows), -(-width // columns), self._file.filehandle
        ys, xs = (
            range(top // rows * rows, bottom, rows),
            range(left // columns * columns, right, columns),
        )
        for plane, y, x in product(range(planes), ys, xs):
            at = (plane * down + y // rows) * across + x // columns
            if page.databytecounts[at]:
                handle.seek(page.dataoffsets[at])
                data = handle.read(page.databytecounts[at])
                segment = layout.decode(data, at, jpegtables=layout.jpegtables)[0][0]
                y0, x0 = max(y, top), max(x, left)
                part = segment[y0 - y : bottom - y, x0 - x : right - x]
                values[y0 - top :, x0 - left :, plane][: len(part), : part.shape[1]] = part
        return values.reshape(*values.shape[:2], -1)

    def _damaged(self) -> BadSample:
        return BadSample(DAMAGED, name_of(self._source))


@contextmanager
def raster_of(source: object) -> Iterator[Raster | None]:
    """Open a TIFF whose stored values are its picture. Give None for any other image."""
    named = isinstance(source, Path | str) and str(source).lower().endswith((".tif", ".tiff"))
    if not (named or isinstance(source, bytes) and source[:2] in (b"II", b"MM")):
        yield None
        return
    from tifffile import TiffFile  # which loads slowly

    with stream(source) as file:  # type: ignore[arg-type]
        try:
            raster = Raster(tiff := TiffFile(file, name="image"), source)  # type: ignore[arg-type]
            usable = _is_plain(tiff.pages.first) and raster.count <= MAX_BANDS
        except _FAULTS:  # the decoder names the fault
            usable = False
        yield raster if usable else None


def _is_plain(page: Any) -> bool:
    """Whether a page needs no palette, turn or change of colours."""
    as_rgb = page.photometric == _YCBCR and page.compression == _JPEG
    upright = page.tags.valueof(_ORIENTATION_TAG, 1) == 1
    numbers = page.dtype is not None and page.dtype.kind in "iuf" and page.bitspersample >= 8
    flat = page.imagedepth == 1 and 0 not in page.shaped
    return (page.photometric in (_GREY, _RGB) or as_rgb) and upright and numbers and flat


def write_geotiff(
    source: object, path: Path, mask: np.ndarray, void: int, palette: np.ndarray
) -> None:
    """Write a mask as a GeoTIFF that lies where `source` does, if that is one."""
    with raster_of(source) as raster:
        if not raster or not raster.geo_tags:
            return
        tags = [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in raster.geo_tags]
    from tifffile import imwrite

    tags.append((_NO_DATA_TAG, "s", 0, str(void), True))
    colours = palette.T.astype(np.uint16) * 257
    options: dict[str, Any] = {"compression": "zlib", "tile": (256, 256), "metadata": None}
    imwrite(path, mask, photometric="palette", colormap=colours, extratags=tags, **options)
