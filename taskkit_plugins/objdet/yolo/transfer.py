"""Fine-tuning: fit a trained head to other classes and anchors."""

from typing import Any

import numpy as np

from taskkit_plugins.objdet.yolo.anchors import STRIDES
from taskkit_plugins.vision.labels import announce, common_classes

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
    kept = common_classes(theirs, ours)
    source, target = ([*range(5), *(5 + at for at in places)] for places in kept)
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
    announce(len(kept[0]), len(ours))
    return weights | carried
