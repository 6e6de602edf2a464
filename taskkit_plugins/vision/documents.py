"""Files, folders, bytes, arrays and PDFs as sheets: pages that are decoded when wanted."""

import io
import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from taskkit import BadSample, SkipSample, UserError, listing, log
from taskkit_plugins.vision.discover.folder import files_under
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.images import MAX_PIXELS, decode, opened, read_deep
from taskkit_plugins.vision.images.files import stream

__all__ = ["Sheet", "sheets_of"]

MAX_SIDE = 32_000  # OpenCV warps nothing larger
FAULTS = (SkipSample, UserError)
_PDFIUM = threading.RLock()  # it allows one thread at a time


@dataclass(frozen=True)
class Sheet:
    """A page of an input. `number` counts a file's pages from 1, and is None for a lone image."""

    input: str
    number: int | None
    read: Callable[[], np.ndarray]

    @property
    def name(self) -> str:
        return f"{self.input} page {self.number}" if self.number else self.input

    def image(self) -> np.ndarray:
        """Decode it anew, as `read_deep` does. Any fault of the input is a `BadSample`."""
        try:
            image = self.read()
            _limit(image.shape[1], image.shape[0], "scale it down")
        except FAULTS as error:
            raise BadSample(str(error).removeprefix(f"{self.input}: ")) from None
        return image

    @classmethod
    def faulty(cls, name: str, cause: object) -> "Sheet":
        def read() -> np.ndarray:
            raise BadSample(str(cause))

        return cls(name, None, read)


def sheets_of(item: Any, dpi: int | None = None) -> Iterator[Sheet]:
    """List the pages of a path, a folder, bytes, a file object, a Pillow image or a BGR array."""
    if isinstance(item, np.ndarray):
        yield Sheet("<array>", None, partial(read_deep, item))
    elif isinstance(item, Image.Image):
        yield Sheet("<image>", None, partial(_from_pillow, item))
    elif isinstance(item, bytes | bytearray | memoryview):
        yield from _in_file("<bytes>", bytes(item), dpi)
    elif hasattr(item, "read"):
        yield from _in_file(str(getattr(item, "name", "<file>")), item.read(), dpi)
    elif not isinstance(item, str | os.PathLike):
        raise UserError(
            f"Cannot read a {type(item).__name__}; pass a path, bytes, a file object, a Pillow "
            "image or a BGR array."
        )
    elif not (path := Path(item).expanduser()).exists():
        yield Sheet.faulty(
            str(item), f"no such file or folder; relative paths start at {Path.cwd()}"
        )
    elif not (files := _readable_in(path) if path.is_dir() else [path]):
        yield Sheet.faulty(str(item), "this folder holds no images or PDFs")
    else:
        for file in files:
            yield from _in_file(str(file), file, dpi)


def _in_file(name: str, source: Path | bytes, dpi: int | None) -> list[Sheet]:
    try:
        with stream(source) as file:
            is_pdf = file.read(1024).lstrip().startswith(b"%PDF-") or name.lower().endswith(".pdf")
        return _pdf(name, source, dpi or 150) if is_pdf else _image(name, source)
    except FAULTS as error:
        return [Sheet.faulty(name, error)]


def _readable_in(folder: Path) -> list[Path]:
    usable = {file: is_image(file) or file.suffix.lower() == ".pdf" for file in files_under(folder)}
    if others := [file for file in usable if not usable[file]]:
        log.warning("%s: not read, by their suffixes: %s", folder, listing(others, 3))
    return [folder / file for file in usable if usable[file]]


def _limit(width: float, height: float, remedy: str) -> None:
    if not (width * height <= MAX_PIXELS and max(width, height) <= MAX_SIDE):
        raise BadSample(
            f"{width:.0f} x {height:.0f} pixels is over the limit of {MAX_PIXELS // 10**6} "
            f"million, or {MAX_SIDE} a side; {remedy}"
        )


def _image(name: str, source: Path | bytes) -> list[Sheet]:
    with opened(source) as image:
        try:
            count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        except TypeError:  # Pillow's word for a page whose header is cut off
            raise EOFError from None
    if count == 1:
        return [Sheet(name, None, partial(read_deep, source))]
    return [Sheet(name, index + 1, partial(_frame, source, index)) for index in range(count)]


def _frame(source: Path | bytes, index: int) -> np.ndarray:
    with opened(source) as image:
        image.seek(index)
        return _from_pillow(image)


def _from_pillow(image: Image.Image) -> np.ndarray:
    """By way of a file of its own, so that it is decoded like any other image."""
    _limit(image.width, image.height, "scale it down")
    image.copy().save(alone := io.BytesIO(), "TIFF", compression="raw")
    return read_deep(alone.getvalue())


def _pdf(name: str, source: Path | bytes, dpi: int) -> list[Sheet]:
    with _document(source) as document:
        count = len(document)
    return [Sheet(name, index + 1, partial(_render, source, index, dpi)) for index in range(count)]


@contextmanager
def _document(source: Path | bytes) -> Iterator[Any]:
    import pypdfium2 as pdfium

    with _PDFIUM:
        try:
            document = pdfium.PdfDocument(source)
        except pdfium.PdfiumError as error:
            if "password" in str(error).lower():
                raise BadSample("the PDF needs a password; save a copy without one") from None
            raise BadSample("the file is damaged or no PDF; replace or remove it") from None
        with closing(document):
            try:
                yield document
            except pdfium.PdfiumError:
                raise BadSample("this page is damaged; save the PDF again") from None


def _render(source: Path | bytes, index: int, dpi: int) -> np.ndarray:
    with _document(source) as document:
        document.init_forms()  # or what was typed into a form is not drawn
        with closing(document[index]) as page:
            width, height = (math.ceil(side * dpi / 72) for side in page.get_size())
            _limit(width, height, f"lower --dpi (now {dpi})")
            return decode(page.render(scale=dpi / 72).to_numpy().copy())
