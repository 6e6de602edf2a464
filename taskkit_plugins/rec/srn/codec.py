"""SRN's classes: the dictionary, then start and end."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from taskkit import Batch
from taskkit_plugins.rec.labels import LabelDecode, LabelEncode


class SRNLabelEncode(LabelEncode):
    """Class ids for `SRNLoss`, padded with the end class."""

    @property
    def padding(self) -> int:
        return self.size + 1


class SRNLabelDecode(LabelDecode):
    """The likeliest class of each position, up to the first that is no character."""

    def __call__(self, outputs: Mapping[str, np.ndarray], batch: Batch) -> list[dict[str, Any]]:
        logits = self.logits_of(outputs, special=2)
        classes = logits.argmax(axis=2)
        lengths = (classes < len(self.characters)).cumprod(axis=1).sum(axis=1)
        return [
            self.prediction(ids[:length], rows[:length])
            for ids, rows, length in zip(classes, logits, lengths, strict=True)
        ]
