"""Make a batch smaller on its way to a GPU, without changing any value."""

from typing import NamedTuple

import numpy as np

from taskkit.components import Batch

_WORTH_IT = 1 << 18


class Compact(NamedTuple):
    """An array of whole numbers from 0 to 255, as masks are, with a byte for each."""

    values: np.ndarray
    dtype: str


def compacted(batch: Batch) -> Batch:
    return {key: _compact(value) for key, value in batch.items()}


def restored(batch: Batch) -> Batch:
    return {
        key: value.values.astype(value.dtype) if isinstance(value, Compact) else value
        for key, value in batch.items()
    }


def _compact(value: object) -> object:
    if not isinstance(value, np.ndarray) or value.nbytes < _WORTH_IT:
        return value
    if value.dtype.name not in ("float32", "float64", "int32", "int64"):
        return value
    with np.errstate(invalid="ignore"):
        for part in (value.flat[:1024], value):  # most arrays show at once that they do not fit
            if not np.array_equal(small := part.astype(np.uint8), part):
                return value
    return Compact(small, value.dtype.name)
