"""`taskkit runs`: a table of the runs in a folder."""

import json
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from taskkit.config.duration import clock
from taskkit.errors import UserError
from taskkit.logs import json_ready, one_cell

_MOST_KEYS, _LONGEST_VALUE = 6, 60


def show(arguments: Namespace) -> None:
    from taskkit.model.runs import OUTPUT
    from taskkit.report.overview import summarize_runs

    folder = Path(arguments.folder or OUTPUT).expanduser()
    if arguments.folder and not folder.is_dir():
        raise UserError(f"{folder}: not a folder. Name the one that holds the runs.")
    summaries = summarize_runs(folder)
    if arguments.json:
        print(json.dumps(json_ready([asdict(summary) for summary in summaries])))
        return
    if not summaries:
        print(one_cell(f"There are no runs in {folder}. Start one with `taskkit train`."))
        return
    rows = [["run", "task", "state", "step", "best", "trained", "updated"]]
    for run in summaries:
        best = "-" if run.best is None else f"{run.indicator} {run.best:.4f} at {run.best_step}"
        when = run.updated[:16].replace("T", " ")
        row = run.folder, run.task or "-", run.state, run.step, best, clock(run.seconds), when
        rows.append([one_cell(str(cell)) for cell in row])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for cells, differs in zip(rows, [{}, *(run.differs for run in summaries)], strict=True):
        print("  ".join(map(set_cell_size, cells, widths)).rstrip())
        for key, value in list(differs.items())[:_MOST_KEYS]:
            print(one_cell(f"    {key}={_brief(value)}"))
        if len(differs) > _MOST_KEYS:
            print(f"    and {len(differs) - _MOST_KEYS} more, which --json lists")


def _brief(value: object) -> str:
    """Keep the end of a long value, which tells one path from another."""
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= _LONGEST_VALUE else f"...{text[-_LONGEST_VALUE:]}"
