"""What the reports of image tasks share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from taskkit import Sample
from taskkit.review import Mark, Picture, Reviewer
from taskkit_plugins.vision.images import overview, probe

THRESHOLDS = [step / 20 for step in range(1, 20)]


class ClassReviewer(Reviewer):
    """Lists the derived `classes` in the model's own order."""

    def classes(self) -> Sequence[str]:
        return self.shared["classes"]


def detection_facts(found: int, missed: int, false: int, score: str) -> dict[str, float]:
    """The three counts of an image, and their F1 under the name `score`."""
    f1 = 2 * found / (2 * found + missed + false) if missed + false else 1.0
    return {"found": found, "missed": missed, "false": false, score: f1}


def picture_of(sample: Sample, marks: Sequence[Mark] = ()) -> Picture:
    """The untransformed image, under its file's name unless the sample's source has that."""
    image = sample["image"]
    named = isinstance(image, Path) and image.stem not in sample["meta"]["source"]
    pixels = overview(image)
    if (zoom := len(pixels) / probe(image)[0]) != 1:
        marks = [replace(mark, points=np.multiply(mark.points, zoom)) for mark in marks]
    return Picture(image.name if named else "", pixels[..., ::-1], marks)
