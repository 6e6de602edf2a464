"""Child processes that run functions on request: data workers, and the ranks of `--nproc`.

A child is a new interpreter joined to its parent by pipes. So nothing forks after compute threads
have started, scripts need no `__main__` guard, `/dev/shm` is not involved, and a child ends with
its parent however that ends: its pipe closes.
"""

import json
import mmap
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any

import cloudpickle

from taskkit import runtime
from taskkit.errors import UserError

Functions = Mapping[str, Callable[[Any], Any]]
_BOOT = (
    "import sys; del sys.path[0]; import json; sys.path[:] = json.loads(sys.argv[1]);"
    "from taskkit.process import serve; serve()"
)
_SHARED_FROM_BYTES = 1 << 20


class Died(RuntimeError):
    """A child ended before it had answered."""


class Payload:
    """Pickled functions. Their large arrays go in one nameless file that all children map."""

    def __init__(self, functions: Functions) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - the children keep it
        spans: list[tuple[int, int]] = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SHARED_FROM_BYTES or os.name == "nt":
                return True
            start = self.file.seek(-self.file.tell() % 64, os.SEEK_CUR)
            spans.append((start, start + self.file.write(buffer.raw())))
            return False

        data = cloudpickle.dumps(functions, protocol=5, buffer_callback=keep_inline)
        self.file.flush()
        self.descriptors = [self.file.fileno()] if spans else []
        self.message = data, self.descriptors, spans


class Child:
    def __init__(self, role: str, payload: Payload, environment: Mapping[str, str]) -> None:
        self.role = role
        self.process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, json.dumps([str(path) for path in sys.path])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            pass_fds=payload.descriptors,
            start_new_session=True,  # Ctrl-C is for the parent, and on Windows that takes a flag
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        with suppress(ImportError, AttributeError, OSError):  # Linux: fewer, larger reads
            import fcntl

            fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(_send, self._requests, payload.message)

    def submit(self, name: str, argument: Any) -> Future[Any]:
        return self._thread.submit(self._call, name, argument)

    def _call(self, name: str, argument: Any) -> Any:
        try:
            _send(self._requests, (name, argument))
            result, error = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            code = self.process.wait()
            hint = " (killed, often for lack of memory)" if code == -9 else ""
            raise Died(f"{self.role} died with exit code {code}{hint}.") from None
        if isinstance(error, str):
            raise RuntimeError(f"{self.role} failed:\n{error}")
        if error:
            raise error
        return result

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._thread.shutdown(cancel_futures=True)
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _unpack(data: bytes, descriptors: list[int], spans: list[tuple[int, int]]) -> Functions:
    shared = memoryview(mmap.mmap(descriptors[0], 0, access=mmap.ACCESS_COPY) if spans else b"")
    return pickle.loads(data, buffers=[shared[start:stop] for start, stop in spans])


def serve() -> None:
    """A child's life: answer requests until the parent goes."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the functions print must not enter the pipe
    # On Windows, loading a library may look at stdin, and hangs while a thread is reading that.
    incoming = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    runtime.prepare()
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(incoming))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    message, functions = requests.get(), None
    while True:
        name, argument = requests.get()
        reply: tuple[Any, BaseException | str | None]
        try:
            functions = functions or _unpack(*message)
            reply = functions[name](argument), None
        except (UserError, KeyboardInterrupt) as error:
            reply = None, error
        except MemoryError:
            reply = None, MemoryError()
        except Exception:
            reply = None, traceback.format_exc()
        with suppress(BrokenPipeError):
            _send(replies, reply)
