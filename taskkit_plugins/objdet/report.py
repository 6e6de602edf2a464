"""Object detection in a report: what `predict` would show, matched at an IoU of 0.5."""

from collections import Counter
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np
import pycocotools.mask

from taskkit import Sample
from taskkit.review import Case, Mark, Picture, Sweep, Verdict
from taskkit_plugins.objdet.labels import Objects
from taskkit_plugins.vision.geometry import areas, iou
from taskkit_plugins.vision.labels import Patch
from taskkit_plugins.vision.scoring import THRESHOLDS, ClassReviewer, detection_facts, picture_of

_IOU = 0.5
_DETAILS = "kind", "box", "name", "score"


class Outcome(NamedTuple):
    kind: Literal["right", "missed", "false", "ignored", "label"]
    box: np.ndarray
    name: str
    score: float | None = None
    mask: Patch | None = None


def outcomes(truth: Objects, found: dict[str, Any], threshold: float) -> list[Outcome]:
    """Judge each detection above `threshold`, and each object, by COCO's rules.

    The surest detections choose first, so a higher threshold only cuts the list of them short.
    """
    boxes = np.asarray(found["boxes"], float).reshape(-1, 4)
    overlaps = iou(boxes, truth.boxes)
    # With a crowd, the overlap is a share of the detection alone.
    within = overlaps * (areas(boxes)[:, None] + areas(truth.boxes)) / (1 + overlaps)
    overlaps = np.where(truth.crowd, within / np.maximum(areas(boxes), 1e-9)[:, None], overlaps)
    masks = found.get("masks") or [None] * len(boxes)
    if truth.masks and found.get("masks"):
        codes = ([mask.to_rle(found["size"]) for mask in some] for some in (masks, truth.masks))
        overlaps = pycocotools.mask.iou(*codes, truth.crowd.astype(np.uint8))
    names, ignored = np.array(truth.names, object), truth.ignored
    free, results = np.ones(len(names), bool), []
    detections = zip(boxes, found["labels"], found["scores"], masks, overlaps, strict=True)
    for box, name, score, mask, row in detections:
        if not score > threshold:
            continue
        kind: Literal["right", "false", "ignored"] = "false"
        if (near := (row >= _IOU) & (names == name) & (free | truth.crowd)).any():
            best = np.argmax(near * (row + ~ignored))
            free[best], kind = False, "ignored" if ignored[best] else "right"
        results.append(Outcome(kind, box, name, float(score), mask))
    for at, (box, mask) in enumerate(zip_longest(truth.boxes, truth.masks)):
        state: Any = "ignored" if ignored[at] else "missed" if free[at] else "label"
        results.append(Outcome(state, box, names[at], None, mask))
    return results


class BoxReviewer(ClassReviewer):
    kept, unit = 36, "objects"

    def __post_init__(self) -> None:
        self.threshold: float = getattr(self.postprocess, "score_threshold", 0.0)
        lowest = min(getattr(self.postprocess, "eval_threshold", 0.0), self.threshold)
        self.tried = sorted({self.threshold, *(value for value in THRESHOLDS if value >= lowest)})
        self.ranking = (
            f"the number of missed and false objects, at a score above {self.threshold:g} and an "
            f"IoU of {_IOU}"
        )

    def judge(self, case: Case) -> Verdict:
        results = self._outcomes(case, self.threshold)
        right, missed, false = (
            [result for result in results if result.kind == kind]
            for kind in ("right", "missed", "false")
        )
        # A false detection on a missed object is one mistake: the wrong class.
        confusions: Counter[Any] = Counter((result.name, result.name) for result in right)
        unseen = list(missed)
        for result in false:
            row = iou(result.box[None], np.reshape([m.box for m in unseen], (-1, 4)))[0]
            mistaken = unseen.pop(row.argmax()).name if row.max(initial=0) >= _IOU else None
            confusions[mistaken, result.name] += 1
        confusions.update((result.name, None) for result in unseen)
        return Verdict(
            len(missed) + len(false),
            detection_facts(len(right), len(missed), len(false), "f1"),
            confusions,
            {
                "objects": [
                    dict(zip(_DETAILS, r, strict=False)) for r in results if r.kind != "label"
                ]
            },
        )

    def show(self, sample: Sample, case: Case) -> list[Picture]:
        marks = []
        for kind, box, name, score, mask in self._outcomes(case, self.threshold):
            text = "" if kind == "label" else name if score is None else f"{name} {score:.2f}"
            pieces = [piece + 0.5 for piece in mask.outlines()] if mask else []
            outline = max(pieces, key=len, default=box[[[0, 1], [2, 1], [2, 3], [0, 3]]])
            marks.append(Mark(outline, kind, text))
        return [picture_of(sample, sorted(marks, key=lambda mark: mark.kind != "right"))]

    def count(self, case: Case) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for kind, _, _, score, _ in self._outcomes(case, self.tried[0]):
            counts["objects"] += kind in ("right", "missed")
            counts.update((value, kind) for value in self.tried if (score or 0) > value)
        return counts

    def sections(self, counts: Counter[Any]) -> list[Sweep]:
        if not hasattr(self.postprocess, "score_threshold"):
            return []
        scores, objects = {}, counts["objects"]
        for value in self.tried:
            right, said = counts[value, "right"], counts[value, "right"] + counts[value, "false"]
            scores[value] = {
                "f1": 2 * right / max(objects + said, 1),
                "precision": right / max(said, 1),
                "recall": right / max(objects, 1),
            }
        note = (
            f"Over all objects, at an IoU of {_IOU}. This threshold decides what predict shows, "
            "and the mistakes below. Average precision does not depend on it."
        )
        return [Sweep("PostProcess.score_threshold", self.threshold, scores, note)]

    def _outcomes(self, case: Case, threshold: float) -> list[Outcome]:
        results = outcomes(case["meta"]["objects"], case.prediction, threshold)
        if getattr(self.metric, "skip_unknown", False):
            return [r if r.name in self.classes() else r._replace(kind="ignored") for r in results]
        return results
