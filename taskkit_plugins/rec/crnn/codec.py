"""CTC's classes: the blank, then the dictionary."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from taskkit import Arrays, Batch, Prediction
from taskkit_plugins.rec.labels import LabelDecode, LabelEncode


def steps_needed(ids: Sequence[int]) -> int:
    """A step per character, and a blank between equal neighbours."""
    return len(ids) + sum(left == right for left, right in pairwise(ids))


class CTCLabelEncode(LabelEncode):
    """Class ids for `CTCLoss`."""

    first_character = 1


class CTCLabelDecode(LabelDecode):
    """The likeliest class of each step, without repeats and blanks."""

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        logits = self.logits_of(outputs, special=1)
        classes = logits.argmax(axis=2)
        kept = (classes != 0) & (np.diff(classes, axis=1, prepend=0) != 0)
        return [
            self.prediction(ids[keep] - 1, rows[keep])
            for ids, rows, keep in zip(classes, logits, kept, strict=True)
        ]
