"""CTC's classes: the blank, then the dictionary."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from taskkit import Arrays, Batch, Node, Prediction
from taskkit_plugins.rec.labels import LabelDecode, LabelEncode, top_chances

_FAR = 8  # a class this far under the best logit has 0.0003 of its probability


def steps_needed(ids: Sequence[int]) -> int:
    """A step per character, and a blank between equal neighbours."""
    return len(ids) + sum(left == right for left, right in pairwise(ids))


class CTCLabelEncode(LabelEncode):
    """Class ids for `CTCLoss`."""

    first_character = 1


class CTCLabelDecode(LabelDecode):
    """The likeliest class of each step, without repeats and blanks.

    If a sample's `meta` has `details`, its prediction also has each character's `places`, as a
    share of the image's width, and its `certainties`.
    """

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        logits = self.logits_of(outputs, special=1)
        metas = batch.get("meta") or [{}] * len(logits)
        return [self._decode(*line) for line in zip(logits, metas, strict=True)]

    def _decode(self, logits: np.ndarray, meta: Node) -> Prediction:
        ids = logits.argmax(axis=1)
        runs = np.flatnonzero(np.diff(ids, prepend=-1))  # where each stretch of one class starts
        written = ids[runs] != 0
        starts = runs[written]
        if not meta.get("details"):
            return self.prediction(ids[starts] - 1, top_chances(logits[starts]))
        chances, ends = _against_rivals(logits, ids), np.append(runs[1:], len(ids))[written]
        places = (starts + ends) / 2 / (len(ids) * meta.get("filled", 1))
        certainties = np.maximum.reduceat(chances, runs)[written]
        if len(starts):  # a character also answers for what may be missing after it
            certainties *= np.minimum.reduceat(_nothing_new(logits, ids, chances), [0, *starts[1:]])
        return self.prediction(
            ids[starts] - 1, chances[starts], places=places.clip(0, 1), certainties=certainties
        )


def _against_rivals(logits: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """`top_chances` among the classes that come near, which spares a softmax over 18,000."""
    best = logits[np.arange(len(ids)), ids]
    near = np.flatnonzero(logits >= best[:, None] - _FAR)
    steps = near // logits.shape[1]
    totals = np.bincount(steps, np.exp(logits.ravel()[near] - best[steps]), len(ids))
    return 1 / np.maximum(totals, 1)


def _nothing_new(logits: np.ndarray, ids: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """At each blank step, the probability of the blank or of a neighbour, which changes nothing."""
    steps, padded = np.arange(len(ids)), np.pad(ids, 1)
    share = np.ones(len(ids))
    for neighbour in (padded[:-2], padded[2:]):
        share += np.exp(logits[steps, neighbour] - logits[steps, ids]) * (neighbour != 0)
    return np.where(ids == 0, np.minimum(chances * share, 1), 1)
