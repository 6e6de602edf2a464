"""Record a network's calls, to replay on its export and to learn which axes vary."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from taskkit.components import Batch
from taskkit.inference.engines import Network
from taskkit.model.manifest import Input
from taskkit.signals import interruptible

_FIRST_CALLS, _MOST_CALLS = 3, 8
Axis = tuple[str, int]


@dataclass
class Call:
    batch: Batch
    """The network's inputs, and `meta`."""
    outputs: dict[str, Any]

    def shapes(self) -> dict[str, list[int]]:
        return {key: list(value.shape) for key, value in self.batch.items() if key != "meta"}

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.shapes().items())
        return f"{self.batch['meta'][0]['source']} ({shapes})"


class Watched:
    """A network that keeps its first calls, and the first with each further size of input."""

    def __init__(self, network: Network) -> None:
        self.network, self.model = network, network.model
        self.inputs, self.on_cpu = network.inputs, network.on_cpu
        self.calls: list[Call] = []
        self.sizes: set[tuple[tuple[int, ...], ...]] = set()
        """Of each input, without the batch axis."""

    def __call__(self, batch: Batch) -> dict[str, Any]:
        outputs = self.network(batch)
        size = tuple(batch[name].shape[1:] for name in self.inputs)
        if len(self.calls) < (_FIRST_CALLS if size in self.sizes else _MOST_CALLS):
            inputs = {name: batch[name].copy() for name in self.inputs}
            copies = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in outputs.items()}
            self.calls.append(Call(inputs | {"meta": batch["meta"]}, copies))
        self.sizes.add(size)
        return outputs

    def one_sample(self) -> Batch:
        """The smallest that was kept, as a batch."""
        firsts = ({key: value[:1] for key, value in call.batch.items()} for call in self.calls)
        return min(firsts, key=lambda batch: sum(batch[name].size for name in self.inputs))

    def varying(self) -> set[Axis]:
        """The batch axes, and those whose length changed from call to call."""
        axes = {(name, 0) for name in self.inputs}
        for name, shapes in zip(self.inputs, zip(*self.sizes, strict=True), strict=True):
            lengths = enumerate(zip(*shapes, strict=False), 1)
            axes |= {(name, axis) for axis, seen in lengths if len(set(seen)) > 1}
        return axes

    def specs(self, free: set[Axis]) -> list[Input]:
        batch, specs = self.one_sample(), []
        for name in self.inputs:
            shape = [None if (name, at) in free else n for at, n in enumerate(batch[name].shape)]
            specs.append(Input(name, str(batch[name].dtype), shape))
        return specs


def resized(network: Network, sample: Batch) -> Iterator[tuple[set[Axis], Call]]:
    """Run a real sample at other sizes: repeated or else halved, along each axis where the network
    allows it. Data of one size could not show that a graph has that size built in."""
    names = list(network.inputs)
    for axis in range(max(sample[name].ndim for name in names)):
        having = [name for name in names if sample[name].ndim > axis]
        groups = [having, *([name] for name in having if axis and len(having) > 1)]
        for group in groups:
            if call := _at_other_length(network, sample, group, axis):
                yield {(name, axis) for name in group}, call
                break


def _at_other_length(network: Network, sample: Batch, names: list[str], axis: int) -> Call | None:
    twice = {name: np.concatenate([sample[name]] * 2, axis) for name in names}
    half = {name: np.array_split(sample[name], 2, axis)[0].copy() for name in names}
    for changed in (twice, half):
        if all(changed[name].shape != sample[name].shape for name in names):
            with interruptible(), suppress(Exception):  # any error is a refusal of this size
                return Call(sample | changed, network(sample | changed))
    return None
