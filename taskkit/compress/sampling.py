"""The seeded draw of samples that calibration and pruning learn from."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from taskkit.components import Batch
from taskkit.config.job import Split
from taskkit.data.batches import EvalBatches
from taskkit.data.samples import Samples


def draw(
    like: Split,
    samples: Samples,
    among: np.ndarray,
    size: int,
    inputs: Sequence[str],
    most: int | None = None,
) -> Iterator[list[Batch]]:
    """`size` samples at a time, transformed as `like` is for evaluation: a batch for each shape."""
    batches = EvalBatches(samples, like.pipeline("eval"), size, inputs)
    batches.indices = np.random.default_rng(0).permutation(among)[:most]
    return (batches(number)[0] for number in range(len(batches)))


def also_scored(samples: Samples, scored: Split, inputs: Sequence[str]) -> np.ndarray:
    """Two sets of one length that name no samples share a fingerprint, so a sample is compared."""
    both = np.intersect1d(samples.indices(), scored.samples.indices())
    if samples.fingerprint != scored.samples.fingerprint:
        return both[:0]
    draws = (draw(scored, each, both, 1, inputs) for each in (samples, scored.samples))
    firsts: list[Batch] = [next(chain.from_iterable(each), {}) for each in draws]
    same = all(np.array_equal(*(first.get(name, []) for first in firsts)) for name in inputs)
    return both if same else both[:0]
