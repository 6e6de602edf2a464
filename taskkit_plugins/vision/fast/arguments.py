"""Whether the kernels can take a layer's arguments."""

from typing import Any

import paddle
from paddle import Tensor

from taskkit import runtime
from taskkit_plugins.vision.fast import health


def tunable(x: Tensor, *others: Tensor | None, rank: int | None = 4) -> bool:
    """Whether the kernels can take these tensors. They trust the shapes, so callers check them."""
    if not (runtime.tuned_layers() and paddle.in_dynamic_mode()):
        return False
    for tensor in (x, *others):
        if tensor is not None and (
            tensor.dtype != paddle.float32 or not tensor.place.is_cpu_place()
        ):
            return False
    shape = x.shape
    return (len(shape) == rank if rank else bool(shape)) and 0 not in shape and health.usable()


def as_pair(value: Any) -> tuple[int, ...] | None:
    """A setting for each axis, or None for Paddle's other forms, such as "SAME"."""
    values = tuple(value) if isinstance(value, list | tuple) else (value, value)
    return values if len(values) == 2 and all(isinstance(v, int) for v in values) else None
