"""Render a PDF's pages: a scan at its own resolution, and from any thread."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from ctypes import c_double, c_int
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from taskkit import BadSample
from taskkit_plugins.vision.images.files import fits, require_fit

DPI = 150
"""For a page that is no scan."""
_PAGES_PER_OPENING = 16
"""PDFium keeps all that it has parsed, so a document is closed now and then."""
_FEW_MARKS, _LEGIBLE_DPI = 20, 90
_INSET = 0.05
"""PDFium rounds an image's edges outwards, and resamples it if that adds a pixel."""
_PDFIUM = threading.RLock()  # it allows one thread at a time


class Pdf:
    """The pages of a file. Only the one that was used last stays open, and only until its end."""

    _open: ClassVar[dict["Pdf", Any]] = {}

    def __init__(self, source: Path | bytes) -> None:
        self._source, self._uses = source, 0
        with self._document(keep=False) as document:
            self.count = len(document)

    def render(self, index: int, dpi: int | None) -> np.ndarray:
        """Give a page as it is shown, in BGR. Without `dpi`, a scan keeps its pixels."""
        with self._page(index) as page:
            scan = None if dpi else _scan_on(page)
            return _at_own_resolution(page, scan) if scan else _at_dpi(page, dpi or DPI)

    def pixels(self, index: int, dpi: int | None) -> float:
        """Count the pixels that `render` would give at most, without rendering."""
        with self._page(index) as page:
            scan = None if dpi else _scan_on(page)
            density = scan.density.max() if scan else (dpi or DPI) / 72
            return math.prod(page.get_size()) * density**2

    def layout(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Give a page's frame, and the left, bottom, right and top of each text that it has.

        The frame takes `(x, y, 1)`, in shares of the page as it is shown, to the page's own units.
        """
        with self._page(index) as page, closing(page.get_textpage()) as text:
            origin, right, down = (_own(page, *corner) for corner in ((0, 0), (1, 0), (0, 1)))
            boxes = [text.get_rect(at) for at in range(text.count_rects())]
            return np.array([right - origin, down - origin, origin]), np.reshape(boxes, (-1, 4))

    @contextmanager
    def _page(self, index: int) -> Iterator[Any]:
        with self._document(keep=index + 1 < self.count) as document:
            try:
                with closing(document[index]) as page:
                    yield page
            except pdfium.PdfiumError:
                raise BadSample("this page is damaged; save the PDF again") from None

    @contextmanager
    def _document(self, keep: bool) -> Iterator[Any]:
        with _PDFIUM:
            document = self._open.pop(self, None)
            if self._open:
                self._open.popitem()[1].close()
            document = _opened(self._source) if document is None else document
            self._uses += 1
            try:
                yield document
            finally:
                if keep and self._uses % _PAGES_PER_OPENING:
                    self._open[self] = document
                else:
                    document.close()


def _opened(source: Path | bytes) -> Any:
    try:
        document = pdfium.PdfDocument(source)
    except FileNotFoundError:
        raise BadSample("the PDF is no longer there") from None
    except pdfium.PdfiumError as error:
        if "password" in str(error).lower():
            raise BadSample("the PDF needs a password; save a copy without one") from None
        raise BadSample("the file is damaged or no PDF; replace or remove it") from None
    document.init_forms()  # or what was typed into a form is not drawn
    return document


class _Placed(NamedTuple):
    """An image on the page as it is shown. Each is across and down, in points or per point."""

    corner: np.ndarray
    size: np.ndarray
    density: np.ndarray


def _scan_on(page: Any) -> _Placed | None:
    """Find the finest of the large images that make up a page, unless they are its backdrop."""
    images, marks, area = [], 0, math.prod(page.get_size())
    for item in page.get_objects(max_depth=4):
        if item.type == raw.FPDF_PAGEOBJ_IMAGE:
            if (image := _placed(page, item)) and image.size.prod() >= 0.02 * area:
                images.append(image)
                marks *= int(image.size.prod() < area / 2)  # it covers them
        elif item.type == raw.FPDF_PAGEOBJ_TEXT:
            marks += raw.FPDFTextObj_GetTextRenderMode(item) != raw.FPDF_TEXTRENDERMODE_INVISIBLE
        else:
            marks += item.type == raw.FPDF_PAGEOBJ_PATH
    if not images or sum(image.size.prod() for image in images) < area / 2:
        return None
    scan = max(images, key=lambda image: image.density.prod())
    stamped = marks <= _FEW_MARKS and 72 * scan.density.max() >= _LEGIBLE_DPI
    return scan if stamped or not marks else None


def _placed(page: Any, image: Any) -> _Placed | None:
    matrix, form = image.get_matrix(), image.container
    while form:
        matrix, form = matrix.multiply(form.get_matrix()), form.container
    corners = np.array([_shown(page, *matrix.on_point(x, y)) for y in (0, 1) for x in (0, 1)])
    sides, pixels = corners[1:3] - corners[0], image.get_px_size()
    if not (lengths := np.linalg.norm(sides, axis=1)).all() or not all(pixels):
        return None
    order = [1, 0] if abs(sides[0, 0]) < abs(sides[0, 1]) else [0, 1]
    return _Placed(corners.min(axis=0), lengths[order], (pixels / lengths)[order])


def _shown(page: Any, x: float, y: float) -> np.ndarray:
    """Give a point's place from the top left of the page, once that is cropped and rotated."""
    steps, across, down = 1 << 22, c_int(), c_int()
    raw.FPDF_PageToDevice(page, 0, 0, steps, steps, 0, x, y, across, down)
    return np.multiply(page.get_size(), (across.value, down.value)) / steps


def _own(page: Any, across: int, down: int) -> np.ndarray:
    x, y = c_double(), c_double()
    raw.FPDF_DeviceToPage(page, 0, 0, 1, 1, 0, across, down, x, y)
    return np.array([x.value, y.value])


def _at_dpi(page: Any, dpi: int) -> np.ndarray:
    width, height = (math.ceil(side * dpi / 72) for side in page.get_size())
    require_fit(width, height, f"lower --dpi (now {dpi})")
    return page.render(scale=dpi / 72).to_numpy()[..., :3].copy()


def _at_own_resolution(page: Any, scan: _Placed) -> np.ndarray:
    density = scan.density
    if density.max() > 1.02 * density.min():  # a fax's pixels are not square
        density = np.full(2, density.max())
    while not fits(*(size := (density * page.get_size()).round().clip(1))):
        density = density / 2
    width, height = map(int, size)
    scale = density - 2 * _INSET / scan.size
    shift = (density * scan.corner).round() + _INSET - scale * scan.corner
    matrix = raw.FS_MATRIX(scale[0], 0, 0, scale[1], *shift)
    with closing(pdfium.PdfBitmap.new_native(width, height, raw.FPDFBitmap_BGR)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
        whole = raw.FS_RECTF(0, 0, width, height)
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, whole, raw.FPDF_ANNOT)
        if page.formenv:
            raw.FPDF_FFLDraw(page.formenv, bitmap, page, 0, 0, width, height, 0, raw.FPDF_ANNOT)
        return bitmap.to_numpy().copy()
