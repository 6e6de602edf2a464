"""Every score from one confusion matrix of pixels, counted at the masks' own size."""

from typing import Any

import numpy as np

from taskkit import Batch, Metric, Prediction, Shared, UserError
from taskkit_plugins.vision.labels import VOID
from taskkit_plugins.vision.scoring import (
    Confusion,
    class_scores,
    confusion,
    confusion_lines,
    named_scores,
)


class SegMetric(Metric):
    """`miou` averages over the classes that are in the truth or in the predictions."""

    def __init__(self, classes: Shared[list[str]], main_indicator: str = "miou") -> None:
        self.classes, self.main_indicator = classes, main_indicator

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, Any]:
        if "mask" not in batch:
            raise UserError("SegMetric needs mask: list DecodeMask in Eval, and mask in KeepKeys.")
        matrix = Confusion(len(self.classes))
        for prediction, truth in zip(predictions, batch["mask"], strict=True):
            counted = (truth != VOID) & (prediction["mask"] != VOID)
            matrix += confusion(truth[counted], prediction["mask"][counted], len(self.classes))
        return {"matrix": matrix}

    def summarize(self, sums: dict[str, Any]) -> dict[str, float]:
        matrix = sums["matrix"]
        scores = dict.fromkeys(("miou", "acc", "kappa"), float("nan"))
        if matrix:
            hits, true, said = (counts / sum(matrix.cells.values()) for counts in matrix.totals())
            right, by_chance = hits.sum(), true @ said
            scores |= {"miou": np.nanmean(class_scores(matrix)["iou"]), "acc": right}
            if by_chance < 1:
                scores["kappa"] = (right - by_chance) / (1 - by_chance)
        return scores | named_scores(matrix, self.classes, ["iou"])

    def report(self, sums: dict[str, Any]) -> list[str]:
        return confusion_lines(sums["matrix"], self.classes, ["iou"], percent=True)
