"""Fine-tuning: fit a trained head to other classes and anchors."""

import logging
from typing import Any

import numpy as np

from taskkit_plugins.objdet.yolo.anchors import STRIDES

log = logging.getLogger("taskkit")

_ANCHORS = "head.anchors"


def carry_head(
    weights: dict[str, np.ndarray], theirs: list[str] | None, model: Any, ours: list[str]
) -> dict[str, np.ndarray]:
    """`weights` with a head for `model`. It starts with the same boxes and objectness as theirs,
    and the same scores for each class that both name; other classes start anew."""
    live = model.state_dict()
    if _ANCHORS not in weights or _ANCHORS not in live:
        return weights
    old, new = weights[_ANCHORS], live[_ANCHORS].numpy()
    weights = weights | {_ANCHORS: new}
    if theirs is None or old.shape != new.shape:
        return weights
    both = [name for name in ours if name in theirs]
    source = [*range(5), *(5 + theirs.index(name) for name in both)]
    target = [*range(5), *(5 + ours.index(name) for name in both)]
    carried = {}
    for level, shift in enumerate(np.split(np.log(old / new), len(STRIDES))):
        for kind in ("weight", "bias"):
            name = f"head.outputs.{level}.{kind}"
            fresh = live[name].numpy()
            if weights[name].shape[1:] != fresh.shape[1:]:
                return weights
            rows = fresh.reshape(len(shift), 5 + len(ours), -1).copy()
            rows[:, target] = weights[name].reshape(len(shift), 5 + len(theirs), -1)[:, source]
            if kind == "bias":  # a size is its anchor times the exponential of the output
                rows[:, 2:4, 0] += shift
            carried[name] = rows.reshape(fresh.shape)
    log.info(
        "The head keeps its boxes and %d classes, by name; %d classes start anew",
        *(len(both), len(ours) - len(both)),
    )
    return weights | carried
