"""Ordered prefetch on worker processes."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any

from taskkit.errors import UserError
from taskkit.process import Child, Functions, Payload

PREFETCH = 2
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)


class Workers(AbstractContextManager["Workers"]):
    """Runs named functions of one argument. With no workers they run in this process."""

    def __init__(self, functions: Functions, count: int) -> None:
        self._functions = functions
        self._children: list[Child] = []
        if not count:
            return
        try:
            payload = Payload(functions)
        except Exception as error:
            raise UserError(
                f"The dataset or a transform cannot be sent to worker processes ({error}). "
                "Open its files on first use, or set loader.num_workers to 0."
            ) from error
        with payload.file:
            environment = os.environ | _ONE_THREAD
            self._children = [Child("A data worker", payload, environment) for _ in range(count)]

    def map(self, name: str, arguments: Iterable[Any]) -> Iterator[Any]:
        if not self._children:
            yield from map(self._functions[name], arguments)
            return
        pending: deque[Future[Any]] = deque()
        for child, argument in zip(cycle(self._children), arguments):
            pending.append(child.submit(name, argument))
            if len(pending) > PREFETCH * len(self._children):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.close()
