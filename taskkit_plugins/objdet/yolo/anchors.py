"""Anchors: the box shapes that the head's predictions start from."""

import logging
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from taskkit_plugins.vision.geometry import iou

log = logging.getLogger("taskkit")

STRIDES = (8, 16, 32)
Anchors = Annotated[list[tuple[PositiveFloat, PositiveFloat]], Field(min_length=len(STRIDES))]
"""Widths and heights in the network's pixels. Each stride takes a third, the finest first."""

_DRAWN = 5000
_ZOOM = 1.35
_ROUNDS = 50


def fit_anchors(sizes: np.ndarray, count: int = 9) -> list[tuple[float, float]]:
    """Cluster widths and heights by IoU. The result is ordered by area, and always the same."""
    rng = np.random.default_rng(0)
    # Zooming as augmentation does also keeps the anchors apart when all objects are alike.
    points = rng.choice(sizes, _DRAWN) * _ZOOM ** rng.uniform(-1, 1, (_DRAWN, 1))
    points = points.clip(2)
    # Starting evenly over the range of areas gives a rare class of another size its own anchor.
    scales = np.log(points).sum(axis=1)
    marks = np.linspace(np.quantile(scales, 0.01), np.quantile(scales, 0.99), count)
    anchors = points[np.abs(scales - marks[:, None]).argmin(axis=1)]
    for _ in range(_ROUNDS):
        nearest = shape_iou(points, anchors).argmax(axis=1)
        for index in np.unique(nearest):
            anchors[index] = np.median(points[nearest == index], axis=0)
    anchors = anchors[np.argsort(anchors.prod(axis=1))].round(1)
    log.info(
        "Anchors fitted to %d boxes, at a mean IoU of %.2f: %s",
        len(sizes),
        shape_iou(sizes, anchors).max(axis=1).mean(),
        " ".join(f"{width:.0f}x{height:.0f}" for width, height in anchors),
    )
    return [(width, height) for width, height in anchors.tolist()]


def shape_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`iou` for rows of width and height, as if all shared one centre."""
    return iou(np.pad(first, ((0, 0), (2, 0))), np.pad(second, ((0, 0), (2, 0))))
