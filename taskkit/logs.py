"""Messages go to stderr and to the run's log file, as plain text."""

import logging
import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from logging.handlers import MemoryHandler
from pathlib import Path
from typing import Any

from taskkit import runtime

log = logging.getLogger("taskkit")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_BREAKS = re.compile(r"[\t\n\u2028\u2029]")


def printable(text: str) -> str:
    """Escape control characters, so that no label or file name can steer a terminal.

    The bytes of a file name that is not UTF-8 are escaped too, as no stream can write them.
    """
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1].replace("udc", "x"), text)


def one_cell(text: str) -> str:
    """Like `printable`, for a field of a line: line ends and tabs are escaped too."""
    return _BREAKS.sub(lambda match: repr(match[0])[1:-1], printable(text))


def command_line(words: list[str]) -> str:
    """Quote a command for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def json_ready(value: Any) -> Any:
    """Convert a value to strict JSON, which has no NaN: an undefined score becomes null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


@contextmanager
def filtered(keep: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    """Pass each record to `keep`, which may drop it, before any enclosing filter sees it."""
    log.filters.insert(0, keep)
    try:
        yield
    finally:
        log.removeFilter(keep)


def silenced() -> AbstractContextManager[None]:
    """Drop all that is logged inside."""
    return filtered(lambda _: False)


@contextmanager
def without_repeats(level: int = logging.INFO) -> Iterator[None]:
    """Say each thing of `level` or above once, in a command that opens its data several times."""
    said: dict[str, logging.LogRecord] = {}

    def is_new(record: logging.LogRecord) -> bool:
        return record.levelno < level or said.setdefault(record.getMessage(), record) is record

    with filtered(is_new):
        yield


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        return printable(f"[{self.formatTime(record, '%H:%M:%S')}] {level}{record.getMessage()}")


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "file_only", False):
            # Looked up each time: the progress bar replaces sys.stderr to print above itself.
            print(self.format(record), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    """Show the log, unless the caller has configured the `taskkit` logger."""
    if log.level == logging.NOTSET:
        log.setLevel(logging.ERROR if runtime.rank() else logging.INFO)  # rank 0 speaks for all
    if not log.handlers:
        handler = _Stderr()
        handler.setFormatter(_Formatter())
        log.addHandler(handler)
        log.propagate = False  # Paddle gives the root logger a handler


class _Recorder(MemoryHandler):
    """Holds the log until the run has a folder."""


@contextmanager
def recording() -> Iterator[None]:
    recorder = _Recorder(capacity=1)
    log.addHandler(recorder)
    try:
        yield
    except Exception as error:
        log.error("%s", error, extra={"file_only": True})
        raise
    finally:
        log.removeHandler(recorder)
        if recorder.target:
            with suppress(OSError):  # a full disk has been reported already
                recorder.target.close()


def record_to(path: Path) -> None:
    """Append what `recording` has held, and all that follows, to a file."""
    for handler in log.handlers:
        if isinstance(handler, _Recorder):
            file = logging.FileHandler(path, encoding="utf-8", errors="replace")
            file.handleError = lambda _: None  # type: ignore[method-assign,assignment]
            file.setFormatter(_Formatter())
            handler.setTarget(file)
            handler.flush()
