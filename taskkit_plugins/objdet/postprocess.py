"""From a network's candidate boxes to detections."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from taskkit import Arrays, Batch, Prediction, Shared
from taskkit_plugins.objdet.found import Found, join
from taskkit_plugins.vision.geometry import TILES, iou, to_source
from taskkit_plugins.vision.labels import Patch
from taskkit_plugins.vision.transforms import Share


@dataclass
class NMS:
    """Non-maximum suppression within each class, of `boxes` [N, K, 4] with `scores` [N, K, C].

    A prediction keeps scores above `score_threshold`. Average precision ranks the unsure ones
    too, so a labelled image keeps those above `eval_threshold`. The best `nms_top_k` candidates
    compete for `keep_top_k` places, in each tile if there are any. Tiles overlap by the share
    `tile_overlap`.
    """

    classes: Shared[list[str]]
    category_ids: Shared[list[int | str] | None] = None
    score_threshold: Share = 0.4
    eval_threshold: Share = 0.005
    nms_threshold: Share = 0.5
    nms_top_k: PositiveInt = 5000
    keep_top_k: PositiveInt = 300
    tile_overlap: Annotated[float, Field(ge=0.05, le=0.5)] = 0.25

    def infer(self, network: Callable[[Batch], Arrays], batch: Batch) -> dict[str, Any]:
        if TILES not in batch["meta"][0]:
            return network(batch)
        return {"joined": [self._in_tiles(network, meta) for meta in batch["meta"]]}

    def __call__(self, outputs: dict[str, Any], batch: Batch) -> list[Prediction]:
        found = outputs.get("joined") or (
            self._detect(outputs, batch, index, self._threshold(meta))
            for index, meta in enumerate(batch["meta"])
        )
        return list(map(self._prediction, found, batch["meta"]))

    def _threshold(self, meta: dict[str, Any]) -> float:
        return self.eval_threshold if "objects" in meta else self.score_threshold

    def _in_tiles(self, network: Callable[[Batch], Arrays], meta: dict[str, Any]) -> Found:
        tiles = (
            (window, self._detect(network(batch), batch, 0, self._threshold(meta)))
            for window, batch in meta[TILES].batches(self.tile_overlap, meta["source"])
        )
        return join(tiles, meta[TILES].size)

    def _detect(self, outputs: Arrays, batch: Batch, index: int, threshold: float) -> Found:
        boxes, scores = to_source(outputs["boxes"][index], batch, index), outputs["scores"][index]
        sound = (boxes[:, 2:] > boxes[:, :2]).all(axis=1, keepdims=True)
        rows, classes = np.nonzero((scores > threshold) & sound)
        order = np.argsort(-scores[rows, classes], kind="stable")[: self.nms_top_k]
        order = order[
            _suppress(boxes[rows[order]], classes[order], self.nms_threshold, self.keep_top_k)
        ]
        rows, classes = rows[order], classes[order]
        masks = self._masks(outputs, batch, index, rows, boxes[rows])
        return Found(boxes[rows], scores[rows, classes], classes, masks)

    def _masks(
        self, outputs: Arrays, batch: Batch, index: int, rows: np.ndarray, boxes: np.ndarray
    ) -> list[Patch]:
        """The masks of an image's candidates `rows`, whose `boxes` are in its own pixels."""
        return []

    def _prediction(self, found: Found, meta: dict[str, Any]) -> Prediction:
        prediction = {
            "boxes": found.boxes.round(2),
            "scores": found.scores,
            "labels": [self.classes[index] for index in found.class_ids],
            "class_ids": found.class_ids,
        }
        if self.category_ids:
            prediction["category_ids"] = [self.category_ids[index] for index in found.class_ids]
        return prediction


def _suppress(boxes: np.ndarray, classes: np.ndarray, threshold: float, limit: int) -> list[int]:
    """The indices of up to `limit` boxes that no kept box of their class overlaps by more than
    `threshold`. The boxes come in falling order of score."""
    kept: list[int] = []
    left = np.ones(len(boxes), bool)
    while left.any() and len(kept) < limit:
        kept.append(best := int(left.argmax()))
        left[best] = False
        rivals = np.flatnonzero(left & (classes == classes[best]))
        left[rivals] = iou(boxes[best : best + 1], boxes[rivals])[0] <= threshold
    return kept
