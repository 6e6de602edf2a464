"""A network's tensors by name."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from taskkit.components import Arrays
from taskkit.errors import UserError, near
from taskkit.logs import log


def tensors(model: Any) -> dict[str, Any]:
    """List the live parameters and buffers, each once: Paddle gives an LSTM's two names.

    Where mixed precision keeps a float32 `master` of one, that stands for it.
    """
    first: dict[int, tuple[str, Any]] = {}
    for name, tensor in model.state_dict().items():
        first.setdefault(id(tensor), (name, getattr(tensor, "master", tensor)))
    return dict(first.values())


def read(model: Any) -> Arrays:
    return {name: tensor.numpy() for name, tensor in tensors(model).items()}


def write(model: Any, weights: Mapping[str, np.ndarray], source: object = "the weights") -> None:
    """Set every tensor, or refuse: Paddle itself would only warn."""
    live = tensors(model)
    wrong = [name for name, tensor in live.items() if not fits(weights.get(name), tensor)]
    if wrong:
        first = wrong[0]
        found = list(weights[first].shape) if first in weights else "nothing"
        raise UserError(
            f"{source} does not fit this network: {len(wrong)} of {len(live)} tensors "
            f"differ{'s' * (len(wrong) == 1)}. "
            f"The first is {first}, which needs {list(live[first].shape)} and finds {found}. "
            "Use the config that the weights were trained with."
        )
    for name, tensor in live.items():
        tensor.set_value(weights[name].astype(str(tensor.dtype).split(".")[-1], copy=False))


def fits(array: np.ndarray | None, tensor: Any) -> bool:
    return array is not None and tuple(array.shape) == tuple(tensor.shape)


@contextmanager
def swapped_in(model: Any, weights: Arrays) -> Iterator[None]:
    """Give the model these values for a while, and then its own again."""
    own = read(model)
    write(model, own | weights)
    try:
        yield
    finally:
        write(model, own)


def in_parts(name: str, parts: Iterable[str]) -> bool:
    return any(f"{name}.".lower().startswith(f"{part}.".lower()) for part in parts)


def require_parts(key: str, parts: Iterable[str], names: Iterable[str]) -> None:
    names = list(names)
    for part in parts:
        if not any(in_parts(name, [part]) for name in names):
            depth = part.count(".") + 1
            known = {".".join(name.split(".")[:depth]) for name in names}
            raise UserError(f"{key}: the network has no part named {part}; {near(part, known)}")


def part_of(name: str) -> str:
    return name.split(".")[0]


def align(found: Arrays, live: dict[str, Any]) -> Arrays:
    """Drop a prefix such as `Student.`, or add one such as `backbone.`, where more then fits."""
    drops = {"".join(f"{p}." for p in name.split(".")[:-1][:n]) for name in found for n in (1, 2)}
    adds = ["", *dict.fromkeys(f"{part_of(name)}." for name in live)]

    def renamed(prefixes: tuple[str, str]) -> Arrays:
        drop, add = prefixes
        return {add + n.removeprefix(drop): a for n, a in found.items() if n.startswith(drop)}

    def fitting(prefixes: tuple[str, str]) -> int:
        return sum(n in live and fits(a, live[n]) for n, a in renamed(prefixes).items())

    best = max(((drop, add) for drop in ["", *sorted(drops)] for add in adds), key=fitting)
    if any(best):
        log.info("Reading the weights named '%s*' as '%s*'", *best)
    return renamed(best)
