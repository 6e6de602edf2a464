"""Signs of life during long work: on a terminal a bar, and elsewhere a line now and then."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn, track

from taskkit.errors import counted
from taskkit.logs import log

T = TypeVar("T")
_LOG_SECONDS = 5


def reading(
    items: Iterable[T], split: str, total: int, doing: str = "Reading", did: str = "Read"
) -> Iterator[T]:
    """Count the samples of a split as they pass. The longer it takes, the rarer the lines."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, f"{doing} {split}", total, console=console, transient=True)
        return
    started = told = time.monotonic()
    for done, item in enumerate(items, 1):
        if done == total or time.monotonic() - told > max(_LOG_SECONDS, (told - started) / 2):
            told = time.monotonic()
            whole = counted(total, f"{split} sample")
            log.info("%s %d of %s in %.0f s", did, done, whole, told - started)
        yield item


@contextmanager
def working(doing: str) -> Iterator[None]:
    """Show the time spent on work whose length is not known."""
    console = Console(stderr=True)
    if console.is_terminal:
        columns = SpinnerColumn(), TextColumn(doing), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as shown:
            shown.add_task(doing, total=None)
            yield
        return
    started, done = time.monotonic(), Event()

    def tell() -> None:
        while not done.wait(_LOG_SECONDS):
            log.info("%s, for %.0f s so far", doing, time.monotonic() - started)

    Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        done.set()
