"""Detections as columns, and joining those of an image's tiles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from taskkit_plugins.vision.geometry import Window, clip, iou
from taskkit_plugins.vision.labels import Patch

_SLACK, _EDGE = 0.04, 0.02  # shares of a tile's side
_SAME = 0.5
_WORTH_JOINING = 0.2  # of the best piece's score


class Found(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    masks: Sequence[Patch] = ()
    """Empty, if the model gives none."""

    def take(self, rows: np.ndarray) -> "Found":
        masks = [self.masks[row] for row in rows] if self.masks else []
        return Found(self.boxes[rows], self.scores[rows], self.class_ids[rows], masks)


def join(tiles: Iterable[tuple[Window, Found]], size: tuple[int, int]) -> Found:
    """Join the detections of tiles, each in its tile's own pixels, so that an object counts once.

    A tile keeps those that are centred in its core, or nearly. Two that look alike where their
    tiles overlap are one object. If an edge cuts the surer of them, the pieces are put together.
    """
    windows, parts = zip(*((w, _placed(found, w, size)) for w, found in tiles), strict=True)
    boxes, scores, class_ids = (np.concatenate([part[at] for part in parts]) for at in range(3))
    masks = [mask for part in parts for mask in part.masks]
    frames = np.array([window.box for window in windows])
    starts = np.cumsum([0, *(len(part.boxes) for part in parts)])
    leaders = np.arange(len(boxes))

    def leader(row: int) -> int:
        while leaders[row] != row:
            row = leaders[row]
        return row

    squares = shapely.box(*frames.T)
    for a, b in zip(*shapely.STRtree(squares).query(squares), strict=True):
        for one, other in _matches(parts[a], parts[b], frames[[a, b]]) if a < b else ():
            both = leader(starts[a] + one), leader(starts[b] + other)
            leaders[list(both)] = max(both, key=scores.__getitem__)
    groups = defaultdict(list)
    for row in range(len(leaders)):
        groups[leader(row)].append(row)
    cut = _is_cut(boxes, np.repeat(frames, np.diff(starts), axis=0), size)
    for best in filter(cut.__getitem__, groups):
        rows = [row for row in groups[best] if scores[row] >= _WORTH_JOINING * scores[best]]
        boxes[best] = *boxes[rows, :2].min(axis=0), *boxes[rows, 2:].max(axis=0)
        if masks:
            masks[best] = Patch.union([masks[row] for row in rows])
    kept = np.array(list(groups), int)
    return Found(boxes, scores, class_ids, masks).take(
        kept[np.argsort(-scores[kept], kind="stable")]
    )


def _placed(found: Found, window: Window, size: tuple[int, int]) -> Found:
    """Move a tile's detections into the image, and leave out those that a neighbour sees better."""
    left, top, right, bottom = window.box
    boxes = clip(found.boxes + np.array([left, top] * 2, found.boxes.dtype), *size)
    centres, slack = (boxes[:, :2] + boxes[:, 2:]) / 2, _SLACK * max(right - left, bottom - top)
    own = (centres + slack >= window.core[:2]) & (centres - slack < window.core[2:])
    masks = [mask.moved(left, top).within(size) for mask in found.masks]
    kept = np.flatnonzero((own & (boxes[:, 2:] > boxes[:, :2])).all(axis=1))
    return found._replace(boxes=boxes, masks=masks).take(kept)


def _matches(first: Found, second: Found, frames: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pair the detections of two tiles by the part that both tiles see, the surest first."""
    low, high = np.tile(frames[:, :2].max(axis=0), 2), np.tile(frames[:, 2:].min(axis=0), 2)
    overlaps = iou(first.boxes.clip(low, high), second.boxes.clip(low, high))
    ones, others = np.nonzero((overlaps > _SAME) & (first.class_ids[:, None] == second.class_ids))
    merits = first.scores[ones] * second.scores[others] * overlaps[ones, others]
    taken: tuple[set[int], set[int]] = set(), set()
    for at in np.argsort(-merits, kind="stable"):
        if ones[at] not in taken[0] and others[at] not in taken[1]:
            taken[0].add(ones[at])
            taken[1].add(others[at])
            yield ones[at], others[at]


def _is_cut(boxes: np.ndarray, frames: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Whether each box touches an edge of its tile that is no edge of the image."""
    margins = _EDGE * (frames[:, 2:] - frames[:, :2]).max(axis=1, keepdims=True)
    return ((np.abs(boxes - frames) <= margins) & (frames != (0, 0, *size[::-1]))).any(axis=1)
