"""Let the channels that stay stand in for those that go.

Channels are correlated, so a layer can read a least-squares estimate of a removed one instead.
"""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from taskkit.components import Arrays
from taskkit.model import weights

_RIDGE = 0.01
_WIDEST = 4096


def second_moments(model: Any, readers: Collection[str], running: Iterable[object]) -> Arrays:
    """Sum the products of the channels that each weight reads, while `running` runs the model."""
    moments: Arrays = {}

    def note(name: str, layer: Any, inputs: tuple[Any, ...]) -> None:
        axis = -1 if getattr(layer, "_data_format", "NC").endswith("C") else 1
        if inputs and inputs[0].shape[axis] <= _WIDEST:
            x = np.moveaxis(inputs[0].numpy(), axis, 0)
            x = x.reshape(len(x), -1)
            moments[name] = moments.get(name, 0) + (x @ x.T).astype("float64")

    names = {id(tensor): name for name, tensor in weights.tensors(model).items() if name in readers}
    with ExitStack() as hooks:
        for layer in model.sublayers():
            name = names.get(id(getattr(layer, "weight", None)))
            if name and getattr(layer, "_groups", 1) == 1:
                hooks.callback(layer.register_forward_pre_hook(partial(note, name)).remove)
        for _ in running:
            pass
    return moments


def silence(rows: np.ndarray, gone: np.ndarray, moments: np.ndarray | None) -> None:
    """Change a weight, given with a row for each channel it reads, so that it ignores `gone`."""
    if moments is not None:
        kept = np.setdiff1d(np.arange(len(rows)), gone)
        ridge = (_RIDGE * moments.diagonal().mean() or 1) * np.eye(len(kept))
        shares = np.linalg.solve(moments[np.ix_(kept, kept)] + ridge, moments[np.ix_(kept, gone)])
        rows[kept] += np.tensordot(shares, rows[gone], 1)
    rows[gone] = 0
