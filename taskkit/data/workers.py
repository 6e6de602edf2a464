"""Ordered prefetch on worker processes.

Workers are new interpreters joined to the parent by pipes. So nothing forks after compute threads
have started, scripts need no `__main__` guard, shared memory is not involved, and a worker ends
with its parent however that ends: its pipe closes.
"""

from __future__ import annotations

import json
import os
import pickle
import subprocess
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle
from typing import IO, Any

import cloudpickle

from taskkit import runtime
from taskkit.errors import UserError

Functions = Mapping[str, Callable[[int], Any]]
PREFETCH = 2
_BOOT = (
    "import sys; path = sys.argv[1]; del sys.path[0]; import json; sys.path[:] = json.loads(path);"
    "from taskkit.data.workers import serve; serve()"
)
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


class Workers:
    """Runs named functions of an integer. With no workers they run in this process."""

    def __init__(self, functions: Functions, count: int) -> None:
        self._functions = functions
        self._workers: list[_Worker] = []
        if count:
            try:
                payload = cloudpickle.dumps(functions)
            except Exception as error:
                raise UserError(
                    f"The dataset or a transform cannot be sent to worker processes ({error}). "
                    "Open its files on first use, or set loader.num_workers to 0."
                ) from error
            self._workers = [_Worker(payload) for _ in range(count)]

    def map(self, name: str, numbers: Iterable[int]) -> Iterator[Any]:
        if not self._workers:
            yield from map(self._functions[name], numbers)
            return
        pending: deque[Future[Any]] = deque()
        for worker, number in zip(cycle(self._workers), numbers):
            pending.append(worker.thread.submit(worker.call, name, number))
            if len(pending) > PREFETCH * len(self._workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.close()


class _Worker:
    def __init__(self, payload: bytes) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, json.dumps([str(path) for path in sys.path])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(_ONE_THREAD, "1"),
            start_new_session=True,  # Ctrl-C is for the parent, which finishes its step
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        with suppress(ImportError, AttributeError, OSError):  # Linux: fewer, larger reads
            import fcntl

            fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, 1 << 20)
        self.thread = ThreadPoolExecutor(1)
        self.thread.submit(_send, self._requests, payload)

    def call(self, name: str, number: int) -> Any:
        try:
            _send(self._requests, (name, number))
            result, error = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise RuntimeError(
                f"A data worker died with exit code {self._process.wait()} on {name} batch "
                f"{number}. Code -9 usually means too little memory: lower loader.num_workers."
            ) from None
        if error:
            raise error
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.thread.shutdown(cancel_futures=True)
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def serve() -> None:
    """A worker's life: answer requests until the parent goes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a transform prints must not enter the pipe
    runtime.prepare()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        functions = pickle.loads(pickle.load(sys.stdin.buffer))
        while True:
            name, number = pickle.load(sys.stdin.buffer)
            try:
                reply: tuple[Any, Exception | None] = functions[name](number), None
            except UserError as error:
                reply = None, error
            except Exception:
                reply = None, RuntimeError(f"A data worker failed:\n{traceback.format_exc()}")
            _send(replies, reply)
    os._exit(0)
