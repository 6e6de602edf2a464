"""From a sentence to `ids`, `length` and `tag_ids`."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from taskkit import BadSample, Context, Sample, Shared, SkipSample

UNKNOWN = 0
Rate = Annotated[float, Field(ge=0, lt=1)]


class EncodeTokens:
    """Splits plain `text` as the training data was split: by character, or at spaces."""

    def __init__(self, vocabulary: Shared[list[str]], by_character: Shared[bool]) -> None:
        self.ids = {token: number for number, token in enumerate(vocabulary, UNKNOWN + 1)}
        self.by_character = by_character

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        tokens = sample.get("tokens")
        if tokens is None:
            tokens = list(sample["text"]) if self.by_character else sample["text"].split()
        if not tokens:
            raise BadSample("the sentence is empty")
        ids = np.array([self.ids.get(token, UNKNOWN) for token in tokens], np.int64)
        return sample | {"tokens": tokens, "ids": ids, "length": np.int64(len(ids))}


@dataclass
class ForgetTokens:
    """Makes a share of the tokens unknown, as some will be in new text."""

    share: Rate = 0.1
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        forgotten = ctx.rng.random(len(sample["ids"])) < self.share
        return sample | {"ids": np.where(forgotten, UNKNOWN, sample["ids"])}


class EncodeTags:
    """For training only: the metric reads the tags themselves, known to the model or not."""

    skip_in_prediction = True

    def __init__(self, tags: Shared[list[str]]) -> None:
        self.ids = {tag: number for number, tag in enumerate(tags)}

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if odd := sorted(set(sample["tags"]) - self.ids.keys()):
            raise SkipSample("a tag is not among the model's", odd[0])
        return sample | {"tag_ids": np.array([self.ids[tag] for tag in sample["tags"]], np.int64)}


class Pad:
    """Pads to the batch's longest sentence. Whatever reads the padded fields reads `length` too."""

    def __call__(self, samples: list[Sample], ctx: Context) -> list[Sample]:
        longest = max(sample["length"] for sample in samples)
        return [
            sample
            | {
                key: np.pad(sample[key], (0, longest - sample["length"]))
                for key in ("ids", "tag_ids")
                if key in sample
            }
            for sample in samples
        ]
