"""Files, folders, bytes, arrays and PDFs as sheets: pages that are decoded when wanted."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageOps

from taskkit import BadSample, Sample, SkipSample, UserError, listing, log
from taskkit_plugins.vision.discover.folder import files_under
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.images import files, opened, read_deep
from taskkit_plugins.vision.images.files import require_fit, stream
from taskkit_plugins.vision.images.rasters import raster_of
from taskkit_plugins.vision.images.sources import Deferred, Pixels

if TYPE_CHECKING:
    from taskkit_plugins.vision.pdfs import Pdf

__all__ = ["Sheet", "sheets_of"]

FAULTS = (SkipSample, UserError)
_Source = Path | bytes | np.ndarray


@dataclass(frozen=True)
class Sheet:
    """A page of an input. `number` counts a file's pages from 1, and is None for a lone image."""

    input: str
    number: int | None
    read: Callable[[], np.ndarray]
    source: _Source | None = field(default=None, repr=False, compare=False)
    """The file or array that it is from."""
    pdf: "Pdf | None" = field(default=None, repr=False, compare=False)
    """That file's pages, if it is a PDF."""

    @property
    def name(self) -> str:
        return f"{self.input} page {self.number}" if self.number else self.input

    def image(self) -> np.ndarray:
        """Decode it anew, as `read_deep` does. Any fault of the input is a `BadSample`."""
        try:
            image = self.read()
            require_fit(image.shape[1], image.shape[0])
        except FAULTS as error:
            raise BadSample(str(error).removeprefix(f"{self.input}: ")) from None
        return image

    def sample(self) -> Sample:
        """Give it as a sample to predict from. Nothing is decoded yet."""
        meta: dict[str, Any] = {"source": self.name}
        if self.source is not None and not self.number:
            return {"image": self.source, "meta": meta}
        if self.number:
            meta["stem"] = f"{Path(self.input).stem[:48]}-page{self.number}"
        held = len(self.source) if isinstance(self.source, bytes) else 0
        held //= self.pdf.count if self.pdf else 1
        return {"image": Deferred(self.image, held), "meta": meta}

    @classmethod
    def faulty(cls, name: str, cause: object) -> "Sheet":
        def read() -> np.ndarray:
            raise BadSample(str(cause))

        return cls(name, None, read)


def sheets_of(item: Any, dpi: int | None = None, *, frames: bool = True) -> Iterator[Sheet]:
    """List the pages of a path, a folder, bytes, a file object, a Pillow image or a BGR array.

    Without `dpi`, a PDF's scans keep their resolution. Without `frames`, a TIFF is one image.
    """
    if isinstance(item, Sheet):
        yield item
    elif isinstance(item, np.ndarray):
        # It is read later, and a camera may have filled it again by then.
        yield _lone("<array>", item if isinstance(item, Pixels) else item.copy())
    elif isinstance(item, Image.Image):
        yield _of_pillow(item)
    elif isinstance(item, bytes | bytearray | memoryview):
        yield from _in_file("<bytes>", bytes(item), dpi, frames)
    elif hasattr(item, "read"):
        name = item.name if isinstance(getattr(item, "name", None), str) else "<file>"
        yield from _in_file(name, _content(name, item), dpi, frames)
    elif not isinstance(item, str | os.PathLike):
        raise UserError(
            f"Cannot read a {type(item).__name__}; pass a path, bytes, a file object, a Pillow "
            "image or a BGR array."
        )
    elif not (path := Path(item).expanduser()).exists():
        yield Sheet.faulty(
            str(item), f"no such file or folder; relative paths start at {Path.cwd()}"
        )
    elif not (paths := _readable_in(path) if path.is_dir() else [path]):
        yield Sheet.faulty(str(item), "this folder holds no images or PDFs")
    else:
        for file in paths:
            yield from _in_file(str(file), file, dpi, frames)


def _content(name: str, file: Any) -> bytes:
    try:
        content = "" if isinstance(file, io.TextIOBase) else file.read()
    except (OSError, ValueError) as error:
        raise UserError(f'{name}: cannot be read ({error}); open it with mode "rb".') from None
    if isinstance(content, str):
        raise UserError(f'{name}: this file is open in text mode; open it with mode "rb".')
    return bytes(content)


def _readable_in(folder: Path) -> list[Path]:
    usable = {file: is_image(file) or file.suffix.lower() == ".pdf" for file in files_under(folder)}
    if others := [file for file in usable if not usable[file]]:
        log.warning("%s: not read, by their suffixes: %s", folder, listing(others, 3))
    return [folder / file for file in sorted(usable, key=_page_order) if usable[file]]


def _page_order(file: PurePath) -> list[str]:
    """Compare the numbers in a name by value, so that `page2` comes before `page10`."""
    return [re.sub("[0-9]+", lambda number: number[0].zfill(20), part) for part in file.parts]


def _lone(name: str, source: _Source) -> Sheet:
    return Sheet(name, None, partial(read_deep, source), source)


def _in_file(name: str, source: Path | bytes, dpi: int | None, frames: bool) -> list[Sheet]:
    try:
        if _is_pdf(name, source):
            return _pdf(name, source, dpi)
        return _frames(name, source) if frames else [_lone(name, source)]
    except FAULTS as error:
        return [Sheet.faulty(name, error)]


def _is_pdf(name: str, source: Path | bytes) -> bool:
    if isinstance(source, Path) and not source.is_file():  # a pipe can be read only once
        return False
    with suppress(BadSample), stream(source) as file:  # decoding it names the fault
        return file.read(1024).lstrip().startswith(b"%PDF-") or name.lower().endswith(".pdf")
    return False


def _pdf(name: str, source: Path | bytes, dpi: int | None) -> list[Sheet]:
    from taskkit_plugins.vision.pdfs import Pdf  # PDFium loads slowly

    pdf = Pdf(source)
    return [
        Sheet(name, index + 1, partial(pdf.render, index, dpi), source, pdf)
        for index in range(pdf.count)
    ]


def _frames(name: str, source: Path | bytes) -> list[Sheet]:
    with raster_of(source) as raster:
        if raster and (raster.geo_tags or raster.count > 1 and not raster.is_picture):
            return [_lone(name, source)]
    with opened(source) as image:
        try:
            count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        except TypeError:  # Pillow's word for a page whose header is cut off
            raise EOFError from None
    if count == 1:
        return [_lone(name, source)]
    return [Sheet(name, at + 1, partial(_frame, source, at), source) for at in range(count)]


def _frame(source: Path | bytes, index: int) -> np.ndarray:
    with opened(source) as image:
        image.seek(index)
        return _pixels(image)


def _of_pillow(image: Image.Image) -> Sheet:
    """Its pixels are taken now, since its owner may close it, or move on to its next frame."""
    try:
        return _lone("<image>", _pixels(image))
    except FAULTS as error:
        return Sheet.faulty("<image>", error)
    except (*files.FAULTS, AssertionError, AttributeError):  # the last two are for a closed file
        return Sheet.faulty("<image>", "the image is damaged, or its file was closed too early")


def _pixels(image: Image.Image) -> np.ndarray:
    """By way of a file of its own, so that it is decoded like any other image."""
    require_fit(image.width, image.height)
    image = ImageOps.exif_transpose(image)
    if not image.mode.startswith(("I", "F")):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.save(alone := io.BytesIO(), "TIFF", compression="raw")
    return read_deep(alone.getvalue())
