"""NRTR's classes: padding, unknown, start and end, then the dictionary."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from taskkit import Context, Sample, Shared
from taskkit_plugins.rec.crnn.codec import CTCLabelEncode
from taskkit_plugins.rec.labels import Direction

PADDING, START, END, FIRST_CHARACTER = 0, 2, 3, 4


class MultiLabelEncode(CTCLabelEncode):
    """Class ids for `MultiLoss`: `label_ctc`, and `label_gtc` between NRTR's start and end."""

    def __init__(
        self,
        characters: Shared[list[str]],
        gtc_encode: Literal["NRTRLabelEncode"] = "NRTRLabelEncode",
        max_text_length: Shared[PositiveInt] = 25,
        lowercase: Shared[bool] = False,
        text_direction: Shared[Direction] = "ltr",
    ) -> None:
        super().__init__(characters, max_text_length, lowercase, text_direction)

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        sample = super().__call__(sample, ctx)
        ids = sample["label"][: sample["length"]] - self.first_character + FIRST_CHARACTER
        guide = np.full(self.max_text_length + 2, PADDING, np.int64)
        guide[: len(ids) + 2] = START, *ids, END
        return {**sample, "label_ctc": sample["label"], "label_gtc": guide}
