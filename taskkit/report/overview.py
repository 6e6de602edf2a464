"""What each run folder holds: its state, its best score, and how its config differs."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from taskkit.components import Node
from taskkit.config.layers import differences, read_config, section
from taskkit.errors import UserError
from taskkit.model import runs

_ENDINGS = {"Stopping early": "stopped early", "Finished at": "finished", "error: ": "failed"}


@dataclass
class RunSummary:
    folder: str
    updated: str
    task: str | None = None
    state: str = "unreadable"
    step: int = 0
    indicator: str | None = None
    best: float | None = None
    best_step: int | None = None
    seconds: float = 0
    """Spent in training steps, without start-up and evaluations."""
    differs: dict[str, Any] = field(default_factory=dict)
    """Its value for each key on which the runs of its task disagree."""


def summarize_runs(folder: Path) -> list[RunSummary]:
    """Describe the runs under a folder, the oldest first."""
    found = sorted(runs.under(folder), key=lambda run: (run / runs.METRICS).stat().st_mtime_ns)
    read = [_read(run) for run in found]
    for task in {summary.task for summary, _ in read}:
        summaries, configs = zip(*(pair for pair in read if pair[0].task == task), strict=True)
        for summary, own in zip(summaries, differences(configs), strict=True):
            summary.differs = own
    return [summary for summary, _ in read]


def _read(run: Path) -> tuple[RunSummary, Node]:
    updated = datetime.fromtimestamp((run / runs.METRICS).stat().st_mtime)
    summary = RunSummary(str(run), updated.isoformat(timespec="seconds"))
    with suppress(UserError, OSError, LookupError, TypeError, UnicodeError):  # another program's
        config = read_config((run / runs.CONFIG).resolve())[0]
        _add_history(summary, runs.history(run, sys.maxsize))
        summary.task, summary.state = section(config, "Architecture")["model_type"], _state(run)
        return summary, config
    return summary, {}


def _add_history(summary: RunSummary, records: Sequence[Node]) -> None:
    steps = [{"step": 0}, *(record for record in records if record["split"] == "train")]
    summary.step = steps[-1]["step"]
    summary.seconds = sum((b["step"] - a["step"]) * b["batch_cost"] for a, b in pairwise(steps))
    if last := next((record for record in reversed(records) if "best_step" in record), None):
        key = [key for key in last if key.startswith("best_") and key != "best_step"][-1]
        summary.indicator = key.removeprefix("best_")
        summary.best, summary.best_step = last[key], last["best_step"]


def _state(run: Path) -> str:
    if runs.is_claimed(run):
        return "running"
    log = (run / runs.LOG).read_text("utf-8", "replace") if (run / runs.LOG).is_file() else ""
    since_last_step = log.rpartition("global_step: ")[2]
    for words, state in _ENDINGS.items():
        if re.search(rf"^\[[\d:]+\] {words}", since_last_step, re.MULTILINE):
            return state
    return "interrupted"
