"""The one module that touches `paddle.distributed`. In a lone process it all does nothing,
and imports no Paddle."""

import os
import pickle
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from taskkit.runtime import rank, ranks

T = TypeVar("T")


def _dist() -> Any:
    import paddle.distributed

    return paddle.distributed


def join(on_cpu: bool) -> None:
    if ranks() > 1 and not _dist().is_initialized():
        os.environ["PADDLE_DISTRI_BACKEND"] = "gloo" if on_cpu else "nccl"
        _dist().init_parallel_env()


def gather(value: T) -> list[T]:
    """Collect every rank's value, in rank order."""
    if ranks() == 1:
        return [value]
    values: list[T] = []
    _dist().all_gather_object(values, value)
    return values


def from_first(value: T) -> T:
    """Send rank 0's value, which may be large, to every rank."""
    if ranks() == 1:
        return value
    import paddle

    data = pickle.dumps(value if rank() == 0 else None, protocol=5)
    data = data.ljust(-(-gather(len(data))[0] // 4) * 4, b"\0")
    words = paddle.to_tensor(np.frombuffer(data, "int32").copy())
    _dist().broadcast(words, 0)
    return pickle.loads(words.numpy().tobytes()) if rank() else value


def share(count: int) -> range:
    """This rank's part of `count` items: consecutive, unpadded and possibly empty."""
    return range(count * rank() // ranks(), count * (rank() + 1) // ranks())


def parallel(model: Any, find_unused_parameters: bool) -> Any:
    """Wrap the model, so that its gradients are averaged over the ranks."""
    if ranks() == 1:
        return model
    import paddle

    return paddle.DataParallel(model, find_unused_parameters=find_unused_parameters)


def syncing(model: Any, sync: bool) -> AbstractContextManager[Any]:
    return nullcontext() if sync or ranks() == 1 else model.no_sync()
