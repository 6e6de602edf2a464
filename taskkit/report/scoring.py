"""An evaluation that also writes a report, the details, or both."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO

from taskkit import distributed, runtime
from taskkit.data.batches import EvalBatches
from taskkit.inference.scoring import Scorer, Scores
from taskkit.inference.stored import Stored
from taskkit.report.files import Files, write
from taskkit.report.page import Subject, render
from taskkit.report.reviewing import Findings, ReviewingScorer, Warnings

log = logging.getLogger("taskkit")

_CHUNK = 1 << 22


def score_and_report(
    score: Callable[[Scorer], Scores],
    stored: Stored,
    batches: EvalBatches,
    data: str,
    split: str | None,
    files: Files,
) -> Scores:
    """`data` says what is scored, and `split` is the one asked for. Rank 0 writes for all."""
    warnings = Warnings()
    with ExitStack() as stack:
        log.addHandler(warnings)
        stack.callback(log.removeHandler, warnings)
        lines = files.details and stack.enter_context(TemporaryFile(dir=files.details.parent))
        scorer = ReviewingScorer(stored.job, batches.inputs, bool(files.report), lines or None)
        scores = score(scorer)
        if files.details and lines:
            if runtime.rank():
                deque(_of_all_ranks(lines), maxlen=0)
            else:
                write(files.details, _of_all_ranks(lines))
                log.info("Wrote a line for each sample to %s", files.details)
    if files.report:
        findings = Findings.merged(distributed.gather(scorer.findings), scorer.reviewer.kept)
        if not runtime.rank():
            subject = Subject(stored, batches.samples, data, split, scores, warnings.lines)
            page = render(subject, scorer.reviewer, findings)
            write(files.report, [page.encode(errors="backslashreplace")])
            log.info("Wrote the report to %s", files.report)
    return scores


def _of_all_ranks(file: IO[bytes]) -> Iterator[bytes]:
    """Each rank's file in turn, a piece at a time. Every rank must read it to the end."""
    file.seek(0)
    for rank in range(runtime.ranks()):
        ours = rank == runtime.rank()
        while chunk := distributed.gather(file.read(_CHUNK) if ours else b"")[rank]:
            yield chunk
