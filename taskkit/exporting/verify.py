"""Compare an export's outputs and score with its checkpoint's."""

import math
from collections.abc import Sequence

import numpy as np

from taskkit.components import Arrays
from taskkit.errors import UserError
from taskkit.exporting.calls import Call

OUTPUT_TOLERANCE = 1e-3
SCORE_TOLERANCE = 2e-3


class Differs(UserError):
    """The export does not give its checkpoint's results."""


def largest_difference(
    expected: Sequence[Call], found: Sequence[Arrays], tolerance: float = OUTPUT_TOLERANCE
) -> float:
    """Compare outputs, relative to each one's largest value or to 1. Raise beyond tolerance."""
    largest = 0.0
    for call, outputs in zip(expected, found, strict=True):
        for name, ours in call.outputs.items():
            theirs = outputs[name]
            if ours.shape != theirs.shape:
                raise Differs(
                    f"For {call}, the export's '{name}' has shape {list(theirs.shape)}, and the "
                    f"checkpoint's {list(ours.shape)}"
                )
            gap = _gap(ours.astype("float64"), theirs.astype("float64"))
            if gap > tolerance:
                raise Differs(
                    f"For {call}, the export's '{name}' differs from the checkpoint's by "
                    f"{gap:.2g}, and the tolerance is {tolerance}"
                )
            largest = max(largest, gap)
    return largest


def _gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    ours, theirs = ours[finite], theirs[finite]
    return float(np.abs(ours - theirs).max(initial=0) / np.abs(ours).max(initial=1))


def require_same_score(indicator: str, ours: float, theirs: float) -> None:
    close = math.isclose(ours, theirs, rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE)
    if not close and not (math.isnan(ours) and math.isnan(theirs)):
        raise Differs(
            f"The export's {indicator} is {theirs:.4f} and the checkpoint's {ours:.4f}, and the "
            f"tolerance is {SCORE_TOLERANCE}"
        )
