"""Pass large arrays between processes in files that have no name, so that no kill can leak one."""

import mmap
import os
import pickle
import weakref
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

_LARGE, _ALIGNMENT = 1 << 18, 64


class Packed(NamedTuple):
    """A pickle whose large arrays lie elsewhere, at these `spans` of a file."""

    data: bytes
    spans: list[tuple[int, int]]

    @property
    def end(self) -> int:
        return self.spans[-1][1] if self.spans else 0

    def load(self, memory: Any) -> Any:
        """Unpickle it. The large arrays are views of `memory`, which maps the file."""
        return pickle.loads(self.data, buffers=[memory[start:stop] for start, stop in self.spans])


def pack(value: Any, file: IO[bytes] | None, dumps: Callable[..., bytes] = pickle.dumps) -> Packed:
    """Pickle a value. Its large arrays are written over the beginning of `file`, if given."""
    spans: list[tuple[int, int]] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if not file or buffer.raw().nbytes < _LARGE:
            return True
        start = file.seek(-(-(spans[-1][1] if spans else 0) // _ALIGNMENT) * _ALIGNMENT)
        spans.append((start, start + file.write(buffer.raw())))
        file.flush()
        return False

    return Packed(dumps(value, protocol=5, buffer_callback=stays_inside), spans)


class Slot:
    """Memory that a child process fills and its parent reads, again and again. Linux only."""

    def __init__(self) -> None:
        self.descriptor = os.memfd_create("taskkit")
        self._memory: Any = b""
        self._lent: Callable[[], Any] = lambda: None

    @property
    def is_free(self) -> bool:
        """Whether every array that was last read from it has gone."""
        return self._lent() is None

    def read(self, packed: Packed) -> Any:
        if packed.end > len(self._memory):
            flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
            self._memory = mmap.mmap(self.descriptor, 0, flags)
        view = np.frombuffer(self._memory, np.uint8)
        self._lent = weakref.ref(view)
        return packed.load(view)

    def close(self) -> None:
        os.close(self.descriptor)
