"""Task-aligned assignment: an object is learned by the cells that already find it best."""

from typing import NamedTuple

import numpy as np

from taskkit_plugins.vision.geometry import areas

_LEAST_QUALITY = 0.3  # a tiny object's first boxes barely overlap it, and it must still be learned


class Assigned(NamedTuple):
    """The cells that learn an object, ordered by object and then from the best to the worst."""

    cells: np.ndarray
    objects: np.ndarray
    targets: np.ndarray
    """The score that each cell should give: its object's best IoU, less for a worse cell."""


def assign(
    cells: np.ndarray,
    found: np.ndarray,
    scores: np.ndarray,
    boxes: np.ndarray,
    class_ids: np.ndarray,
    top_k: int,
) -> Assigned:
    """Give each of an image's `boxes` up to `top_k` cells, by the `found` boxes and `scores`."""
    objects, at = np.nonzero(covered(cells, boxes))
    low = np.maximum(boxes[objects, :2], found[at, :2])
    shared = (np.minimum(boxes[objects, 2:], found[at, 2:]) - low).clip(0).prod(axis=1)
    overlap = shared / (areas(boxes)[objects] + areas(found)[at].clip(0) - shared + 1e-9)
    merit = np.sqrt(scores[at, class_ids[objects]], dtype=float) * (overlap + 1e-4) ** 6 + 1e-40
    best = np.lexsort((-merit, objects))
    best = best[rank_within(objects[best]) < top_k]
    by_overlap = np.argsort(-overlap[best], kind="stable")  # a cell goes to the object that it fits
    best = best[np.sort(by_overlap[np.unique(at[best][by_overlap], return_index=True)[1]])]
    objects, at, overlap, merit = objects[best], at[best], overlap[best], merit[best]
    quality, most = np.full(len(boxes), _LEAST_QUALITY), np.zeros(len(boxes))
    np.maximum.at(quality, objects, overlap)
    np.maximum.at(most, objects, merit)
    return Assigned(at, objects, (merit / most[objects] * quality[objects]).astype(np.float32))


def covered(cells: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Which cells [boxes, cells] are centred in each box, taken as at least one cell wide."""
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    x, y = (
        np.abs(cells[:, axis] - centres[:, axis, None])
        <= np.maximum(halves[:, axis, None], cells[:, 2] / 2)
        for axis in (0, 1)
    )
    return x & y


def rank_within(groups: np.ndarray) -> np.ndarray:
    """Number the equal values of a sorted array, from 0."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)
