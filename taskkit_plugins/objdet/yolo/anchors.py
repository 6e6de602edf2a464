"""Anchors, the box shapes that predictions start from: fitted to data, and in fine-tuning."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from taskkit import Arrays, log
from taskkit_plugins.vision.geometry import iou
from taskkit_plugins.vision.labels import common_classes, log_kept_classes

STRIDES = (8, 16, 32)
Anchors = Annotated[list[tuple[PositiveFloat, PositiveFloat]], Field(min_length=len(STRIDES))]
"""Widths and heights in the network's pixels. Each stride takes a third, the finest first."""

_COUNT = 9
_DRAWN = 5000
_ZOOM = 1.35
_ROUNDS = 50
_ANCHORS = "head.anchors"


def fit_anchors(sizes: np.ndarray) -> list[tuple[float, float]]:
    """Cluster widths and heights by IoU. The result is ordered by area, and always the same."""
    rng = np.random.default_rng(0)
    # Zooming as augmentation does also keeps the anchors apart when all objects are alike.
    points = rng.choice(sizes, _DRAWN) * _ZOOM ** rng.uniform(-1, 1, (_DRAWN, 1))
    points = points.clip(2)
    # Starting evenly over the range of areas gives a rare class of another size its own anchor.
    scales = np.log(points).sum(axis=1)
    marks = np.linspace(np.quantile(scales, 0.01), np.quantile(scales, 0.99), _COUNT)
    anchors = points[np.abs(scales - marks[:, None]).argmin(axis=1)]
    for _ in range(_ROUNDS):
        nearest = shape_iou(points, anchors).argmax(axis=1)
        for index in np.unique(nearest):
            anchors[index] = np.median(points[nearest == index], axis=0)
    anchors = anchors[np.argsort(anchors.prod(axis=1))].round(1)
    fit = shape_iou(sizes, anchors).max(axis=1).mean()
    shown = " ".join(f"{width:.0f}x{height:.0f}" for width, height in anchors)
    log.info("Anchors fitted to %d boxes, at a mean IoU of %.2f: %s", len(sizes), fit, shown)
    return [(width, height) for width, height in anchors.tolist()]


def shape_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`iou` for rows of width and height, as if all shared one centre."""
    return iou(np.pad(first, ((0, 0), (2, 0))), np.pad(second, ((0, 0), (2, 0))))


def carry_head(weights: Arrays, theirs: list[str] | None, model: Any, ours: list[str]) -> Arrays:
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
    log_kept_classes(len(kept[0]), len(ours))
    return weights | carried
