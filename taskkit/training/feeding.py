"""Turn training batches into tensors: in place on a CPU, and a step ahead for a GPU."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import paddle

from taskkit.components import Batch
from taskkit.data.batches import Faults
from taskkit.data.compact import Compact
from taskkit.inference import device

Parts = Sequence[tuple[Batch, float]]
_ALIGNMENT = 64  # that of Paddle's own tensors. With another, BLAS would round differently


class Part(NamedTuple):
    """Some of a step's samples, and their share of them all."""

    batch: Batch
    tensors: Batch
    share: float


def fed(steps: Iterable[tuple[Parts, Faults]]) -> Iterator[tuple[list[Part], Faults]]:
    """Give each step's parts with their tensors. A GPU gets them during the step before."""
    if device.on_cpu():
        yield from ((uploaded(parts), faults) for parts, faults in steps)
        return
    with ThreadPoolExecutor(1) as thread:
        waiting = []
        for parts, faults in steps:
            waiting.append((thread.submit(uploaded, parts), faults))
            if len(waiting) > 1:
                upload, faults = waiting.pop(0)
                yield upload.result(), faults
        yield from ((upload.result(), faults) for upload, faults in waiting)


def uploaded(parts: Parts) -> list[Part]:
    return [
        Part(batch, {key: _tensor(value) for key, value in batch.items()}, share)
        for batch, share in parts
    ]


def _tensor(value: Any) -> Any:
    if isinstance(value, Compact):
        return _tensor(value.values).astype(value.dtype)
    if not isinstance(value, np.ndarray):
        return value
    plain = value.size and value.flags.carray and value.dtype in (np.float32, np.uint8, np.int64)
    if not plain or value.ctypes.data % _ALIGNMENT:
        return paddle.to_tensor(value)
    shared = paddle.from_dlpack(value)
    return shared if device.on_cpu() else shared.to(paddle.get_device())
