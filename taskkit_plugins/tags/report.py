"""Tags in a report."""

from collections import Counter
from typing import Any

import numpy as np

from taskkit import Sample
from taskkit.review import Case, Picture, Table, Verdict
from taskkit_plugins.vision.scoring import ClassReviewer, picture_of


class TagReviewer(ClassReviewer):
    kept, side, unit = 120, 480, "tags"
    ranking = "the sum, over the tags, of how far each chance is from the truth"

    def judge(self, case: Case) -> Verdict:
        scores, said = case.prediction["scores"], case.prediction["tags"]
        truth = [name for name, has in zip(self.classes(), case["label"], strict=True) if has]
        pairs: dict[tuple[str | None, str | None], int] = {
            (name if name in truth else None, name if name in said else None): 1
            for name in truth + said
        }
        lists = {
            "truth": truth,
            "missed": [name for name in truth if name not in said],
            "false": [name for name in said if name not in truth],
        }
        error = float(np.abs(list(scores.values()) - case["label"]).sum())
        facts: dict[str, float | str] = {k: ", ".join(names) or "-" for k, names in lists.items()}
        return Verdict(error, facts | {"error": error}, pairs, {"scores": scores})

    def show(self, sample: Sample, case: Case) -> list[Picture]:
        return [picture_of(sample)]

    def count(self, case: Case) -> Counter[Any]:
        said = case.prediction["tags"]
        labels = zip(self.classes(), case["label"], strict=True)
        return Counter(name for name, has in labels if bool(has) != (name in said))

    def sections(self, counts: Counter[Any]) -> list[Table]:
        if not hasattr(self.postprocess, "thresholds"):
            return []
        thresholds = zip(self.classes(), self.postprocess.thresholds.tolist(), strict=True)
        rows = [(name, threshold, counts[name]) for name, threshold in thresholds]
        rows.sort(key=lambda row: -row[2])
        note = "Those other than 0.5 were chosen on validation data, so they flatter its F1."
        return [Table("Thresholds", ["tag", "threshold", "mistakes"], rows, note)]
