"""Fine-tuning to other classes: which parts of a trained head still mean something."""

from typing import Any

import numpy as np

from taskkit import counted, log


def common_classes(old: list[str], new: list[str]) -> tuple[list[int], list[int]]:
    """The positions, in each, of the classes that both have.

    Between different lists, a number in place of a name says nothing about what a class is.
    """
    both = [name for name in new if name in old and (old == new or not name.isdecimal())]
    return list(map(old.index, both)), list(map(new.index, both))


def log_kept_classes(kept: int, classes: int) -> None:
    """Log how many of a head's classes keep their trained weights."""
    total = counted(classes, "class")
    log.info(f"The head keeps {kept} of its {total} by name; any others start anew.")


def with_rows(
    fresh: Any, trained: np.ndarray, source: list[int], target: list[int], axis: int
) -> np.ndarray | None:
    """A copy of `fresh` with `trained`'s slices along `axis` moved from `source` to `target`.

    None if the two differ along another axis.
    """
    result = np.array(fresh)
    theirs, ours = np.moveaxis(trained, axis, 0), np.moveaxis(result, axis, 0)
    if theirs.shape[1:] != ours.shape[1:]:
        return None
    ours[target] = theirs[source]
    return result


def carry_classes(
    weights: dict[str, np.ndarray],
    old: list[str] | None,
    model: Any,
    new: list[str],
    axis: int,
    head: tuple[str, ...] = ("head.",),
) -> dict[str, np.ndarray]:
    """`weights` with a head for `new`. Its tensors, under `head`, have the classes on `axis`."""
    if old is None or old == new:
        return weights
    source, target = common_classes(old, new)
    adapted = {name: array for name, array in weights.items() if not name.startswith(head)}
    carried: dict[str, np.ndarray] = {}
    for name, tensor in model.state_dict().items():
        if source and name.startswith(head) and name in weights:
            per_class = (weights[name].shape[axis], tensor.shape[axis]) == (len(old), len(new))
            moved = with_rows(tensor, weights[name], source, target, axis) if per_class else None
            if moved is None:
                carried = {}
                break
            carried[name] = moved
    log_kept_classes(len(source) if carried else 0, len(new))
    return adapted | carried
