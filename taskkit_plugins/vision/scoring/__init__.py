"""What the metrics and reports of image tasks share."""

from .confusion_matrix import (
    Confusion,
    class_gaps,
    class_scores,
    confusion,
    confusion_lines,
    named_scores,
)
from .matching import match_regions, normalise
from .report import THRESHOLDS, ClassReviewer, detection_facts, picture_of

__all__ = [
    "THRESHOLDS", "ClassReviewer", "class_gaps", "class_scores", "confusion", "confusion_lines",
    "detection_facts", "match_regions", "named_scores", "normalise", "picture_of", "Confusion",
]  # fmt: skip
