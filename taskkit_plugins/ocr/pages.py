"""Images, folders and PDFs as decoded pages, one at a time."""

import io
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import BadSample, SkipSample, UserError, listing, log
from taskkit_plugins.vision import files_under, head, is_image
from taskkit_plugins.vision.images import MAX_PIXELS, decode, opened, read_deep
from taskkit_plugins.vision.labels import Regions

MAX_SIDE = 32_000  # OpenCV warps nothing larger
FAULTS = (SkipSample, UserError)


@dataclass(frozen=True)
class Page:
    """An `image` as `read_deep` gives it, or an `error`. `number` counts a file's pages from 1."""

    input: str
    number: int | None = None
    image: np.ndarray | None = None
    error: str = ""
    truth: Regions | None = None

    @property
    def name(self) -> str:
        return f"{self.input} page {self.number}" if self.number else self.input


def attempt(source: str, number: int | None, read: Callable[[], np.ndarray]) -> Page:
    """The page that `read` gives, or its fault."""
    try:
        image = read()
        _limit(image.shape[1], image.shape[0], "scale it down")
        return Page(source, number, image)
    except FAULTS as error:
        return Page(source, number, error=cause_of(error, source))


def cause_of(error: Exception, source: str) -> str:
    return str(error).removeprefix(f"{source}: ")


def pages_of(inputs: Iterable[str], dpi: int) -> Iterator[Page]:
    for name in inputs:
        path = Path(name).expanduser()
        if not path.exists():
            yield Page(name, error=f"no such file or folder; relative paths start at {Path.cwd()}")
            continue
        files = _readable_in(path) if path.is_dir() else [path]
        if not files:
            yield Page(name, error="this folder holds no images or PDFs")
        for file in files:
            try:
                is_pdf = head(file, 1024).lstrip().startswith("%PDF-")
                is_pdf = is_pdf or file.suffix.lower() == ".pdf"
                yield from _pdf(file, dpi) if is_pdf else _image(file)
            except FAULTS as error:
                yield Page(str(file), error=cause_of(error, str(file)))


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


def _image(path: Path) -> Iterator[Page]:
    with opened(path) as image:
        try:
            count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        except TypeError:  # Pillow's word for a page whose header is cut off
            raise EOFError from None
    if count == 1:
        yield attempt(str(path), None, partial(read_deep, path))
    else:
        for index in range(count):
            yield attempt(str(path), index + 1, partial(_frame, path, index))


def _frame(path: Path, index: int) -> np.ndarray:
    """By way of a file of its own, so that it is decoded like any other image."""
    alone = io.BytesIO()
    with opened(path) as image:
        image.seek(index)
        _limit(image.width, image.height, "scale it down")
        image.copy().save(alone, "TIFF", compression="raw")
    return read_deep(alone.getvalue())


def _pdf(path: Path, dpi: int) -> Iterator[Page]:
    import pypdfium2 as pdfium

    def render(document: Any, index: int) -> np.ndarray:
        try:
            with closing(document[index]) as page:
                width, height = (math.ceil(side * dpi / 72) for side in page.get_size())
                _limit(width, height, f"lower --dpi (now {dpi})")
                return decode(page.render(scale=dpi / 72).to_numpy().copy())
        except pdfium.PdfiumError:
            raise BadSample("this page is damaged; save the PDF again") from None

    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        if "password" in str(error).lower():
            raise BadSample("the PDF needs a password; save a copy without one") from None
        raise BadSample("the file is damaged or no PDF; replace or remove it") from None
    with closing(document):
        document.init_forms()  # or what was typed into a form is not drawn
        for index in range(len(document)):
            yield attempt(str(path), index + 1, partial(render, document, index))
