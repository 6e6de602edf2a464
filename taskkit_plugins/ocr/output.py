"""Going through the pages, and writing the text, JSON, pictures or scores."""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from taskkit import Problems, UserError, log, printable
from taskkit_plugins.ocr.results import Page
from taskkit_plugins.ocr.score import Score
from taskkit_plugins.vision.draw import save_picture


class Output:
    """Writes to the stdout of the time it is made, so the rest can be sent elsewhere."""

    def __init__(self, as_json: bool, pictures: Path | None) -> None:
        self.stdout, self.as_json, self.pictures = sys.stdout, as_json, pictures

    def write(self, pages: Iterable[Page], score: Score | None, alone: str | None) -> None:
        """Each page's text gets a heading, unless the page is all of the input `alone`."""
        entries, total, failed = [], 0, 0
        problems = score.problems if score else Problems()
        wall, cpu = time.perf_counter(), time.process_time()
        for total, page in enumerate(pages, 1):
            if page.error:
                failed += 1
                log.warning("%s: %s", page.name, page.error)
            elif self.pictures:
                save_picture(np.asarray(page.draw())[..., ::-1], _stem(self.pictures, page, total))
            for cause, count in page.notes.items():
                problems.add(cause, page.name, count)
            if page.angle:
                problems.add(
                    f"a page lay turned by {page.angle} degrees, and is read so", page.name
                )
            if score:
                score.add(page)
            elif self.as_json:
                entries.append(json.dumps(page.to_json()))
            elif not page.error:
                if page.number or alone is None or Path(alone) != Path(page.input):
                    self._print("\n" * (total - failed > 1) + f"==> {page.name} <==")
                if page.lines:
                    self._print(page.text)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        for line in problems.lines():
            log.warning("%s", line)
        log.info("Pages read: %d, in %.1f s (%.1f s of CPU)", total - failed, wall, cpu)
        if self.pictures and total > failed:
            log.info("Drew them in %s", self.pictures)
        if score:
            self._print_scores(score.summary() | ({"skipped": failed} if failed else {}))
        elif self.as_json:
            self._print("[" + ",\n ".join(entries) + "]")
        if failed:
            raise UserError(
                f"{failed} of {total} pages or files could not be read; they are named above."
            )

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
