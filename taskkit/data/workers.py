"""Ordered prefetch on worker processes."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any, NamedTuple

from taskkit.errors import UserError
from taskkit.logs import log
from taskkit.process import Child, Died, Functions, Payload

PREFETCH = 2
_SLOTS = PREFETCH + 4  # and those being asked for, uploaded, used and let go
_RESTARTS = 2  # for each worker
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1"
)


class _Call(NamedTuple):
    slot: int
    name: str
    argument: Any
    child: Child
    future: Future[Any]


class WorkersLost(UserError):
    """The workers have died too often to start another."""


class Workers(AbstractContextManager["Workers"]):
    """Runs named functions of one argument. With no workers they run in this process.

    The functions are pure, so a worker that dies is replaced, and its work is asked for again.
    """

    def __init__(self, functions: Functions, count: int) -> None:
        self._functions, self._deaths = functions, 0
        self._children: list[Child] = []
        if not count:
            return
        try:
            self._payload = Payload(functions)
        except Exception as error:
            raise UserError(
                f"The dataset or a transform cannot be sent to worker processes ({error}). "
                "Open its files on first use, or set loader.num_workers to 0."
            ) from error
        self._children = [self._start() for _ in range(count)]

    def _start(self) -> Child:
        return Child("A data worker", self._payload, os.environ | _ONE_THREAD, _SLOTS)

    def map(self, name: str, arguments: Iterable[Any]) -> Iterator[Any]:
        if not self._children:
            yield from map(self._functions[name], arguments)
            return
        pending: deque[_Call] = deque()
        for slot, argument in zip(cycle(range(len(self._children))), arguments):
            pending.append(self._submit(slot, name, argument))
            if len(pending) > PREFETCH * len(self._children):
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def _submit(self, slot: int, name: str, argument: Any) -> _Call:
        child = self._children[slot]
        return _Call(slot, name, argument, child, child.submit(name, argument))

    def _result(self, call: _Call) -> Any:
        while True:
            try:
                return call.future.result()
            except (Died, CancelledError) as error:
                if call.child is self._children[call.slot]:
                    self._replace(call.slot, error)
                call = self._submit(call.slot, call.name, call.argument)

    def _replace(self, slot: int, error: BaseException) -> None:
        self._deaths += 1
        if self._deaths > _RESTARTS * len(self._children):
            raise WorkersLost(
                f"{error} That makes {self._deaths} times. Lower loader.num_workers or the batch "
                "size, or look for a sample that crashes its reader with `taskkit check`."
            ) from None
        log.warning("%s Starting another.", error)
        self._children[slot].close()
        self._children[slot] = self._start()

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.close()
        if self._children:
            self._payload.file.close()
