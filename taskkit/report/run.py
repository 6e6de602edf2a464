"""An evaluation that also writes a report, the details, or both."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from taskkit import distributed, runtime
from taskkit.config.job import Split
from taskkit.files import write_atomically
from taskkit.inference.scoring import Scores
from taskkit.inference.stored import Stored
from taskkit.logs import filtered, log
from taskkit.report.files import REMEDY, write_page
from taskkit.report.reviewing import Findings, ReviewingScorer

_CHUNK = 1 << 22
_MAX_WARNINGS = 20


def score_and_report(
    stored: Stored, chosen: Split, data: str, split: str | None, files: Sequence[Path | None]
) -> Scores:
    """Score `chosen`, which `data` names and `--split` asked for. Rank 0 writes for all."""
    report, details = files
    network = stored.network()
    with collected_warnings() as warnings, ExitStack() as stack:
        lines = details and stack.enter_context(TemporaryFile(dir=details.parent))
        scorer = ReviewingScorer(stored.job, network.inputs, bool(report), lines or None)
        scores = scorer.score_split(network, chosen)
        if details and lines:
            if runtime.rank():
                deque(_of_all_ranks(lines), maxlen=0)
            else:
                write_atomically(details, _of_all_ranks(lines), REMEDY)
                log.info("Wrote a line for each sample to %s", details)
    if report:
        findings = Findings.merged(distributed.gather(scorer.findings), scorer.reviewer.kept)
        if not runtime.rank():
            from taskkit.report.page import Evaluation, render  # Jinja loads slowly

            evaluation = Evaluation(data, scores, warnings, split)
            page = render(stored, chosen.samples, scorer.reviewer, findings, evaluation)
            write_page(report, page)
    return scores


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep the warnings for a page, which travels without the console."""
    warnings: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and record.getMessage() not in warnings:
            warnings.append(record.getMessage())
            if len(warnings) > _MAX_WARNINGS:
                warnings[_MAX_WARNINGS:] = ["There were more warnings; the console has them all."]
        return True

    with filtered(collect):
        yield warnings


def _of_all_ranks(file: IO[bytes]) -> Iterator[bytes]:
    """Each rank's file in turn, a piece at a time. Every rank must read it to the end."""
    file.seek(0)
    for rank in range(runtime.ranks()):
        ours = rank == runtime.rank()
        while chunk := distributed.gather(file.read(_CHUNK) if ours else b"")[rank]:
            yield chunk
