"""Scores of recognised text against the labels as they were written."""

from typing import Any, Literal

from rapidfuzz.distance import Levenshtein

from taskkit import Batch, Metric, Prediction, Shared
from taskkit_plugins.vision.scoring import normalise

_EXAMPLES = 5


class RecMetric(Metric):
    """`acc` is always exact. A model without case, `is_filter` and `ignore_space` each make
    `norm_acc` pick the best weights in its place."""

    fewest_samples = 100

    def __init__(
        self,
        main_indicator: Literal["acc", "norm_acc", "norm_edit_dis", "cer"] = "acc",
        is_filter: bool = False,
        ignore_space: bool = False,
        lowercase: Shared[bool] = False,
    ) -> None:
        self.main_indicator = main_indicator
        if main_indicator == "acc" and (lowercase or is_filter or ignore_space):
            self.main_indicator = "norm_acc"
        self.higher_is_better = main_indicator != "cer"

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, Any]:
        pairs = [(m["text"], p["text"]) for m, p in zip(batch["meta"], predictions, strict=True)]
        return {
            "samples": len(pairs),
            "exact": sum(label == text for label, text in pairs),
            "normalised": sum(normalise(label) == normalise(text) for label, text in pairs),
            "similarity": sum(Levenshtein.normalized_similarity(*pair) for pair in pairs),
            "edits": sum(Levenshtein.distance(*pair) for pair in pairs),
            "characters": sum(len(label) for label, _ in pairs),
            "empty": sum(not text for _, text in pairs),
            "examples": pairs[:_EXAMPLES],
        }

    def count_trials(self, sums: dict[str, Any]) -> float | None:
        return sums["samples"] if self.main_indicator.endswith("acc") else None

    def summarize(self, sums: dict[str, Any]) -> dict[str, float]:
        samples = max(sums["samples"], 1)
        return {
            "acc": sums["exact"] / samples,
            "norm_acc": sums["normalised"] / samples,
            "norm_edit_dis": sums["similarity"] / samples,
            "cer": sums["edits"] / max(sums["characters"], 1),
            "empty": sums["empty"] / samples,
        }

    def report(self, sums: dict[str, Any]) -> list[str]:
        examples = sums["examples"][:: max(len(sums["examples"]) // _EXAMPLES, 1)][:_EXAMPLES]
        shown = ", ".join(f"{label!r} -> {text!r}" for label, text in examples)
        lines = [f"label -> read: {shown}"]
        if self.main_indicator == "norm_acc":
            lines.append(
                "norm_acc picks the best weights; it ignores case, spaces and punctuation."
            )
        if 2 * sums["empty"] > sums["samples"]:
            lines.append(
                f"{sums['empty'] / sums['samples']:.0%} of the predictions are empty. That is "
                "usual for the first few hundred steps, or thousands with a deep backbone."
            )
        return lines
