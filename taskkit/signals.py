"""Turn Ctrl-C and SIGTERM into a request to stop after the current step, or into an exception."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from taskkit import runtime


class Stopped(KeyboardInterrupt):
    """A signal ended the run. Its one argument is the signal's number."""


class StopRequest:
    """Notes a signal. `signal` is this process's, and `agreed` any rank's; 0 means none."""

    def __init__(self, pass_on: Callable[[int], None] | None = None) -> None:
        self.signal = self.agreed = 0
        self._pass_on = pass_on
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _handle(self, number: int, _: object) -> None:
        if self.signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
        if self._pass_on:
            self._pass_on(number)
        elif runtime.rank() == 0:
            again = b" Press Ctrl-C again to exit at once." * (number == signal.SIGINT)
            os.write(2, b"\nFinishing this step and saving." + again + b"\n")


@contextmanager
def interruptible() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM raise `Stopped` in the block, so that it cleans up after itself.

    That also holds where Paddle turns the exception into an error that blames the network.
    """

    def stop(number: int) -> None:
        raise Stopped(number)

    with StopRequest(stop) as request:
        try:
            yield
        finally:
            if request.signal:
                stop(request.signal)
