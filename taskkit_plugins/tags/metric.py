"""Average precision and F1 of tags."""

from typing import Any, Literal

import numpy as np

from taskkit import Batch, Metric, Prediction, Shared, UserError
from taskkit_plugins.vision.scoring import class_gaps


class TagMetric(Metric):
    """`map` and `macro_f1` are means over the tags that some image has; `micro_f1` pools all tags.

    `chance_map` is the `map` of guessing: the mean share of the images that have a tag.
    """

    fewest_samples = 100

    def __init__(
        self,
        classes: Shared[list[str]],
        main_indicator: Literal["map", "macro_f1", "micro_f1"] = "map",
    ) -> None:
        self.classes, self.main_indicator = classes, main_indicator

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, Any]:
        if not isinstance(truth := batch.get("label"), np.ndarray):
            raise UserError("TagMetric needs rows of 0 and 1: add TagLabelEncode, and keep label.")
        scores = np.array([list(p["scores"].values()) for p in predictions], np.float32)
        said = np.array([np.isin(self.classes, p["tags"]) for p in predictions])
        counts = {"true": truth.sum(0), "said": said.sum(0), "right": (said * truth).sum(0)}
        return counts | {"scored": [(scores, truth > 0)]}

    def summarize(self, sums: dict[str, Any]) -> dict[str, float]:
        scores, truth = (np.concatenate(part) for part in zip(*sums["scored"], strict=True))
        right, both = sums["right"], sums["true"] + sums["said"]
        present = {self.classes[at]: at for at in np.flatnonzero(sums["true"])}
        if not present:
            return dict.fromkeys(("map", "macro_f1", "micro_f1"), np.nan)
        aps = {n: average_precision(scores[:, at], truth[:, at]) for n, at in present.items()}
        f1 = {name: 2 * right[at] / both[at] for name, at in present.items()}
        return {
            "map": float(np.mean(list(aps.values()))),
            "chance_map": truth[:, list(present.values())].mean(),
            "macro_f1": float(np.mean(list(f1.values()))),
            "micro_f1": 2 * right.sum() / both.sum(),
            **{f"ap/{name}": value for name, value in aps.items()},
            **{f"f1/{name}": value for name, value in f1.items()},
        }

    def report(self, sums: dict[str, Any]) -> list[str]:
        return class_gaps(self.classes, sums["true"].tolist(), sums["right"].tolist())


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """Average the precision at each true sample's score. Equal scores pass together."""
    wanted = scores[truth]
    passed, right = (len(some) - np.sort(some).searchsorted(wanted) for some in (scores, wanted))
    return float(np.mean(right / passed))
