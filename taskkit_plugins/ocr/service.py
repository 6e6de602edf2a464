"""`taskkit serve ocr`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from taskkit import Answer, Service, Upload
from taskkit_plugins.ocr.command import add_model_flags, reader_of
from taskkit_plugins.vision.documents import Sheet
from taskkit_plugins.vision.uploads import sheets_in

_Angle = Annotated[
    Literal[0, 90, 180, 270],
    BeforeValidator(lambda text: int(text) if str(text).isdecimal() else text),
]
_OPTIONS = {
    "min_confidence": (float, Field(0.0, ge=0, le=1, description="Leave out boxes below this")),
    "columns": (bool, Field(False, description="Read column by column, not across the page")),
    "angle": (_Angle | None, Field(None, description="Of all pages; worked out if not given")),
    "dpi": (int | None, Field(None, ge=10, le=1200, description="For PDF pages")),
}


class OcrService(Service):
    """Reads uploaded images and PDFs, and answers as `taskkit ocr --json` does."""

    add_flags = staticmethod(add_model_flags)

    def __init__(self, flags: Namespace) -> None:
        self.reader = reader_of(flags)
        self.settings = {**_OPTIONS, **self.reader.det.thresholds}

    def read(self, upload: Upload, settings: Mapping[str, Any]) -> Iterator[Sheet]:
        return sheets_in(upload, settings.get("dpi"))

    def answer(self, items: list[Sheet], settings: Mapping[str, Any]) -> Iterator[Answer]:
        for page in self.reader.stream(items, **settings):
            notes = {"notes": page.notes} if page.notes else {}  # which the command logs
            yield Answer(page.to_json() | notes, page.text, page.draw)
