"""Time a few steps and an evaluation, to tell how long a run will take."""

import math
import time
from dataclasses import dataclass, replace

from taskkit import distributed, runtime
from taskkit.components import optional
from taskkit.config.job import Job
from taskkit.data.batches import TrainBatches
from taskkit.data.workers import Workers
from taskkit.inference import device
from taskkit.inference.scoring import Scorer
from taskkit.logs import silenced
from taskkit.training.feeding import fed
from taskkit.training.frozen import CachedViews, cache_frozen_part
from taskkit.training.learner import Learner
from taskkit.training.meter import Meter

_FAR_STEP = 1_000_000  # no earlier run has cached the views of just these steps
_SAVED_BYTES_A_SECOND = 4e8


@dataclass(frozen=True)
class Trial:
    """The first loss, and what each part of a run takes, in seconds."""

    loss: float
    step: float
    evaluation: float
    """With the saves that follow it. It is 0 without an Eval section."""
    view: float = 0
    """To put one sample through a frozen part whose outputs are cached."""
    views: int = 0
    """How many such outputs the training samples have."""
    batch_size: float = 0
    first_evaluation: float = 0
    """What that takes longer, to fill the cache."""

    def seconds(self, steps: int, evaluations: int) -> float:
        """Estimate a whole run."""
        met = self.views and self.views * -math.expm1(-steps * self.batch_size / self.views)
        cached = met * self.view + self.first_evaluation
        return steps * self.step + evaluations * self.evaluation + cached


def try_training(
    job: Job, learner: Learner, batches: TrainBatches, seconds: float, most_steps: int
) -> Trial:
    """Train for about `seconds`, which spoils the learner."""
    batches = replace(batches, steps=2 * _FAR_STEP, compact=not device.on_cpu())
    batches = cache_frozen_part(job, learner, batches)
    cached = batches if isinstance(batches, CachedViews) else None
    count = 0 if cached else runtime.workers(job.train.loader.num_workers, device.on_cpu())
    meter, losses, times = Meter({}, 1, learner.skips_overflows), [], list[float]()
    learner.start_training()
    with Workers({"train": batches}, count) as workers:
        for parts, _ in fed(workers.map("train", batches.requests(_FAR_STEP if cached else 0))):
            meter.add(len(times) + 1, learner.update(parts), parts)
            meter.settle()
            learner.progress.step %= learner.calendar.steps  # a schedule ends with its run
            losses.append(meter.report()["loss"])
            if cached and not times:  # the first views waited for kernels to load
                cached.made, cached.seconds = 0, 0.0
            times.append(time.perf_counter() - (cached.seconds if cached else 0))
            spent = time.perf_counter() - times[0]
            if len(times) > 1 and distributed.from_first(
                spent > seconds or len(times) > most_steps
            ):
                break
    # The first steps compile kernels, and use batches that were made meanwhile.
    steady = times[len(times) // 4 :]
    step = (steady[-1] - steady[0]) / (len(steady) - 1)
    evaluation, filling = _evaluation(job, learner, seconds / 4)
    if not cached:
        return Trial(losses[0], step, evaluation)
    view = cached.seconds / max(1, cached.made) / runtime.ranks()
    views, size = cached.views * len(cached.samples), max(cached.plan.sizes)
    return Trial(losses[0], step, evaluation, view, views, size, filling)


def _evaluation(job: Job, learner: Learner, seconds: float) -> tuple[float, float]:
    """Estimate an evaluation from its first batches, and what a first pass over the rest adds."""
    if not job.eval:
        return 0, 0
    batches, scorer = job.eval.eval_batches(learner.model.inputs), Scorer(job)

    def timed(number: int) -> float:
        started = time.perf_counter()
        for batch in batches(number)[0]:
            outputs = optional(scorer.postprocess, "infer")(learner.evaluated, batch)
            scorer.summarize(scorer.measure(outputs, batch))
        return time.perf_counter() - started

    cold, warm, done = 0.0, 0.0, 0
    # Warnings would be about an untrained network's output.
    with learner.evaluating({}), silenced():
        while done < len(batches) and (not done or cold + warm < seconds):
            cold, warm, done = cold + timed(done), warm + timed(done), done + 1
    share = 1 / max(done, 1) / runtime.ranks()
    passes = 2 if learner.average and learner.average.log_raw else 1
    saved = sum(array.nbytes for group in learner.groups().values() for array in group.values())
    each = passes * warm * share * len(batches) + saved / _SAVED_BYTES_A_SECOND
    return each, max(0, cold - warm) * share * (len(batches) - done)
