"""The records that a run gives its observers, and `metrics.jsonl`, which keeps them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from taskkit.components import Node, optional
from taskkit.files import write_atomically
from taskkit.inference.intervals import split_off
from taskkit.logs import json_ready
from taskkit.model.runs import METRICS

Record = dict[str, Any]
POSITION = ("step", "split", "epoch")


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
        if name not in (*POSITION, *without) and "/" not in name
    )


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
