"""Precision, recall and their harmonic mean, by the rules of ICDAR 2015."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from taskkit import Batch, Metric, Prediction, UserError
from taskkit_plugins.vision.scoring import match_regions

_Threshold = Annotated[float, Field(ge=0, lt=1)]


@dataclass
class DetMetric(Metric):
    """A detection counts if its IoU with an unmatched region is above `iou_constraint`.

    One that lies inside a don't-care region by more than `area_precision_constraint` is dropped.
    """

    main_indicator: Literal["hmean", "precision", "recall"] = "hmean"
    iou_constraint: _Threshold = 0.5
    area_precision_constraint: _Threshold = 0.5

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, int]:
        if "polys" not in batch or "ignore_tags" not in batch:
            raise UserError(
                "DetMetric needs polys and ignore_tags: list DetLabelEncode in "
                "Eval.dataset.transforms, and both keys in its KeepKeys."
            )
        sums = {"matched": 0, "regions": 0, "detections": 0}
        samples = zip(predictions, batch["polys"], batch["ignore_tags"], strict=True)
        for prediction, truth, ignored in samples:
            ignored = np.asarray(ignored, bool)
            pairs, dropped = self.match(truth, ignored, prediction["boxes"])
            sums["matched"] += len(pairs)
            sums["regions"] += int((~ignored).sum())
            sums["detections"] += int((~dropped).sum())
        return sums

    def summarize(self, sums: dict[str, int]) -> dict[str, float]:
        matched, regions, detections = sums["matched"], sums["regions"], sums["detections"]
        return {
            "precision": matched / max(detections, 1),
            "recall": matched / max(regions, 1),
            "hmean": 2 * matched / max(regions + detections, 1),
        }

    def match(
        self, truth: Any, ignored: np.ndarray, boxes: Any
    ) -> tuple[dict[int, int], np.ndarray]:
        """Region index -> box index, matched greedily in list order; and the dropped boxes."""
        return match_regions(
            truth, ignored, boxes, self.iou_constraint, self.area_precision_constraint
        )
