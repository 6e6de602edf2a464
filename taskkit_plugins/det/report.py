"""Text detection in a report."""

import logging
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import cv2
import numpy as np

from taskkit import Sample, log
from taskkit.review import Case, Mark, Picture, Reviewer, Sweep, Table, Verdict
from taskkit_plugins.det.metric import DetMetric
from taskkit_plugins.vision.geometry import corners
from taskkit_plugins.vision.scoring import THRESHOLDS, detection_facts, picture_of

_SWEPT = {
    "box_thresh": "A region is kept if its mean probability reaches this.",
    "thresh": "A pixel is text if its probability is above this.",
    "score_thresh": "A pixel proposes a region if its score is above this.",
}
_SUMS = ("matched", "regions", "detections")
_HEIGHTS = (0, 8, 12, 16, 24, 32, 64)


class DetReviewer(Reviewer):
    kept, unit, ranking = 30, "regions", "the number of missed and false regions"

    def __post_init__(self) -> None:
        self.rules = self.metric if isinstance(self.metric, DetMetric) else DetMetric()
        self.tried = {
            key: sorted({*THRESHOLDS[1:-1], getattr(self.postprocess, key)})
            for key in _SWEPT
            if hasattr(self.postprocess, key)
        }

    def judge(self, case: Case) -> Verdict:
        marks = self._marks(case)
        right, missed, false = (
            [mark.points for mark in marks if mark.kind == kind]
            for kind in ("right", "missed", "false")
        )
        return Verdict(
            len(missed) + len(false),
            detection_facts(len(right), len(missed), len(false), "hmean"),
            {("text", "text"): len(right), ("text", None): len(missed), (None, "text"): len(false)},
            {"missed_regions": missed, "false_regions": false},
        )

    def show(self, sample: Sample, case: Case) -> list[Picture]:
        return [picture_of(sample, self._marks(case))]

    def count(self, case: Case) -> Counter[Any]:
        """Count the matches at each tried threshold, and by text height.

        The post-processor runs again for each value, so that `-o` gives the very same score.
        """
        counts: Counter[Any] = Counter()
        for key, values in self.tried.items():
            postprocess, last, sums = copy(self.postprocess), None, {}
            for value in values:
                setattr(postprocess, key, value)
                with _quiet():
                    found = postprocess(case.outputs, case.batch)
                boxes = [np.asarray(box).tobytes() for box in found[0]["boxes"]]
                if boxes != last:
                    last, sums = boxes, self.rules.measure(found, case.batch)
                counts.update({(key, value, name): sums[name] for name in _SUMS})
        ignored, pairs, _ = self._match(case)
        for index in np.flatnonzero(~ignored):
            height = min(cv2.minAreaRect(np.float32(case["polys"][index]))[1])
            counts["height", bisect_right(_HEIGHTS, round(height)) - 1, index in pairs] += 1
        return counts

    def sections(self, counts: Counter[Any]) -> list[Table | Sweep]:
        sections: list[Table | Sweep] = []
        for key, values in self.tried.items():
            scores = {}
            for value in values:
                found = self.rules.summarize({name: counts[key, value, name] for name in _SUMS})
                scores[value] = {"hmean": found["hmean"]} | found
            current = getattr(self.postprocess, key)
            sections.append(Sweep(f"PostProcess.{key}", current, scores, _SWEPT[key]))
        rows: list[list[float | str]] = []
        for at, low in enumerate(_HEIGHTS):
            right, missed = counts["height", at, True], counts["height", at, False]
            band = f"{low} to {_HEIGHTS[at + 1] - 1}" if low < _HEIGHTS[-1] else f"{low} or more"
            if right + missed:
                rows.append([band, right + missed, missed, right / (right + missed)])
        rows.sort(key=lambda row: row[-1])
        note = "A region's shorter side, in the image's own pixels. The lowest recall comes first."
        columns = ["pixels", "regions", "missed", "recall"]
        return [*sections, Table("By text size", columns, rows, note)]

    def _match(self, case: Case) -> tuple[np.ndarray, dict[int, int], np.ndarray]:
        ignored = np.asarray(case["ignore_tags"], bool)
        return ignored, *self.rules.match(case["polys"], ignored, case.prediction["boxes"])

    def _marks(self, case: Case) -> list[Mark]:
        ignored, pairs, dropped = self._match(case)
        right = set(pairs.values())
        return [
            Mark(box, "right" if at in right else "ignored" if dropped[at] else "false")
            for at, box in enumerate(case.prediction["boxes"])
        ] + [
            Mark(
                corners(region), "label" if at in pairs else "ignored" if ignored[at] else "missed"
            )
            for at, region in enumerate(case["polys"])
        ]


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence this thread's log, as a warning about a threshold being tried would mislead."""
    thread = threading.get_ident()

    def elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(elsewhere)
    try:
        yield
    finally:
        log.removeFilter(elsewhere)
