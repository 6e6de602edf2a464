"""Child processes that run functions on request: data workers, and the ranks of `--nproc`.

A child is a new interpreter joined to its parent by pipes. So nothing forks after compute threads
have started, scripts need no `__main__` guard, and a child ends with its parent however that ends:
its pipe closes. Large arrays bypass the pipes, in memory that ends with the two processes.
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
from contextlib import nullcontext, suppress
from queue import SimpleQueue
from typing import IO, Any

import cloudpickle

from taskkit import runtime
from taskkit.buffers import Packed, Slot, pack
from taskkit.errors import UserError

Functions = Mapping[str, Callable[[Any], Any]]
_BOOT = (
    "import sys; del sys.path[0]; import json; sys.path[:] = json.loads(sys.argv[1]);"
    "from taskkit.process import serve; serve()"
)


class Died(RuntimeError):
    """A child ended before it had answered."""


class Payload:
    """Pickled functions. Their large arrays go in one nameless file that all children map."""

    def __init__(self, functions: Functions) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - the children keep it
        packed = pack(functions, None if os.name == "nt" else self.file, cloudpickle.dumps)
        self.descriptors = [self.file.fileno()] if packed.spans else []
        self.message = packed, self.descriptors


class Child:
    """`slots` results at a time come in shared memory, and any further ones through the pipe."""

    def __init__(
        self, role: str, payload: Payload, environment: Mapping[str, str], slots: int = 0
    ) -> None:
        self.role = role
        self._slots = [Slot() for _ in range(slots * hasattr(os, "memfd_create"))]
        self.process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, json.dumps([str(path) for path in sys.path])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            pass_fds=[*payload.descriptors, *(slot.descriptor for slot in self._slots)],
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
        slot = next((slot for slot in self._slots if slot.is_free), None)
        try:
            _send(self._requests, (name, argument, slot and slot.descriptor))
            packed, error = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            code = self.process.wait()
            hint = " (killed, often for lack of memory)" if code == -9 else ""
            raise Died(f"{self.role} died with exit code {code}{hint}.") from None
        if isinstance(error, str):
            raise RuntimeError(f"{self.role} failed:\n{error}")
        if error:
            raise error
        return slot.read(packed) if slot else packed.load(b"")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self._thread.shutdown(cancel_futures=True)
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()
        while self._slots:
            self._slots.pop().close()


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _unpack(packed: Packed, descriptors: list[int]) -> Functions:
    shared = mmap.mmap(descriptors[0], 0, access=mmap.ACCESS_COPY) if descriptors else b""
    return packed.load(memoryview(shared))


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
        name, argument, slot = requests.get()
        reply: tuple[Any, BaseException | str | None]
        try:
            functions = functions or _unpack(*message)
            with os.fdopen(slot, "wb", closefd=False) if slot else nullcontext() as file:
                reply = pack(functions[name](argument), file), None
        except (UserError, KeyboardInterrupt) as error:
            reply = None, error
        except MemoryError:
            reply = None, MemoryError()
        except Exception:
            reply = None, traceback.format_exc()
        with suppress(BrokenPipeError):
            _send(replies, reply)
