"""Classification in a report."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from taskkit import Sample
from taskkit.review import Case, Picture, Table, Verdict
from taskkit_plugins.vision.scoring import ClassReviewer, picture_of

_BINS = 10


class ClsReviewer(ClassReviewer):
    kept, side, unit = 120, 480, "images"
    ranking = "confidence: the surest mistakes, which are often wrong labels, then near misses"

    def judge(self, case: Case) -> Verdict:
        truth, said = self.classes()[case["label"]], case.prediction["label"]
        confidence = case.prediction["confidence"]
        return Verdict(
            -confidence if said == truth else confidence,
            {"truth": truth, "prediction": said, "confidence": confidence},
            {(truth, said): 1},
            {"right": said == truth, "top": case.prediction.get("top", [])},
        )

    def show(self, sample: Sample, case: Case) -> list[Picture]:
        return [picture_of(sample)]

    def count(self, case: Case) -> dict[Hashable, float]:
        confidence = case.prediction["confidence"]
        right = case.prediction["label"] == self.classes()[case["label"]]
        at = min(int(confidence * _BINS), _BINS - 1)
        return {(at, "images"): 1, (at, "confidence"): confidence, (at, "right"): right}

    def sections(self, counts: Counter[Any]) -> list[Table]:
        rows, gap, total = [], 0.0, 0
        for at in reversed(range(_BINS)):
            if images := counts[at, "images"]:
                said, right = counts[at, "confidence"], counts[at, "right"]
                span = f"{at / _BINS:g} to {(at + 1) / _BINS:g}"
                rows.append((span, images, said / images, right / images))
                gap, total = gap + abs(said - right), total + images
        rows.sort(key=lambda row: -row[1] * abs(row[2] - row[3]))
        temperature = getattr(self.postprocess, "temperature", None)
        fitted = "No temperature was fitted."
        if temperature:
            fitted = f"The temperature is {temperature:g}; it flatters the data it was fitted on."
        note = (
            "A confidence can be trusted where the last two columns agree. They differ by "
            f"{gap / total:.3f} on average (the expected calibration error), and the rows that add "
            f"most to that come first. {fitted}"
        )
        columns = ["confidence", "images", "mean confidence", "share right"]
        return [Table("Calibration", columns, rows, note)]
