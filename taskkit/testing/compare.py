"""Compare nested results, and say where they part."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from taskkit.errors import counted


class Violation(Exception):
    """A property does not hold. The message says what was seen, and what usually causes it."""


def difference(ours: Any, theirs: Any, tolerance: float = 0, path: str = "") -> str | None:
    """The first place where two values differ, or None. NaN equals NaN."""
    where = path or "the value"
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        if lone := ours.keys() ^ theirs.keys():
            return f"only one side has {path}{'.' if path else ''}{min(lone, key=str)}"
        pairs = [(key, ours[key], theirs[key]) for key in ours]
    elif isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        if len(ours) != len(theirs):
            return f"{where} has {counted(len(ours), 'item')} against {len(theirs)}"
        pairs = [(index, *pair) for index, pair in enumerate(zip(ours, theirs, strict=True))]
    else:
        return _of_leaves(np.asarray(ours), np.asarray(theirs), tolerance, where)
    found = (difference(a, b, tolerance, f"{path}.{key}".lstrip(".")) for key, a, b in pairs)
    return next(filter(None, found), None)


def _of_leaves(ours: np.ndarray, theirs: np.ndarray, tolerance: float, where: str) -> str | None:
    if ours.shape != theirs.shape:
        return f"{where} has shape {list(ours.shape)} against {list(theirs.shape)}"
    if {ours.dtype.kind, theirs.dtype.kind} <= set("fiu"):
        same = np.isclose(ours, theirs, tolerance, tolerance, equal_nan=True)
    else:
        same = np.asarray(ours == theirs)
    if same.all():
        return None
    return f"{where} has {ours[~same][0]!s:.60} against {theirs[~same][0]!s:.60}"
