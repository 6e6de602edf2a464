"""Keep the outputs of a network that does not change, on disk, under a hash of its input."""

import hashlib
import os
import tempfile
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from taskkit import runtime
from taskkit.components import Arrays, Batch, optional
from taskkit.data.pipeline import rows_of
from taskkit.inference.engines import Layers, Network
from taskkit.logs import log
from taskkit.model import weights

_BLOCK, _CRC = 4096, 4
_SCANS = 50  # of the folder, while a run fills the budget once


class Store:
    """Arrays by key, within a budget. The files that have been unused for longest make room."""

    def __init__(self, folder: Path, budget_mb: int) -> None:
        self._folder, self._budget = folder, budget_mb << 20
        self._opened, self._room, self._closed = time.time() - 1, 0, not budget_mb

    def get(self, key: str) -> Arrays | None:
        with suppress(OSError):
            data = (self._folder / key).read_bytes() if self._budget else b""
            if len(data) > _CRC and data[:_CRC] == _crc(data[_CRC:]):
                with suppress(OSError):
                    os.utime(self._folder / key)
                return safetensors.numpy.load(data[_CRC:])
        return None

    def put(self, key: str, arrays: Arrays) -> None:
        if self._closed:
            return
        data = safetensors.numpy.save({n: np.ascontiguousarray(a) for n, a in arrays.items()})
        try:
            self._take_room(_on_disk(_CRC + len(data)))
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.writelines([_crc(data), data])
            Path(file.name).replace(self._folder / key)
        except OSError as error:
            self._closed = True
            log.warning(
                "No more features are kept in %s, so the rest are computed again when needed: %s",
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


class Cached:
    """A network that runs once for each input, given the `values` of its weights in any form.

    A key holds the input as the network gets it, so it covers the sample and its transforms. It
    also holds the weights, and what the network makes of one stored input today, which shows a
    change of code, settings or processor. Samples run singly, so no bit depends on a neighbour.
    """

    def __init__(self, network: Network, values: Iterable[bytes], budget_mb: int) -> None:
        self.uncached, self.model = network, network.model
        self.inputs, self.on_cpu = network.inputs, network.on_cpu
        self._store = Store(runtime.cache_folder("features"), budget_mb)
        digest = hashlib.sha256(f"{version('taskkit')} {runtime.threads()}".encode())
        for data in values:
            digest.update(data)
        self._weights, self._identity = digest.hexdigest(), ""

    def __call__(self, batch: Batch) -> Arrays:
        size = len(batch["meta"])
        rows = [self._one(rows_of(batch, [row], size)) for row in range(size)]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def _one(self, batch: Batch) -> Arrays:
        if not all(isinstance(batch.get(name), np.ndarray) for name in self.inputs):
            return self.uncached(batch)  # which says what is wrong
        inputs = {name: batch[name] for name in self.inputs}
        if not self._identity:
            if (probe := self._store.get(self._weights)) is None:
                self._store.put(self._weights, probe := inputs)
            answer = self.uncached(batch | probe)
            self._identity = _hash(_hash(self._weights, probe), answer)
        key = _hash(self._identity, inputs)
        if (outputs := self._store.get(key)) is None:
            self._store.put(key, outputs := self.uncached(batch))
        return outputs


class InTwoParts:
    """An architecture whose frozen `first` part is cached."""

    def __init__(self, model: Any, first: Any, rest: Any, budget_mb: int) -> None:
        self.first, self._rest = _cached_whole(first, budget_mb), Layers(rest)
        self.model, self.inputs, self.on_cpu = model, model.inputs, self._rest.on_cpu

    def __call__(self, batch: Batch) -> Arrays:
        return self._rest(batch | self.first(batch))


def cached_layers(model: Any, budget_mb: int) -> Network:
    """Cache an architecture that will not change. A frozen part shares what training has kept."""
    if parts := optional(model, "split_frozen")():
        return InTwoParts(model, parts[0], parts[1], budget_mb)
    return _cached_whole(model, budget_mb)


def _cached_whole(model: Any, budget_mb: int) -> Cached:
    values = (array.tobytes() for array in weights.read(model).values())
    return Cached(Layers(model), values, budget_mb)


def _hash(start: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(start.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _crc(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CRC, "little")


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
