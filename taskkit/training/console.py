"""Show a run's progress: a bar in a terminal or a notebook, and plain lines elsewhere."""

import html
import sys
import time
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Column

from taskkit.components import Node
from taskkit.config.duration import clock
from taskkit.logs import log
from taskkit.training.calendar import Calendar
from taskkit.training.callbacks import Record, describe

_TIMINGS = ("reader_cost", "batch_cost", "ips")
_REFRESHES = 2  # in a second


class _TerminalBar:
    def __init__(self, step: int, steps: int) -> None:
        self._bar = Progress(
            BarColumn(bar_width=10),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=_REFRESHES,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=steps, completed=step)
        self._bar.start()

    def update(self, step: int, status: str) -> None:
        self._bar.update(self._task, completed=step, description=status)

    def stop(self) -> None:
        self._bar.stop()


class _NotebookBar:
    """One output that is updated in place. Unlike rich's bar, it needs no widgets."""

    def __init__(self, step: int, steps: int) -> None:
        from IPython.display import display

        self._step, self._steps, self._status = step, steps, "starting"
        self._shown = 0.0
        self._output = display(self._views(), raw=True, display_id=True)

    def update(self, step: int, status: str) -> None:
        self._step, self._status = step, status
        if time.monotonic() - self._shown > 1 / _REFRESHES:
            self._refresh()

    def _refresh(self) -> None:
        self._shown = time.monotonic()
        self._output.update(self._views(), raw=True)

    stop = _refresh

    def _views(self) -> dict[str, str]:
        text = f"{self._step}/{self._steps} {self._status}"
        bar = f'<progress value="{self._step}" max="{self._steps}"></progress>'
        return {"text/plain": text, "text/html": f"{bar} {html.escape(text)}"}


class Terminal:
    """Logs each record. Where there is a bar, the lines of training go only to `train.log`."""

    def __init__(self, calendar: Calendar, step: int) -> None:
        self._calendar, self._first_step = calendar, step
        self._batch_cost: float | None = None
        self._bar: _TerminalBar | _NotebookBar | None = None

    def on_start(self, folder: Path, config: Node) -> None:
        if Console().is_jupyter:
            self._bar = _NotebookBar(self._first_step, self._calendar.steps)
        elif sys.stderr.isatty():
            self._bar = _TerminalBar(self._first_step, self._calendar.steps)

    def on_log(self, record: Record) -> None:
        calendar, step, cost = self._calendar, record["step"], record["batch_cost"]
        self._batch_cost = 0.7 * (self._batch_cost or cost) + 0.3 * cost
        eta = clock((calendar.steps - step) * self._batch_cost)
        reader, ips = record["reader_cost"], record["ips"]
        log.info(
            "%s",
            f"epoch: [{record['epoch']}/{calendar.epoch(calendar.steps)}], global_step: {step}, "
            f"lr: {record['lr']:.6f}, {describe(record, ('lr', *_TIMINGS))}, "
            f"avg_reader_cost: {reader:.3f} s, avg_batch_cost: {cost:.3f} s, "
            f"ips: {ips:.2f} samples/s, eta: {eta}",
            extra={"file_only": self._bar is not None},
        )
        status = (
            f"loss {record['loss']:.3f} lr {record['lr']:.1e} reader {reader:.2f}s "
            f"batch {cost:.2f}s ips {ips:.1f} ETA {eta}"
        )
        if self._bar:
            self._bar.update(step, status)

    def on_eval(self, record: Record) -> None:
        log.info("Evaluation at step %d: %s", record["step"], describe(record))

    def on_end(self) -> None:
        if self._bar:
            self._bar.stop()
