"""An evaluation that also writes a report, the details, or both."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from taskkit import distributed, runtime
from taskkit.config.job import Split
from taskkit.files import write_atomically
from taskkit.inference.scoring import Scores
from taskkit.inference.stored import Stored
from taskkit.logs import filtered, log
from taskkit.report.files import Files
from taskkit.report.page import Subject, render
from taskkit.report.reviewing import Findings, ReviewingScorer

_CHUNK = 1 << 22
_MAX_WARNINGS = 20
_REMEDY = "Choose another place."


def score_and_report(
    stored: Stored, chosen: Split, data: str, split: str | None, files: Files
) -> Scores:
    """Score `chosen`, which `data` names and `--split` asked for. Rank 0 writes for all."""
    network, warnings = stored.network(), list[str]()

    def collect(record: logging.LogRecord) -> bool:  # the page travels without the console
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
            if len(warnings) > _MAX_WARNINGS:
                warnings[_MAX_WARNINGS:] = ["There were more warnings; the console has them all."]
        return True

    with filtered(collect), ExitStack() as stack:
        lines = files.details and stack.enter_context(TemporaryFile(dir=files.details.parent))
        scorer = ReviewingScorer(stored.job, network.inputs, bool(files.report), lines or None)
        scores = scorer.score_split(network, chosen)
        if files.details and lines:
            if runtime.rank():
                deque(_of_all_ranks(lines), maxlen=0)
            else:
                write_atomically(files.details, _of_all_ranks(lines), _REMEDY)
                log.info("Wrote a line for each sample to %s", files.details)
    if files.report:
        findings = Findings.merged(distributed.gather(scorer.findings), scorer.reviewer.kept)
        if not runtime.rank():
            subject = Subject(stored, chosen.samples, data, split, scores, warnings)
            page = render(subject, scorer.reviewer, findings)
            write_atomically(files.report, [page.encode(errors="backslashreplace")], _REMEDY)
            log.info("Wrote the report to %s", files.report)
    return scores


def _of_all_ranks(file: IO[bytes]) -> Iterator[bytes]:
    """Each rank's file in turn, a piece at a time. Every rank must read it to the end."""
    file.seek(0)
    for rank in range(runtime.ranks()):
        ours = rank == runtime.rank()
        while chunk := distributed.gather(file.read(_CHUNK) if ours else b"")[rank]:
            yield chunk
