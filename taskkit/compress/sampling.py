"""The seeded draw of samples that calibration and pruning learn from."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from taskkit.components import Batch
from taskkit.config.job import Job, Split
from taskkit.config.layers import section
from taskkit.config.resolve import Data, find_layout
from taskkit.data.batches import EvalBatches
from taskkit.data.samples import Samples
from taskkit.errors import UserError
from taskkit.task import Layout


def training_split(job: Job, data: Data | None, scored: Split) -> Split:
    """Choose the given data's train split, unless it is all scored; otherwise the model's own."""
    layout, objects = (Layout("", {}), {}) if data is None else find_layout(job.config, data, {})
    held_out = bool(scored.dataset.holdout)
    if "train" in layout.splits and (held_out or len(layout.splits) > 1):
        source = layout.splits["train"] | ({"holdout": "train"} if held_out else {})
        return job.split("Train", {"dataset": source}, objects)
    try:
        own = job.split("Train", section(job.config, "Train"), objects)
        _ = own.samples
    except UserError as error:
        raise UserError(
            f"Int8 is calibrated on training data, and the model's own cannot be used: {error}"
            "\nName a folder with a train and a val split with --data."
        ) from None
    return own


def draw(
    like: Split,
    samples: Samples,
    among: np.ndarray,
    size: int,
    inputs: Sequence[str],
    most: int | None = None,
) -> Iterator[list[Batch]]:
    """Draw `size` samples at a time, with the transforms of `like`: a batch for each shape."""
    batches = EvalBatches(samples, like.pipeline("eval"), size, inputs)
    batches.indices = np.random.default_rng(0).permutation(among)[:most]
    return (batches(number)[0] for number in range(len(batches)))


def also_scored(samples: Samples, scored: Split, inputs: Sequence[str]) -> np.ndarray:
    """Find the indices in both. Unnamed sets of one length look alike, so compare a sample too."""
    both = np.intersect1d(samples.indices(), scored.samples.indices())
    if samples.fingerprint != scored.samples.fingerprint:
        return both[:0]
    draws = (draw(scored, each, both, 1, inputs) for each in (samples, scored.samples))
    firsts: list[Batch] = [next(chain.from_iterable(each), {}) for each in draws]
    same = all(np.array_equal(*(first.get(name, []) for first in firsts)) for name in inputs)
    return both if same else both[:0]
