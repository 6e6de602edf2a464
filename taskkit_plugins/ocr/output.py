"""Going through the pages, and writing the text, JSON, pictures or scores."""

import json
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from taskkit import SkipSample, UserError, log, printable
from taskkit_plugins.ocr.pages import Page
from taskkit_plugins.ocr.reader import Reader, Word
from taskkit_plugins.ocr.score import Score
from taskkit_plugins.vision.draw import GREEN, RED, Canvas, lettering, save_picture
from taskkit_plugins.vision.geometry import Affine

_DOUBTFUL = 0.8
_BLACK = (0, 0, 0)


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
            shown = reader.decoded(page.image, reader.det, [])
            save_picture(side_by_side(shown, words), _stem(self.pictures, page, position))
        height, width = page.image.shape[:2]
        text = "\n".join(" ".join(word.text for word in line) for line in lines)
        placed = [asdict(word) | {"line": at} for at, line in enumerate(lines) for word in line]
        return entry | {"width": width, "height": height, "text": text, "words": placed}

    def _print_scores(self, scores: dict[str, float]) -> None:
        if self.as_json:
            self._print(json.dumps(scores))
            return
        for name, value in scores.items():
            self._print(f"{name:10}  {value if isinstance(value, int) else f'{value:.4f}'}")

    def _print(self, text: str) -> None:
        print(printable(text), file=self.stdout, flush=True)


def _stem(folder: Path, page: Page, position: int) -> Path:
    """Numbered, so that pictures sort like the output and none replaces another."""
    suffix = f"-page{page.number}" if page.number else ""
    return folder / f"{position:04d}-{Path(page.input).stem[:60]}{suffix}"


def side_by_side(image: np.ndarray, words: list[Word]) -> np.ndarray:
    """The page with its boxes, beside a blank one with what was read. Doubtful words are red."""
    sheet = np.full_like(image, 255)
    sheet[:, 0] = 128
    sure = [word for word in words if word.confidence >= _DOUBTFUL]
    doubtful = [word for word in words if word.confidence < _DOUBTFUL]
    for group, outline, ink in ((sure, GREEN, _BLACK), (doubtful, RED, RED)):
        image = Canvas(image).polygons([word.box for word in group], outline).image
        for word in group:
            _write(sheet, word, ink)
    return np.hstack([image, sheet])


def _write(sheet: np.ndarray, word: Word, colour: tuple[int, int, int]) -> None:
    quad = word.quad
    axes = np.stack([quad[1] - quad[0], quad[3] - quad[0]], axis=1)
    sides = np.linalg.norm(axes, axis=0)
    left, top, width, height = cv2.boundingRect(quad.clip(0))
    under = sheet[top : top + height, left : left + width]
    if under.size and sides.all():
        ink, axes = lettering(word.text, 0.9 * sides[1], sides[0]), axes / sides
        start = (quad.mean(axis=0) - axes @ ink.shape[::-1] / 2 - (left, top)).round()
        place = Affine(ink.shape).then(np.column_stack([axes, start]).tolist(), under.shape[:2])
        cover = place.image(ink)[..., None] / 255
        under[:] = under * (1 - cover) + np.array(colour) * cover
