"""Text recognition in a report. Its classes are characters, aligned by edit distance."""

from collections import Counter
from itertools import zip_longest

from rapidfuzz.distance import Levenshtein

from taskkit import Sample
from taskkit.review import Case, Picture, Reviewer, Text, Verdict
from taskkit_plugins.vision.scoring import normalise, picture_of


class RecReviewer(Reviewer):
    kept, unit = 200, "characters"

    def __post_init__(self) -> None:
        self.strict = self.metric.main_indicator != "norm_acc"
        self.ranking = "edits, then by confidence"
        if not self.strict:
            self.ranking += ". As in norm_acc, case, spaces and punctuation count for nothing"

    def judge(self, case: Case) -> Verdict:
        truth, said = case["meta"]["text"], case.prediction["text"]
        ours, theirs = (truth, said) if self.strict else (normalise(truth), normalise(said))
        confusions: Counter[tuple[str | None, str | None]] = Counter()
        for run in Levenshtein.opcodes(ours, theirs):
            old, new = ours[run.src_start : run.src_end], theirs[run.dest_start : run.dest_end]
            confusions.update(zip_longest(old, new))
        edits, confidence = Levenshtein.distance(ours, theirs), case.prediction["confidence"]
        return Verdict(
            edits + confidence / 2 if edits else -confidence,
            {"truth": truth, "prediction": said, "edits": edits, "confidence": confidence},
            confusions,
            {"right": not edits},
        )

    def show(self, sample: Sample, case: Case) -> list[Picture | Text]:
        truth, said = case["meta"]["text"], case.prediction["text"]
        edits = Levenshtein.editops(truth, said) if self.strict else ()
        return [
            picture_of(sample),
            Text("truth", truth, {edit.src_pos for edit in edits if edit.tag != "insert"}),
            Text("prediction", said, {edit.dest_pos for edit in edits if edit.tag != "delete"}),
        ]
