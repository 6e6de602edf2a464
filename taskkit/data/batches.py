"""Batches as pure functions of their number, so that any process can make any of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from taskkit.components import Batch, Context, Sample
from taskkit.data.compact import compacted
from taskkit.data.pipeline import Pipeline, by_shape, collate, same_shapes
from taskkit.data.plan import Plan
from taskkit.data.samples import Samples
from taskkit.errors import SkipSample, UserError
from taskkit.problems import Problems

MAX_DRAWS = 200
INDEX = "sample_index"
"""The key in an evaluation sample's `meta` by which a report finds the sample again."""
Faults = list[tuple[int, Problems]]
"""What went wrong, by sample index."""
Request = tuple[int, int, int, np.ndarray, int]
"""A step, and what `Plan.batch` says of it."""


@dataclass
class TrainBatches:
    samples: Samples
    pipeline: Pipeline
    plan: Plan
    steps: int
    epochs: float
    shard: tuple[int, int, int] = (0, 1, 1)
    """This rank, the number of ranks, and the parts that each accumulates."""
    split_by_shape: Sequence[str] = ()
    compact: bool = False
    """Whether masks and the like come as `Compact`, to be widened on the device."""

    def requests(self, first: int) -> Iterator[Request]:
        """The arguments for each step from `first`. Workers are spared the epoch's whole order."""
        return ((step, *self.plan.batch(step)) for step in range(first, self.steps))

    def __call__(self, request: Request) -> tuple[list[tuple[Batch, float]], Faults]:
        """This rank's parts of a step's batch, each with its share of the whole."""
        step, epoch, start, indices, variant = request
        context = partial(self._context, step, variant)
        rank, ranks, accumulated = self.shard
        ours = np.array_split(np.arange(len(indices)), ranks)[rank]
        # An epoch's last batch may leave a rank nothing; it must still take part, at no weight.
        offsets = [part for part in np.array_split(ours, accumulated) if len(part)]
        faults: Faults = []
        parts = []
        for part in offsets or [np.zeros(1, int)]:
            samples = [
                self._sample(indices[at], context([epoch, start + at, 1]), faults) for at in part
            ]
            samples = self.pipeline.finish(samples, context([step, 0, 2]))
            for group in same_shapes(samples, self.split_by_shape):
                count = len(part) * len(group) / len(samples)
                batch = compacted(collate(group)) if self.compact else collate(group)
                parts.append((batch, count / len(indices) if offsets else 0.0))
        return parts, faults

    def _context(self, step: int, variant: int, stream: list[int]) -> Context:
        rng = np.random.default_rng([self.plan.seed, *stream])
        return Context(rng, "train", step * self.epochs / self.steps, self.epochs, variant=variant)

    def _sample(self, index: int, ctx: Context, faults: Faults) -> Sample:
        """The sample, or a random one in its place, so that the batch keeps its size."""
        tally = Problems()
        for _ in range(MAX_DRAWS):
            ctx.source, ctx.problems = "", Problems()
            try:
                return self.transformed(index, ctx)
            except SkipSample as error:
                ctx.problems.reject(error, ctx.source)
                tally.reject(error, ctx.source)
            finally:
                if ctx.problems.causes:
                    faults.append((int(index), ctx.problems))
            index = self._random_index(ctx.rng)
        raise UserError(
            "\n  ".join([f"{MAX_DRAWS} training samples in a row were unusable:", *tally.lines()])
        )

    def transformed(self, index: int, ctx: Context) -> Sample:
        def draw() -> Sample:
            return self.samples.get(self._random_index(ctx.rng), ctx.rng)

        return self.pipeline.run(self.samples.get(index, ctx.rng), ctx, draw)

    def _random_index(self, rng: np.random.Generator) -> int:
        counts = np.array(self.plan.counts)
        part = self.plan.parts[rng.choice(len(counts), p=counts / counts.sum())]
        return int(part[rng.integers(len(part))])


def first_batch(
    samples: Samples, pipeline: Pipeline, sizes: list[int], seed: int | None, epochs: float = 1
) -> Batch:
    """Make one training batch, outside a run. Without a `seed`, it has the first samples."""
    plan = Plan(samples.parts, samples.ratios, sizes, seed is not None, False, seed or 0)
    return TrainBatches(samples, pipeline, plan, 1, epochs)((0, *plan.batch(0)))[0][0][0]


@dataclass
class EvalBatches:
    """Every listed sample once, in order. One that is rejected is counted, never replaced."""

    samples: Samples
    pipeline: Pipeline
    batch_size: int
    inputs: Sequence[str]

    def __post_init__(self) -> None:
        self.indices = self.samples.indices()

    def __len__(self) -> int:
        return -(-len(self.indices) // self.batch_size)

    def __call__(self, number: int) -> tuple[list[Batch], Problems]:
        problems, samples = Problems(), []
        for index in self.indices[number * self.batch_size :][: self.batch_size]:
            ctx = Context(np.random.default_rng(index), "eval", problems=problems)
            try:
                sample = self.pipeline.run(self.samples.get(index), ctx)
                samples.append(sample | {"meta": sample["meta"] | {INDEX: int(index)}})
            except SkipSample as error:
                problems.reject(error, ctx.source)
        if samples:
            ctx = Context(np.random.default_rng(number), "eval", problems=problems)
            samples = self.pipeline.finish(samples, ctx)
        return by_shape(samples, self.inputs), problems
