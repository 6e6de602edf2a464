"""Arrays that are slow to make, kept on disk for all workers, ranks and later runs."""

import hashlib
import os
import tempfile
import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from taskkit import runtime
from taskkit.logs import log

_BLOCK, _CRC = 4096, "_crc"
_SCANS = 50  # of the folder, while a run fills the budget once
_sound: set[tuple[str, int, int]] = set()  # the files whose checksums this process has verified


class Cache:
    """Arrays by key, within a budget. The files that have been unused for longest make room.

    An entry may be gone or damaged at any time, so a result must not depend on finding it.
    """

    DEFAULT_MB = 4096

    def __init__(self, budget_mb: int = DEFAULT_MB) -> None:
        self._folder, self._budget = runtime.cache_folder("arrays"), budget_mb << 20
        self._opened, self._room, self._closed = time.time() - 1, 0, not budget_mb

    @staticmethod
    def key(*parts: object) -> str:
        """Hash all that an entry depends on: arrays by content, and other values by `repr`."""
        digest = hashlib.sha256(_version())
        for part in parts:
            if isinstance(part, np.ndarray):
                digest.update(np.ascontiguousarray(part).data)
                part = part.dtype, part.shape
            digest.update(f"{part!r}\0".encode(errors="backslashreplace"))
        return digest.hexdigest()

    def get(self, key: str, mapped: bool = False) -> dict[str, np.ndarray] | None:
        """Find an entry. A `mapped` one is read only where it is used, and keeps its file open."""
        path = self._folder / key
        with suppress(Exception):  # NumPy parses a damaged header as Python, with any of its errors
            if self._budget:
                record = np.asarray(np.load(path, "r" if mapped else None))
                file = key, path.stat().st_ino, int(record[_CRC][0])
                if (mapped and file in _sound) or file[2] == _crc(record):
                    _sound.update([file] * mapped)
                    with suppress(OSError):
                        os.utime(path)
                    return {name: record[name][0, ...] for name in (record.dtype.names or ())[1:]}
        return None

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        if self._closed:
            return
        fields = [(name, array.dtype, array.shape) for name, array in arrays.items()]
        fields.sort(key=lambda field: -field[1].alignment)  # so that each is aligned
        record = np.zeros(1, [(_CRC, np.uint64), *fields])
        for name, array in arrays.items():
            record[name][0] = array
        record[_CRC] = _crc(record)
        try:
            self._take_room(_on_disk(record.nbytes + _BLOCK // 8))
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                np.save(file, record)
            Path(file.name).replace(self._folder / key)
        except OSError as error:
            self._closed = True
            log.warning(
                "Nothing more is cached in %s, so the rest is computed again when needed: %s",
                *(self._folder, error.strerror or error),
            )

    def _take_room(self, size: int) -> None:
        """Other processes write too, so claim only a little room after each look at the folder."""
        if size > self._room:
            self._folder.mkdir(parents=True, exist_ok=True)
            files = sorted(self._files())
            wanted = max(size, self._budget // _SCANS)
            free = self._budget - sum(size for _, size, _ in files)
            for used, taken, path in files:
                if free >= wanted or used >= self._opened:
                    break
                path.unlink(missing_ok=True)
                free += taken
            self._room = min(free, wanted)
        if size > self._room:
            raise OSError(f"this run fills its {self._budget >> 20} MB. Raise Global.cache_disk_mb")
        self._room -= size

    def _files(self) -> Iterable[tuple[float, int, Path]]:
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                yield status.st_mtime, _on_disk(status.st_size), path


@cache
def _version() -> bytes:
    return version("taskkit").encode()


def _crc(record: np.ndarray) -> int:
    layout = zlib.crc32(str(record.dtype).encode())
    return zlib.crc32(record.view(np.uint8)[8:].data, layout)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
