"""From a network's candidate boxes to detections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveInt

from taskkit import Arrays, Batch, Prediction, Shared
from taskkit_plugins.vision.geometry import areas, iou, to_source
from taskkit_plugins.vision.transforms import Share


@dataclass
class NMS:
    """Non-maximum suppression within each class, of `boxes` [N, K, 4] with `scores` [N, K, C].

    A prediction keeps scores above `score_threshold`. Average precision ranks the unsure ones
    too, so a labelled image keeps those above `eval_threshold`. The best `nms_top_k` candidates
    compete for `keep_top_k` places.
    """

    classes: Shared[list[str]]
    category_ids: Shared[list[int | str] | None] = None
    score_threshold: Share = 0.4
    eval_threshold: Share = 0.005
    nms_threshold: Share = 0.5
    nms_top_k: PositiveInt = 5000
    keep_top_k: PositiveInt = 300

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        return [
            self._detect(
                to_source(boxes, batch, index), outputs["scores"][index], batch["meta"][index]
            )
            for index, boxes in enumerate(outputs["boxes"])
        ]

    def _detect(
        self, boxes: np.ndarray, scores: np.ndarray, meta: Mapping[str, Any]
    ) -> dict[str, Any]:
        threshold = self.eval_threshold if "objects" in meta else self.score_threshold
        rows, classes = np.nonzero((scores > threshold) & (areas(boxes) > 0)[:, None])
        order = np.argsort(-scores[rows, classes], kind="stable")[: self.nms_top_k]
        order = order[
            _suppress(boxes[rows[order]], classes[order], self.nms_threshold, self.keep_top_k)
        ]
        rows, classes = rows[order], classes[order]
        found = {
            "boxes": boxes[rows].round(2),
            "scores": scores[rows, classes],
            "labels": [self.classes[index] for index in classes],
            "class_ids": classes,
        }
        if self.category_ids:
            found["category_ids"] = [self.category_ids[index] for index in classes]
        return found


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
