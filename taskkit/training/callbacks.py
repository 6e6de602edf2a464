"""The observers of a run: the console, `metrics.jsonl` and VisualDL."""

import json
import shutil
import sys
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.table import Column

from taskkit.components import Node, optional
from taskkit.files import write_atomically
from taskkit.inference.intervals import split_off
from taskkit.logs import json_ready, log, printable
from taskkit.model.runs import METRICS
from taskkit.training.calendar import Calendar

Record = dict[str, Any]
_POSITION = ("step", "split", "epoch")
_TIMINGS = ("reader_cost", "batch_cost", "ips")


def notify(callbacks: Iterable[Any], hook: str, *arguments: Any) -> None:
    for callback in callbacks:
        optional(callback, hook)(*arguments)


def describe(record: Record, without: Iterable[str] = ()) -> str:
    """Format a record's numbers. Those for one class (`name/class`) are left to the metric."""
    values, intervals = split_off(record)
    return ", ".join(
        (f"{name}: {value:.4f}" if isinstance(value, float) else f"{name}: {value}")
        + (f" ({intervals[name]})" if name in intervals else "")
        for name, value in values.items()
        if name not in (*_POSITION, *without) and "/" not in name
    )


class Terminal:
    """A progress bar on a terminal, and plain lines elsewhere and in `train.log`."""

    def __init__(self, calendar: Calendar, step: int) -> None:
        self._calendar = calendar
        self._batch_cost: float | None = None
        self._bar = Progress(
            BarColumn(bar_width=10),
            MofNCompleteColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(overflow="fold")),
            console=Console(stderr=True),
            disable=not sys.stderr.isatty(),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=calendar.steps, completed=step)

    def on_start(self, folder: Path, config: Node) -> None:
        self._bar.start()

    def on_log(self, record: Record) -> None:
        calendar, step, cost = self._calendar, record["step"], record["batch_cost"]
        self._batch_cost = 0.7 * (self._batch_cost or cost) + 0.3 * cost
        eta = timedelta(seconds=round((calendar.steps - step) * self._batch_cost))
        reader, ips = record["reader_cost"], record["ips"]
        log.info(
            "%s",
            f"epoch: [{record['epoch']}/{calendar.epoch(calendar.steps)}], global_step: {step}, "
            f"lr: {record['lr']:.6f}, {describe(record, ('lr', *_TIMINGS))}, "
            f"avg_reader_cost: {reader:.3f} s, avg_batch_cost: {cost:.3f} s, "
            f"ips: {ips:.2f} samples/s, eta: {eta}",
            extra={"file_only": not self._bar.disable},
        )
        status = (
            f"loss {record['loss']:.3f} lr {record['lr']:.1e} reader {reader:.2f}s "
            f"batch {cost:.2f}s ips {ips:.1f} ETA {eta}"
        )
        self._bar.update(self._task, completed=step, description=status)

    def on_eval(self, record: Record) -> None:
        log.info("Evaluation at step %d: %s", record["step"], describe(record))

    def on_end(self) -> None:
        if not self._bar.disable:
            self._bar.stop()


class MetricsFile:
    """Writes `metrics.jsonl` anew from `earlier`, without what a resumed run will repeat."""

    def __init__(self, earlier: list[Record]) -> None:
        self._earlier = earlier

    def on_start(self, folder: Path, config: Node) -> None:
        self._path = folder / METRICS
        write_atomically(self._path, (self._line(each).encode() for each in self._earlier))

    def on_log(self, record: Record) -> None:
        with self._path.open("a") as file:
            file.write(self._line(record))

    on_eval = on_log

    @staticmethod
    def _line(record: Record) -> str:
        return json.dumps(json_ready(record)) + "\n"


class VisualDL:
    """Writes the curves anew from `earlier`, so that a resumed one never doubles back."""

    def __init__(self, earlier: list[Record]) -> None:
        self._earlier = earlier
        self._writer: Any = None

    def on_start(self, folder: Path, config: Node) -> None:
        from visualdl import LogWriter

        if self._earlier or (folder / "vdl" / "vdlrecords.taskkit.log").exists():
            shutil.rmtree(folder / "vdl", ignore_errors=True)
        self._writer = LogWriter(str(folder / "vdl"), file_name="vdlrecords.taskkit.log")
        for record in self._earlier:
            self.on_log(record)

    def on_log(self, record: Record) -> None:
        for name, value in json_ready(record).items():
            if name not in _POSITION and value is not None:
                tag = f"{record['split'].upper()}/{name}".replace("%", "_")  # VisualDL refuses %
                self._writer.add_scalar(printable(tag), value, record["step"])

    on_eval = on_log

    def on_end(self) -> None:
        if self._writer:
            self._writer.close()
