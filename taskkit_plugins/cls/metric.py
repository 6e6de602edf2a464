"""Scores of ranked classes."""

from typing import Any

import numpy as np

from taskkit import Batch, Metric, Prediction, Shared, UserError
from taskkit_plugins.vision.scoring import class_scores, confusion, confusion_lines, named_scores

_PER_CLASS = ("recall", "precision", "f1")


class ClsMetric(Metric):
    """`acc`, `top5` (for the post-processor's k), `balanced_acc`, `macro_f1` and class scores.

    Where the classes are balanced by weights, `balanced_acc` is the main score in place of `acc`.
    """

    fewest_samples = 100

    def __init__(
        self,
        classes: Shared[list[str]],
        main_indicator: str = "acc",
        balancing_weights: Shared[list[float] | None] = None,
    ) -> None:
        self.classes, self.main_indicator = classes, main_indicator
        if balancing_weights and main_indicator == "acc":
            self.main_indicator = "balanced_acc"

    def count_trials(self, sums: dict[str, Any]) -> float | None:
        counts = sums["confusion"].totals()[1]
        if self.main_indicator == "balanced_acc":  # as many as would give a mean this variance
            return np.count_nonzero(counts) ** 2 / (1 / counts[counts > 0]).sum()
        return counts.sum() if self.main_indicator.startswith(("acc", "top")) else None

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, Any]:
        truth = batch.get("label")
        if not isinstance(truth, np.ndarray):
            raise UserError("ClsMetric needs class indices: add ClsLabelEncode, and keep label.")
        ranks = np.array([[entry["class_id"] for entry in p["top"]] for p in predictions])
        return {
            "confusion": confusion(truth, ranks[:, 0], len(self.classes)),
            "found_at": (ranks == truth[:, None]).sum(0),
        }

    def summarize(self, sums: dict[str, Any]) -> dict[str, float]:
        matrix, found_at = sums["confusion"], sums["found_at"]
        scores, total = class_scores(matrix), sum(matrix.cells.values())
        return {
            "acc": found_at[0] / total,
            **({f"top{len(found_at)}": found_at.sum() / total} if len(found_at) > 1 else {}),
            "balanced_acc": np.nanmean(scores["recall"]),
            "macro_f1": np.nanmean(scores["f1"]),
            **named_scores(matrix, self.classes, _PER_CLASS),
        }

    def report(self, sums: dict[str, Any]) -> list[str]:
        return confusion_lines(sums["confusion"], self.classes, _PER_CLASS)
