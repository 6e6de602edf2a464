"""Between a label and its class ids, in the order that the characters stand in the image."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from taskkit import Arrays, Context, Node, Sample, Shared, SkipSample, UserError

Direction = Literal["ltr", "rtl"]

_TINY = np.float32(1e-30)
_BIDI = {"R": "R", "AL": "R", "L": "L", "EN": "d", "AN": "d", "CS": "s", "ES": "s"}
# Between right-to-left letters: a phrase with a Latin letter in it, or else a number.
_KEEPS_ORDER = re.compile(r"(?:d[^RL]*)?L(?:[^R]*[Ld])?|d+(?:sd+)*")


def is_right_to_left(text: str) -> bool:
    return not text.isascii() and any(_BIDI.get(unicodedata.bidirectional(c)) == "R" for c in text)


def mirrored(characters: Sequence[str]) -> list[int]:
    """The indices that turn right-to-left text from reading order to image order, or back.

    Numbers and Latin phrases inside it run left to right either way.
    """
    kinds = "".join(_BIDI.get(unicodedata.bidirectional(char[0]), " ") for char in characters)
    order = list(range(len(kinds)))
    for run in _KEEPS_ORDER.finditer(kinds):
        order[run.start() : run.end()] = reversed(order[run.start() : run.end()])
    return order[::-1]


class LabelEncode:
    """Writes the padded ids to `label`, their count to `length` and the text to `meta["text"]`.

    Training passes over labels that it cannot learn from. Evaluation keeps them all.
    """

    skip_in_prediction = True
    first_character = padding = 0

    def __init__(
        self,
        characters: Shared[list[str]],
        max_text_length: Shared[PositiveInt] = 25,
        lowercase: Shared[bool] = False,
        text_direction: Shared[Direction] = "ltr",
    ) -> None:
        self.ids = {char: self.first_character + index for index, char in enumerate(characters)}
        self.size = len(characters)
        self.max_text_length, self.lowercase = max_text_length, lowercase
        self.text_direction = text_direction

    def encode(self, text: str) -> tuple[list[int], list[str]]:
        """The ids, and the characters that have none."""
        chars = list(text.lower() if self.lowercase else text)
        if self.text_direction == "rtl":
            chars = [chars[index] for index in mirrored(chars)]
        unknown = [char for char in chars if char not in self.ids]
        return [self.ids[char] for char in chars if char in self.ids], unknown

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        text = str(sample["label"]).strip()
        ids, unknown = self.encode(text)
        if ctx.mode == "train":
            if not ids:
                raise SkipSample("the label is empty, or has none of the dictionary's characters")
            if len(ids) > self.max_text_length:
                raise SkipSample("the label is longer than Global.max_text_length")
            if unknown:
                ctx.note("a label lost characters that the dictionary lacks")
        ids = ids[: self.max_text_length]
        label = np.full(self.max_text_length, self.padding, np.int64)
        label[: len(ids)] = ids
        meta = {**sample.get("meta", {}), "text": text}
        return {**sample, "label": label, "length": len(ids), "meta": meta}


class LabelDecode:
    """The part of decoding that follows the choice of output positions."""

    def __init__(
        self, characters: Shared[list[str]], text_direction: Shared[Direction] = "ltr"
    ) -> None:
        self.characters, self.text_direction = characters, text_direction

    def logits_of(self, outputs: Arrays, special: int) -> np.ndarray:
        """Give the logits, unless their classes are not the dictionary and `special` others."""
        scores = outputs["logits"] if "logits" in outputs else np.log(outputs["probs"] + _TINY)
        if scores.shape[2] != len(self.characters) + special:
            raise UserError(
                f"{type(self).__name__} does not read this head's classes: it gives "
                f"{scores.shape[2]}, for a dictionary of {len(self.characters)}. Use the weights' "
                "own dictionary (in a PaddleOCR folder, copy inference.yml again), and set "
                "PostProcess.name to SRNLabelDecode for SRNHead, and to CTCLabelDecode for CTCHead "
                "or MultiHead."
            )
        return scores

    def prediction(self, indices: np.ndarray, chances: np.ndarray, **details: np.ndarray) -> Node:
        """From the dictionary index and the probability of each character, in the image's order.

        `details` have a value for each too, and are given in reading order with `characters`.
        """
        # A dictionary's empty line is a class.
        order = [at for at, index in enumerate(indices.tolist()) if self.characters[index]]
        chars = [self.characters[index] for index in indices[order].tolist()]
        if self.text_direction == "rtl":
            order = [order[at] for at in mirrored(chars)]
            chars = [self.characters[index] for index in indices[order].tolist()]
        shown = chances[order].tolist()
        extra = {name: values[order].tolist() for name, values in details.items()}
        return {
            "text": "".join(chars),
            "confidence": sum(shown) / len(shown) if shown else 0.0,
            "character_confidences": [round(chance, 4) for chance in shown],
        } | (extra | {"characters": chars} if details else {})


def top_chances(logits: np.ndarray) -> np.ndarray:
    """The probability of each row's likeliest class."""
    return 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
