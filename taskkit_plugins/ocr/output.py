"""Send each page to the outputs that the command asked for."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import numpy as np

from taskkit import Problems, UserError, counted, log
from taskkit_plugins.ocr.destination import staged
from taskkit_plugins.ocr.labels import LabelWriter
from taskkit_plugins.ocr.results import Page
from taskkit_plugins.ocr.score import Score
from taskkit_plugins.ocr.writers import HocrWriter, JsonWriter, ScoreWriter, TextWriter, Writer
from taskkit_plugins.vision.documents import Sheet
from taskkit_plugins.vision.draw import save_picture


@dataclass
class Output:
    """Writes to `out`, or to the stdout of the time it is made, so the rest can go elsewhere."""

    format: str
    out: Path | None = None
    pictures: Path | None = None
    labels: Path | None = None
    alone: str | None = None
    """The input, if there is only one."""
    stdout: IO[str] = field(default_factory=lambda: sys.stdout)

    def __post_init__(self) -> None:
        if self.format == "pdf" and self.out:
            if not find_spec("pikepdf"):
                raise UserError(
                    "Writing a PDF needs pikepdf, which is not installed. Install taskkit with its "
                    "`pdf` extra, or run:\n  python -m pip install pikepdf"
                )
            from taskkit_plugins.ocr.pdf.writer import require_replaceable

            require_replaceable(self.out)

    def write(self, pages: Iterable[tuple[Sheet, Page]], score: Score | None = None) -> None:
        """If no page can be read, `out` is left as it was."""
        problems, total, failed = score.problems if score else Problems(), 0, 0
        wall, cpu = time.perf_counter(), time.process_time()
        with ExitStack() as stack:
            writer, labels = self._writer(stack, score, problems), self._label_writer(stack)
            for total, (sheet, page) in enumerate(pages, 1):
                failed += bool(page.error)
                _tell(page, problems)
                if self.pictures and not page.error:
                    picture = np.asarray(page.draw())[..., ::-1]
                    save_picture(picture, self.pictures / _stem(page, total))
                if labels and not page.error:
                    labels.add(sheet, page, _stem(page, total))
                writer.add(sheet, page)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            try:
                if self.out and failed == total:
                    raise UserError(f"No page could be read, so {self.out} is not written.")
                writer.finish()
            finally:
                for line in problems.lines():
                    log.warning("%s", line)
        log.info("Pages read: %d, in %.1f s (%.1f s of CPU)", total - failed, wall, cpu)
        if total > failed:
            self._say_where(total - failed)
        if failed:
            raise UserError(
                f"{failed} of {total} {'page or file' if total == 1 else 'pages or files'} could "
                "not be read; see above."
            )

    def _writer(self, stack: ExitStack, score: Score | None, problems: Problems) -> Writer:
        path = stack.enter_context(staged(self.out, "--out")) if self.out else None
        if path and self.format == "pdf":
            from taskkit_plugins.ocr.pdf.writer import PdfWriter

            return PdfWriter(path, problems)
        file = self.stdout
        if path:
            file = stack.enter_context(path.open("w", encoding="utf-8"))
        elif self.format != "text":
            file = stack.enter_context(_whole(self.stdout))
        if score:
            return ScoreWriter(file, score, self.format == "json")
        if self.format == "text":
            return TextWriter(file, self.alone)
        return JsonWriter(file) if self.format == "json" else HocrWriter(file)

    def _label_writer(self, stack: ExitStack) -> LabelWriter | None:
        if not self.labels:
            return None
        folder = stack.enter_context(staged(self.labels, "--labels"))
        return LabelWriter(folder, self.labels.resolve().name)

    def _say_where(self, count: int) -> None:
        if self.out:
            log.info("Wrote %s", self.out)
        if self.pictures:
            log.info("Drew them in %s", self.pictures)
        if self.labels:
            log.info(
                "Labelled %s in %s. Correct them in PPOCRLabel, then train with --data %s",
                *(counted(count, "page"), self.labels, self.labels),
            )


@contextmanager
def _whole(stdout: IO[str]) -> Iterator[IO[str]]:
    """Give a file on disk, so that stdout gets a whole document or none, in any encoding."""
    with tempfile.TemporaryFile("w+", encoding="ascii", errors="xmlcharrefreplace") as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, stdout)
        stdout.flush()


def _tell(page: Page, problems: Problems) -> None:
    if page.error:
        log.warning("%s: %s", page.name, page.error)
    for cause, count in page.notes.items():
        problems.add(cause, page.name, count)
    if page.angle:
        problems.add(f"a page lay turned by {page.angle} degrees, and is read so", page.name)


def _stem(page: Page, position: int) -> str:
    """Numbered, so that files sort like the output and none replaces another."""
    suffix = f"-page{page.number}" if page.number else ""
    return f"{position:04d}-{Path(page.input).stem[:60]}{suffix}"
