"""Gather the original pages, and put their text under them.

Images and text wait on disk, and qpdf copies a PDF's pages one stream at a time, so memory does not
grow with the scans.
"""

import mmap
import shutil
import zlib
from pathlib import Path

import numpy as np
import pikepdf
from pikepdf import Name

from taskkit import Problems, SkipSample, UserError, printable
from taskkit_plugins.ocr.pdf.images import add_image_page
from taskkit_plugins.ocr.pdf.text import FONT, InvisibleText
from taskkit_plugins.ocr.results import Page, Word
from taskkit_plugins.vision.documents import Sheet

_PART_BYTES = 4 << 20
_HAS_TEXT = "a page has text already; that is kept, and only the words elsewhere are added"
_SIGNED = "a PDF is signed, and the signature does not hold for the searchable copy"
_DAMAGED = "a PDF is too damaged to copy; pictures of its pages take their place"
_JOINED = "a PDF's {} not kept when several inputs are joined; read it alone to keep all"


class PdfWriter:
    """Writes `path`, and uses the rest of its folder as room to work in."""

    def __init__(self, path: Path, problems: Problems) -> None:
        self._path, self._problems = path, problems
        self._text, self._layers = InvisibleText(), path.with_name("layers")
        self._lengths: list[int] = []
        self._parts: list[Path] = []  # the PDFs whose pages make up the output
        self._images: pikepdf.Pdf | None = None
        self._image_bytes, self._copying = 0, False
        self._lost_if_joined: list[tuple[str, str]] = []

    def add(self, sheet: Sheet, page: Page) -> None:
        """A PDF's page that could not be read is kept, without text."""
        if sheet.pdf and sheet.number == 1:
            self._copying = self._begin(Path(sheet.input), sheet.pdf.count)
        if sheet.pdf and self._copying:
            layer = b"" if page.error else self._layer_of_pdf(sheet, page)
        elif page.error:
            return
        else:
            layer = self._add_image(sheet, page)
        with self._layers.open("ab") as file:
            self._lengths.append(file.write(zlib.compress(layer)))

    def finish(self) -> None:
        self._save_images()
        if not self._parts:
            return
        try:
            with pikepdf.open(self._joined()) as pdf, self._layers.open("rb") as layers:
                font = self._text.font(pdf)
                for page, length in zip(pdf.pages, self._lengths, strict=True):
                    page.add_resource(font, Name.Font, Name(self._text.name))
                    # Put first, it is free of whatever state the page's own content leaves.
                    layer = pikepdf.Stream(pdf, layers.read(length), Filter=Name.FlateDecode)
                    page.contents_add(layer, prepend=True)
                with self._path.open("wb") as file:
                    pdf.save(
                        file,
                        fix_metadata_version=False,
                        object_stream_mode=pikepdf.ObjectStreamMode.disable,
                        encryption=pdf.is_encrypted,
                    )
        except (pikepdf.PdfError, RuntimeError, ValueError) as error:
            raise UserError(
                f"The PDF cannot be put together ({error}). Check that the inputs are unchanged, "
                "and that the disk has room."
            ) from None

    def _begin(self, path: Path, count: int) -> bool:
        """Take a PDF as the next part, if qpdf finds the pages that were read."""
        try:
            with pikepdf.open(path) as pdf:
                sound = len(pdf.pages) == count
                signed = _is_signed(pdf)
                has = {
                    "bookmarks are": "/First" in pdf.Root.get(Name.Outlines, {}),
                    "tags are": Name.StructTreeRoot in pdf.Root,
                    "attachments are": len(pdf.attachments),
                    "restrictions are": pdf.is_encrypted,
                }
        except (pikepdf.PdfError, pikepdf.PasswordError, TypeError, ValueError):
            sound = False
        if not sound:
            self._problems.add(_DAMAGED, str(path))
            return False
        if signed:
            self._problems.add(_SIGNED, str(path))
        self._lost_if_joined += [(_JOINED.format(what), str(path)) for what in has if has[what]]
        self._save_images()
        self._parts.append(path)
        return True

    def _layer_of_pdf(self, sheet: Sheet, page: Page) -> bytes:
        assert sheet.pdf and sheet.number
        try:
            frame, taken = sheet.pdf.layout(sheet.number - 1)
        except SkipSample as error:
            self._problems.add(f"a page gets no text: {error.cause}", page.name)
            return b""
        if len(taken):
            self._problems.add(_HAS_TEXT, page.name)
        return self._layer(page, frame, taken)

    def _add_image(self, sheet: Sheet, page: Page) -> bytes:
        if self._images is None:
            self._images, self._image_bytes = pikepdf.new(), 0
            self._parts.append(self._path.with_name(f"{len(self._parts)}.pdf"))
        try:
            width, height, size = add_image_page(self._images, sheet, page)
        except SkipSample as error:
            raise UserError(f"{page.name}: {error}") from None
        self._image_bytes += size
        if self._image_bytes > _PART_BYTES:
            self._save_images()
        return self._layer(
            page, np.array([[width, 0], [0, -height], [0, height]]), np.empty((0, 4))
        )

    def _layer(self, page: Page, frame: np.ndarray, taken: np.ndarray) -> bytes:
        frame = frame / [[page.width], [page.height], [1]]
        lines = [
            [word for word in line.words if _is_free(word, frame, taken)] for line in page.lines
        ]
        return self._text.content(lines, frame)

    def _save_images(self) -> None:
        if self._images is not None:
            with self._images as pdf:
                pdf.save(self._parts[-1])
        self._images = None

    def _joined(self) -> Path:
        if len(self._parts) == 1:
            return self._parts[0]
        for cause, name in self._lost_if_joined:
            self._problems.add(cause, name)
        joined, files = self._path.with_name("joined.pdf"), []
        for at, part in enumerate(self._parts):
            name = str(part.resolve())
            if printable(name) != name:  # qpdf takes only names in UTF-8
                name = shutil.copyfile(name, str(joined.with_name(f"{at}.pdf")))
            files += [name, "1-z"]
        # `Pdf.pages.extend` would hold every image in memory.
        flags = ["--empty", "--no-warn", "--warning-exit-0", "--stream-data=preserve"]
        pikepdf.Job(["qpdf", *flags, "--pages", *files, "--", str(joined)]).run()
        return joined


def _is_signed(pdf: pikepdf.Pdf) -> bool:
    form = pdf.Root.get(Name.AcroForm)
    return isinstance(form, pikepdf.Dictionary) and bool(int(form.get(Name.SigFlags, 0)) & 1)


def _is_free(word: Word, frame: np.ndarray, taken: np.ndarray) -> bool:
    """Whether less than a quarter of a word lies on the boxes of text that the page has."""
    if not len(taken):
        return True
    corners = np.c_[word.box, np.ones(4)] @ frame
    low, high = corners.min(axis=0), corners.max(axis=0)
    shared = (np.minimum(high, taken[:, 2:]) - np.maximum(low, taken[:, :2])).clip(0)
    return bool(shared.prod(axis=1).sum() < (high - low).prod() / 4)


def require_replaceable(out: Path) -> None:
    """Refuse a PDF that was not written here: `--out *.pdf` would name somebody's scan."""
    if out.is_file() and out.stat().st_size:
        with out.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.rfind(FONT.encode()) < 0:
                raise UserError(
                    f"--out {out}: this file exists, and is no earlier output. Name another, or "
                    "remove it."
                )
