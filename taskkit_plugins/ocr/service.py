"""`taskkit serve ocr`."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from taskkit import Answer, Service, Upload
from taskkit_plugins.ocr.command import add_model_flags, reader_of
from taskkit_plugins.ocr.reader import PageOptions
from taskkit_plugins.vision.documents import Sheet
from taskkit_plugins.vision.uploads import sheets_in


class OcrService(Service):
    """Reads uploaded images and PDFs, and answers as `taskkit ocr --json` does."""

    add_flags = staticmethod(add_model_flags)

    def __init__(self, flags: Namespace) -> None:
        self.reader = reader_of(flags)
        options = {key: (own.annotation, own) for key, own in PageOptions.model_fields.items()}
        self.settings = {**options, **self.reader.det.thresholds}

    def read(self, upload: Upload, settings: Mapping[str, Any]) -> Iterator[Sheet]:
        return sheets_in(upload, settings.get("dpi"))

    def answer(self, items: list[Sheet], settings: Mapping[str, Any]) -> Iterator[Answer]:
        for page in self.reader.stream(items, **settings):
            notes = {"notes": page.notes} if page.notes else {}  # which the command logs
            yield Answer(page.to_json() | notes, page.text, page.draw)
