"""Write pages as text, JSON or hOCR, or write their score."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from taskkit import printable
from taskkit_plugins.ocr import hocr
from taskkit_plugins.ocr.results import Page
from taskkit_plugins.ocr.score import Score
from taskkit_plugins.vision.documents import Sheet


class Writer(Protocol):
    """Gets every page in order, those with an error too."""

    def add(self, sheet: Sheet, page: Page) -> None: ...

    def finish(self) -> None: ...


@dataclass
class TextWriter:
    file: IO[str]
    alone: str | None
    """Each page gets a heading, unless it is all of this input."""
    count: int = 0

    def add(self, sheet: Sheet, page: Page) -> None:
        if page.error:
            return
        if page.number or self.alone is None or Path(self.alone) != Path(page.input):
            print("\n" * bool(self.count) + printable(f"==> {page.name} <=="), file=self.file)
        if page.lines:
            print(printable(page.text), file=self.file)
        self.count += 1
        self.file.flush()

    def finish(self) -> None:
        pass


@dataclass
class JsonWriter:
    file: IO[str]
    count: int = 0

    def add(self, sheet: Sheet, page: Page) -> None:
        self.file.write((",\n " if self.count else "[") + json.dumps(page.to_json()))
        self.count += 1

    def finish(self) -> None:
        self.file.write("]\n" if self.count else "[]\n")


@dataclass
class HocrWriter:
    file: IO[str]
    count: int = 0

    def __post_init__(self) -> None:
        self.file.write(hocr.HEAD)

    def add(self, sheet: Sheet, page: Page) -> None:
        self.count += 1
        if not page.error:
            self.file.write(hocr.page_element(page, self.count))

    def finish(self) -> None:
        self.file.write(hocr.FOOT)


@dataclass
class ScoreWriter:
    file: IO[str]
    score: Score
    as_json: bool

    def add(self, sheet: Sheet, page: Page) -> None:
        self.score.add(page)

    def finish(self) -> None:
        scores = self.score.finish()
        if self.as_json:
            print(json.dumps(scores), file=self.file)
            return
        for name, value in scores.items():
            shown = value if isinstance(value, int) else f"{value:.4f}"
            print(f"{name:10}  {shown}", file=self.file)
