"""What `check` found, as JSON and as text."""

import logging
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from taskkit.config.duration import clock
from taskkit.errors import UserError, counted, listing
from taskkit.logs import filtered
from taskkit.problems import Problems

_WIDTH, _ROWS, _SUSPECTS = 100, 30, 5
_SECTION = re.compile(r"\b(Train|Eval)(?=\.dataset)")


@dataclass
class Problem:
    severity: Literal["error", "warning"]
    """An error stops `train`, or `eval` on that split."""
    message: str
    split: str | None = None
    count: int = 1
    places: list[str] = field(default_factory=list)


@dataclass
class Findings:
    """What `taskkit.check` returns. Fields stay empty where an error came first."""

    samples: dict[str, int] = field(default_factory=dict)
    """By split, each listed sample once, whether it can be used or not."""
    left_out: dict[str, int] = field(default_factory=dict)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """By split, what the task counts, such as the objects of each class."""
    problems: list[Problem] = field(default_factory=list)
    sheet: str | None = None
    trial: dict[str, float] = field(default_factory=dict)
    suspects: list[dict[str, Any]] = field(default_factory=list)
    """With `suspects=True`, the most doubtful tenth of the training labels, from the worst."""
    suspects_page: str | None = None

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def add(self, split: str | None, problems: Problems) -> None:
        self.problems += [
            Problem("warning", cause, split, entry.count, entry.places)
            for cause, entry in problems.causes.items()
        ]

    @contextmanager
    def noting(self, split: str | None = None) -> Iterator[None]:
        """List the warnings that are logged inside, and a refusal, which ends only this block."""

        def note(problem: Problem) -> None:
            # Splits that read the same files meet the same fault, each under its own key.
            said = {_SECTION.sub("", other.message) for other in self.problems}
            if _SECTION.sub("", problem.message) not in said:
                self.problems.append(problem)

        def divert(record: logging.LogRecord) -> bool:
            if record.levelno == logging.WARNING:
                note(Problem("warning", record.getMessage(), split))
            return record.levelno != logging.WARNING

        try:
            with filtered(divert):
                yield
        except UserError as error:
            note(Problem("error", str(error), split))

    def lines(self) -> Iterator[str]:
        if self.samples:
            yield from self._table()
            yield ""
        for problem in sorted(self.problems, key=lambda problem: problem.severity == "error"):
            quoted = f"\n  {problem.count} x {problem.message.rstrip('.')}."
            if any(e.split == problem.split and quoted in e.message for e in self.errors):
                continue
            where = f" in {problem.split}" if problem.split else ""
            times = f"{problem.count} x " if problem.places or problem.count > 1 else ""
            first, *rest = f"{problem.severity}{where}: {times}{problem.message}".split("\n")
            yield from textwrap.wrap(
                first,
                _WIDTH,
                subsequent_indent="  ",
                break_long_words=False,
                break_on_hyphens=False,
            )
            yield from rest
            yield from (f"    {place}" for place in problem.places)
        yield "" if self.problems else "No problems found.\n"
        if self.sheet:
            yield f"Training samples as the network sees them: {self.sheet}"
        if trial := self.trial:
            yield (
                f"A step takes {trial['step_seconds']:.2g} s, from a loss of {trial['loss']:.4g}. "
                f"{counted(trial['steps'], 'step')} and "
                f"{counted(trial['evaluations'], 'evaluation')} will take about "
                f"{clock(trial['run_seconds'])} (h:mm:ss) on this machine."
            )
        if self.suspects_page:
            yield f"\nThe most doubtful labels; more, with pictures, are in {self.suspects_page}:"
            for suspect in self.suspects[:_SUSPECTS]:
                facts = (f"{key}: {value}" for key, value in suspect.items() if key != "source")
                yield f"  {suspect['source']}  {', '.join(facts)}"

    def _table(self) -> Iterator[str]:
        names = list(dict.fromkeys(name for counts in self.counts.values() for name in counts))
        rows: list[tuple[str, Mapping[str, object]]] = [
            ("", {split: split for split in self.samples}),
            ("samples", self.samples),
            *([("left out", self.left_out)] if any(self.left_out.values()) else []),
            *(
                (f"  {name}", {split: counts.get(name, 0) for split, counts in self.counts.items()})
                for name in names[:_ROWS]
            ),
        ]
        width = max(len(name) for name, _ in rows)
        for name, cells in rows:
            yield name.ljust(width) + "".join(f"{cells.get(s, '-'):>10}" for s in self.samples)
        if names[_ROWS:]:
            yield f"  --json also counts {listing(names[_ROWS:], 3)}"
