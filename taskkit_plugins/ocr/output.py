"""Going through the pages, and writing the text, JSON, pictures or scores."""

import json
import logging
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from taskkit import SkipSample, UserError, printable
from taskkit_plugins.ocr.draw import side_by_side
from taskkit_plugins.ocr.pages import Page
from taskkit_plugins.ocr.reader import Reader, Word
from taskkit_plugins.ocr.score import Score
from taskkit_plugins.vision.draw import save_picture

log = logging.getLogger("taskkit")


class Output:
    """Writes to the stdout of the time it is made, so the rest can be sent elsewhere."""

    def __init__(self, as_json: bool, pictures: Path | None, scoring: bool) -> None:
        self.stdout, self.as_json, self.pictures = sys.stdout, as_json, pictures
        self.score = Score() if scoring else None

    def write(self, reader: Reader, pages: Iterable[Page], alone: str | None) -> None:
        """Each page's text gets a heading, unless the page is all of the input `alone`."""
        entries, total, failed = [], 0, 0
        wall, cpu = time.perf_counter(), time.process_time()
        for total, page in enumerate(pages, 1):
            entry = self._read(reader, page, total)
            if "error" in entry:
                failed += 1
                log.warning("%s: %s", page.name, entry["error"])
            if self.score:
                continue
            if self.as_json:
                entries.append(json.dumps(entry))
            elif "error" not in entry:
                if page.number or alone is None or Path(alone) != Path(page.input):
                    self._print("\n" * (total - failed > 1) + f"==> {page.name} <==")
                if entry["text"]:
                    self._print(entry["text"])
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        for line in reader.problems.lines():
            log.warning("%s", line)
        log.info("Pages read: %d, in %.1f s (%.1f s of CPU)", total - failed, wall, cpu)
        if self.pictures and total > failed:
            log.info("Drew them in %s", self.pictures)
        if self.score:
            self._print_scores(self.score.summary() | ({"skipped": failed} if failed else {}))
        elif self.as_json:
            self._print("[" + ",\n ".join(entries) + "]")
        if failed:
            raise UserError(
                f"{failed} of {total} pages or files could not be read; they are named above."
            )

    def _read(self, reader: Reader, page: Page, position: int) -> dict[str, Any]:
        entry = {"input": page.input, "page": page.number}
        if page.image is None:
            return entry | {"error": page.error}
        try:
            lines = reader.read(page.image, page.name)
        except SkipSample as error:
            return entry | {"error": error.cause}
        words = [word for line in lines for word in line]
        if not words:
            reader.problems.add("no text was found on a page", page.name)
        if self.score and page.truth:
            self.score.add(page.truth, words)
        if self.pictures:
            save_picture(side_by_side(page.image, words), _stem(self.pictures, page, position))
        return entry | {
            "width": page.image.shape[1],
            "height": page.image.shape[0],
            "text": "\n".join(map(_text, lines)),
            "words": [
                asdict(word) | {"line": at} for at, line in enumerate(lines) for word in line
            ],
        }

    def _print_scores(self, scores: dict[str, float]) -> None:
        if self.as_json:
            self._print(json.dumps(scores))
            return
        for name, value in scores.items():
            self._print(f"{name:10}  {value if isinstance(value, int) else f'{value:.4f}'}")

    def _print(self, text: str) -> None:
        print(printable(text), file=self.stdout, flush=True)


def _text(line: list[Word]) -> str:
    return " ".join(word.text for word in line)


def _stem(folder: Path, page: Page, position: int) -> Path:
    """Numbered, so that pictures sort like the output and none replaces another."""
    suffix = f"-page{page.number}" if page.number else ""
    return folder / f"{position:04d}-{Path(page.input).stem[:60]}{suffix}"
