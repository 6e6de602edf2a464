"""Keep the outputs of a network that does not change, on disk, under a hash of its input."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from taskkit import runtime
from taskkit.cache import Cache
from taskkit.components import Arrays, Batch, optional
from taskkit.data.pipeline import rows_of
from taskkit.inference.engines import Layers, Network
from taskkit.model import weights


class Cached:
    """A network that runs once for each input, given the `values` of its weights in any form.

    A key holds the input as the network gets it, so it covers the sample and its transforms. It
    also holds the weights, and what the network makes of one stored input today, which shows a
    change of code, settings or processor. Samples run singly, so no bit depends on a neighbour.
    """

    def __init__(self, network: Network, values: Iterable[bytes], budget_mb: int) -> None:
        self.uncached, self.model = network, network.model
        self.inputs, self.on_cpu = network.inputs, network.on_cpu
        self._store = Cache(budget_mb)
        digest = hashlib.sha256()
        for data in values:
            digest.update(data)
        self._weights, self._identity = Cache.key(digest.hexdigest(), runtime.threads()), ""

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
    return Cache.key(start, *(part for item in sorted(arrays.items()) for part in item))
