"""Run a network's frozen first part once for each view of a sample, and train only the rest."""

from typing import Any

import numpy as np

from taskkit.components import Context, Sample, optional
from taskkit.config.job import Job
from taskkit.data.batches import TrainBatches
from taskkit.data.pipeline import collate
from taskkit.errors import counted
from taskkit.inference.cache import Cached, InTwoParts
from taskkit.logs import log
from taskkit.training.learner import Learner

MEMORY_MB = 512


class CachedViews(TrainBatches):
    """Gives each sample as one of a few fixed augmentations, with the frozen part's outputs.

    It holds the network, so it runs in the trainer's own process.
    """

    def __init__(self, plain: TrainBatches, views: int, first: Cached, rest: Any) -> None:
        super().__init__(**vars(plain))
        self.views, self.first = views, first
        self._spent = set(first.inputs) - set(rest.inputs)
        self._numbers = self.samples.stable_numbers()
        self._memory: dict[tuple[int, int], Sample] = {}
        self._room = MEMORY_MB << 20

    def transformed(self, index: int, ctx: Context) -> Sample:
        key = int(index), int(ctx.rng.integers(self.views))
        if key in self._memory:
            return self._memory[key]
        own, ctx.epoch = ctx.rng, 0.0
        ctx.rng = np.random.default_rng([self.plan.seed, self._numbers[index], key[1], 3])
        try:
            sample = super().transformed(index, ctx)
        finally:
            ctx.rng = own
        features = {name: rows[0] for name, rows in self.first(collate([sample])).items()}
        sample = {name: value for name, value in sample.items() if name not in self._spent}
        sample |= features
        self._room -= 1024 + sum(getattr(value, "nbytes", 0) for value in sample.values())
        if self._room > 0:
            self._memory[key] = sample
        return sample


def cache_frozen_part(job: Job, learner: Learner, batches: TrainBatches) -> TrainBatches:
    """Have the learner skip its frozen part, if `Global.cached_views` is set and it can."""
    settings, model = job.settings, learner.model
    if not (views := settings.cached_views):
        return batches
    parts = optional(model, "split_frozen")()
    hindrances = {
        "the network has no frozen first part that it can run alone": not parts,
        "the network has been edited, as by quantisation": learner.edits,
        "Train.loader.batch_transforms come first": batches.pipeline.batch_transforms,
        "Train.sampler varies the inputs": job.train.sampler,
        "Global.to_static is set": settings.to_static,
    }
    if reason := next((reason for reason, holds in hindrances.items() if holds), None):
        log.warning("Global.cached_views has no effect, as %s", reason)
        return batches
    whole = InTwoParts(model, parts[0], parts[1], settings.cache_disk_mb)
    learner.trained, learner.evaluated = parts[1], whole
    log.info(
        "The frozen layers run once for each of %s of a sample, and their outputs are kept. "
        "Steps get much quicker once they have seen them all",
        counted(views, "fixed view"),
    )
    return CachedViews(batches, views, whole.first, learner.trained)
