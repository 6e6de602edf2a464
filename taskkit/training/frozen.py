"""Run a network's frozen first part once for each view of a sample, and train only the rest."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from taskkit import distributed
from taskkit.components import Context, Sample, optional
from taskkit.config.job import Job
from taskkit.config.layers import without
from taskkit.data.batches import TrainBatches
from taskkit.data.pipeline import collate
from taskkit.errors import SkipSample, counted
from taskkit.inference.cache import Cached, InTwoParts
from taskkit.logs import log
from taskkit.problems import Problems
from taskkit.progress import reading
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
        self._memory: dict[tuple[int, int], tuple[Sample, Problems]] = {}
        self._room = MEMORY_MB << 20
        self.made, self.seconds = 0, 0.0
        """How many views were not in memory, and how long they took."""

    def fill(self) -> None:
        """Make all the views before the first step, if the run would meet most of them anyway."""
        indices = self.samples.indices()
        if self.steps * max(self.plan.sizes) < 2 * self.views * len(indices):
            return
        ours = distributed.share(len(indices))
        for at in reading(ours, "training", len(ours), "Caching", "Cached"):
            for view in range(self.views):
                with suppress(SkipSample):  # it is counted when its turn comes
                    self._view(int(indices[at]), view, Context(np.random.default_rng(0)))

    def transformed(self, index: int, ctx: Context) -> Sample:
        return self._view(int(index), int(ctx.rng.integers(self.views)), ctx)

    def _view(self, index: int, view: int, ctx: Context) -> Sample:
        if not (found := self._memory.get((index, view))):
            started = time.perf_counter()
            rng = np.random.default_rng([self.plan.seed, self._numbers[index], view, 3])
            own = Context(rng, epochs=self.epochs)
            try:
                sample = super().transformed(index, own)
            finally:
                ctx.source = own.source
            features = {name: rows[0] for name, rows in self.first(collate([sample])).items()}
            found = without(sample, self._spent) | features, own.problems
            self._room -= 1024 + sum(getattr(value, "nbytes", 0) for value in found[0].values())
            if self._room > 0:
                self._memory[index, view] = found
            self.made, self.seconds = self.made + 1, self.seconds + time.perf_counter() - started
        ctx.problems.merge(found[1])
        return found[0]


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
        "Global.amp_level is O2": learner.precision.narrowed,
    }
    if reason := next((reason for reason, holds in hindrances.items() if holds), None):
        log.warning("Global.cached_views has no effect, as %s", reason)
        return batches
    whole = InTwoParts(model, parts[0], parts[1], settings.cache_disk_mb)
    learner.trained, learner.evaluated = parts[1], whole
    log.info(
        "The frozen layers run once on %s of each sample, and their outputs are kept",
        counted(views, "fixed view"),
    )
    return CachedViews(batches, views, whole.first, learner.trained)
