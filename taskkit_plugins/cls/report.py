"""Classification in a report."""

from taskkit import Sample
from taskkit.review import Case, Picture, Verdict
from taskkit_plugins.vision.scoring import ClassReviewer, picture_of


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
