"""SRN's inputs and labels. Its classes are the dictionary, then start and end."""

import math
from typing import Literal

import cv2
import numpy as np
from pydantic import PositiveInt

from taskkit import Arrays, Batch, Context, Prediction, Sample, Shared
from taskkit_plugins.rec.labels import LabelDecode, LabelEncode, top_chances
from taskkit_plugins.vision.geometry import resize


class SRNLabelEncode(LabelEncode):
    """Class ids for `SRNLoss`, padded with the end class."""

    @property
    def padding(self) -> int:  # type: ignore[override]
        return self.size + 1


class SRNLabelDecode(LabelDecode):
    """The likeliest class of each position, up to the first that is no character."""

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        logits = self.logits_of(outputs, special=2)
        classes = logits.argmax(axis=2)
        lengths = (classes < len(self.characters)).cumprod(axis=1).sum(axis=1)
        return [
            self.prediction(ids[:length], top_chances(rows[:length]))
            for ids, rows, length in zip(classes, logits, lengths, strict=True)
        ]


def look_back(length: int) -> np.ndarray:
    """An attention bias that hides later positions. Its transpose hides earlier ones."""
    return np.triu(np.full((length, length), -1e9, np.float32), 1)


class SRNRecResizeImg:
    """Grey levels from 0 to 255, one, two or three squares wide or else the full width.

    It adds the four position and mask fields that PaddleOCR's configs keep. They are the same for
    every image, so `SRNHead` holds them itself, and a model takes the image alone.
    """

    def __init__(
        self,
        image_shape: tuple[Literal[1], PositiveInt, PositiveInt],
        num_heads: Shared[PositiveInt] = 8,
        max_text_length: Shared[PositiveInt] = 25,
    ) -> None:
        self.image_shape = image_shape
        bias = np.tile(look_back(max_text_length), (num_heads, 1, 1))
        self.constants = {
            "encoder_word_pos": np.arange((image_shape[1] // 8) * (image_shape[2] // 8))[:, None],
            "gsrm_word_pos": np.arange(max_text_length)[:, None],
            "gsrm_slf_attn_bias1": bias,
            "gsrm_slf_attn_bias2": bias.transpose(0, 2, 1),
        }

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        grey = cv2.cvtColor(sample["image"], cv2.COLOR_BGR2GRAY)
        _, height, width = self.image_shape
        squares = math.ceil(grey.shape[1] / grey.shape[0])
        filled = min(squares * height, width) if squares <= 3 else width
        image = np.zeros(self.image_shape, np.float32)
        image[0, :, :filled] = resize(grey, (height, filled), "linear")
        return {**sample, "image": image, **self.constants}
