"""From probabilities to ranked classes, and from those to scores."""

from typing import Any

import numpy as np
from pydantic import PositiveInt

from taskkit import Arrays, Batch, Metric, Prediction, Shared, UserError
from taskkit_plugins.vision.scoring import class_scores, confusion, confusion_lines, named_scores

_PER_CLASS = ("recall", "precision", "f1")


class ClsPostProcess:
    """The likeliest class, and under `top` the `topk` likeliest, or all if there are fewer."""

    def __init__(self, classes: Shared[list[str]], topk: PositiveInt = 5) -> None:
        self.classes, self.topk = classes, topk

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        # Logits still rank the classes whose probabilities have all rounded to 0.
        scores = outputs.get("logits", outputs["probs"])
        if scores.shape[1] != len(self.classes):
            raise UserError(
                f"The network gives {scores.shape[1]} classes, and {len(self.classes)} are named. "
                "Use the list that belongs with these weights."
            )
        ranks = np.argsort(-scores, axis=1, kind="stable")[:, : self.topk].tolist()
        predictions = []
        for probs, ranked in zip(outputs["probs"], ranks, strict=True):
            top = [
                {"label": self.classes[index], "class_id": index, "confidence": float(probs[index])}
                for index in ranked
            ]
            predictions.append({**top[0], "top": top})
        return predictions


class ClsMetric(Metric):
    """`acc`, `top5` (for the post-processor's k), `balanced_acc`, `macro_f1` and class scores."""

    def __init__(self, classes: Shared[list[str]], main_indicator: str = "acc") -> None:
        self.classes, self.main_indicator = classes, main_indicator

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
        scores, total = class_scores(matrix), matrix.sum()
        return {
            "acc": matrix.trace() / total,
            **({f"top{len(found_at)}": found_at.sum() / total} if len(found_at) > 1 else {}),
            "balanced_acc": np.nanmean(scores["recall"]),
            "macro_f1": np.nanmean(scores["f1"]),
            **named_scores(matrix, self.classes, _PER_CLASS),
        }

    def report(self, sums: dict[str, Any]) -> list[str]:
        return confusion_lines(sums["confusion"], self.classes, _PER_CLASS)
