"""From letters to the `tokens` that a network reads, and the `truth` that it is held to."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit import BadSample, Context, Sample, Shared, SkipSample
from taskkit_proteins.data import AMINO_ACIDS, UNKNOWN_LABEL, truth_in

VOCABULARY = f" _{AMINO_ACIDS}BJOUXZ"
PAD, MASK, FIRST_RESIDUE = 0, 1, 2
IGNORED = -100
"""In `truth`, a place that counts in neither the loss nor the metric."""
_TOKENS = {letter: token for token, letter in enumerate(VOCABULARY) if token != PAD}


def _cut(sample: Sample, start: int, stop: int) -> Sample:
    return sample | {k: sample[k][start:stop] for k in ("sequence", "labels") if k in sample}


@dataclass
class Crop:
    """Keeps the residues from `start`, counted from 0, up to `stop`."""

    start: NonNegativeInt
    stop: PositiveInt

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return _cut(sample, self.start, self.stop)


@dataclass
class RandomCrop:
    """Keeps at most `size` residues, so that one long chain does not pad a whole batch."""

    size: PositiveInt
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        start = int(ctx.rng.integers(max(len(sample["sequence"]) - self.size, 0) + 1))
        return _cut(sample, start, start + self.size)


class Tokenize:
    """`_` is a masked residue."""

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        sequence = sample["sequence"].upper()
        if not sequence:
            raise BadSample("the sequence is empty, or ends before the crop starts")
        if odd := sorted(set(sequence) - _TOKENS.keys()):
            raise BadSample("the sequence holds more than residues; remove the rest", repr(odd[0]))
        return sample | {"tokens": np.array([_TOKENS[letter] for letter in sequence], np.int64)}


@dataclass
class MaskResidues:
    """BERT's rule: of the chosen residues, 80% are masked, 10% replaced and 10% left."""

    share: Annotated[float, Field(gt=0, le=1)] = 0.15
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        tokens, truth = sample["tokens"].copy(), np.full_like(sample["tokens"], IGNORED)
        chosen = ctx.rng.permutation(len(tokens))[: max(1, round(self.share * len(tokens)))]
        truth[chosen] = tokens[chosen]
        fate = ctx.rng.random(len(chosen))
        others = FIRST_RESIDUE + ctx.rng.integers(len(AMINO_ACIDS), size=len(chosen))
        tokens[chosen] = np.select([fate < 0.8, fate < 0.9], [MASK, others], tokens[chosen])
        return sample | {"tokens": tokens, "truth": truth}


class EncodeLabels:
    skip_in_prediction = True

    def __init__(self, residue_labels: Shared[list[str]]) -> None:
        self.codes = {label: code for code, label in enumerate(residue_labels)}
        self.codes[UNKNOWN_LABEL] = IGNORED

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        labels = truth_in(sample, "labels")
        if odd := sorted(set(labels) - self.codes.keys()):
            raise SkipSample("a residue's label is not among the model's", repr(odd[0]))
        return sample | {"truth": np.array([self.codes[label] for label in labels], np.int64)}


class EncodeClass:
    skip_in_prediction = True

    def __init__(self, classes: Shared[list[str]]) -> None:
        self.codes = {name: code for code, name in enumerate(classes)}

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if (label := truth_in(sample, "label")) not in self.codes:
            raise SkipSample("the class is not among the model's", label)
        return sample | {"truth": np.int64(self.codes[label])}


class EncodeValue:
    skip_in_prediction = True

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return sample | {"truth": np.float32(truth_in(sample, "target"))}


class Pad:
    """Pads to the batch's longest sequence."""

    def __call__(self, samples: list[Sample], ctx: Context) -> list[Sample]:
        longest = max(len(sample["tokens"]) for sample in samples)
        return [
            sample
            | {
                key: np.concatenate([sample[key], np.full(longest - len(sample[key]), fill)])
                for key, fill in (("tokens", PAD), ("truth", IGNORED))
                if key in sample and sample[key].ndim == 1
            }
            for sample in samples
        ]
