"""A few steps and an evaluation batch, to see that they work and how long the run will take."""

import statistics
import time
from itertools import islice

from taskkit import runtime
from taskkit.components import optional
from taskkit.config.job import Job
from taskkit.data.batches import TrainBatches
from taskkit.data.pipeline import rows_of
from taskkit.inference import device
from taskkit.inference.scoring import Scorer
from taskkit.logs import filtered
from taskkit.training.calendar import Calendar
from taskkit.training.frozen import CachedViews, cache_frozen_part
from taskkit.training.learner import Learner, Methods
from taskkit.training.meter import Meter

_MOST_STEPS, _ENOUGH_SECONDS = 8, 2.0


def try_training(
    job: Job, batches: TrainBatches, calendar: Calendar, methods: Methods
) -> dict[str, float]:
    """Time a few steps and an evaluation. The first of each compiles kernels, so is left out."""
    learner, meter = Learner(job, calendar, methods), Meter({}, 1)
    plain, batches = batches, cache_frozen_part(job, learner, batches)
    workers = runtime.workers(job.train.loader.num_workers, device.on_cpu()) * (batches is plain)
    learner.start_training()
    losses, seconds = [], []
    for request in islice(batches.requests(0), _MOST_STEPS if batches is plain else 2):
        if batches is not plain:  # the frozen part is counted apart
            batches(request)
        started = time.perf_counter()
        parts, _ = batches(request)
        loaded = time.perf_counter()
        meter.add(request[0] + 1, learner.update(parts), parts)
        meter.settle()
        losses.append(meter.report()["loss"])
        loading, computing = loaded - started, time.perf_counter() - loaded
        seconds.append(max(loading / workers, computing) if workers else loading + computing)
        if sum(seconds[1:]) > _ENOUGH_SECONDS:
            break
    step, evaluation = statistics.median(seconds[1:] or seconds), _evaluation(job, learner)
    evaluations = calendar.evaluations if evaluation else 0
    passes = 2 if learner.average and learner.average.log_raw else 1
    frozen = _frozen_part(job, plain, batches) if isinstance(batches, CachedViews) else 0
    return {
        "loss": losses[0],
        "steps": calendar.steps,
        "step_seconds": step,
        "evaluations": evaluations,
        "evaluation_seconds": passes * evaluation,
        "run_seconds": calendar.steps * step + evaluations * passes * evaluation + frozen,
    }


def _frozen_part(job: Job, plain: TrainBatches, cached: CachedViews) -> float:
    """Estimate the seconds that it takes to fill an empty cache."""
    batch = plain(next(plain.requests(0)))[0][0][0]
    started = time.perf_counter()
    cached.first.uncached(rows_of(batch, [0], len(batch["meta"])))
    views = min(cached.views * len(plain.samples), plain.steps * max(plain.plan.sizes))
    return (time.perf_counter() - started) * (views + (len(job.eval.samples) if job.eval else 0))


def _evaluation(job: Job, learner: Learner) -> float:
    """Estimate the seconds for the whole Eval set, from its first usable batch."""
    if not job.eval:
        return 0.0
    batches, scorer = job.eval.eval_batches(learner.model.inputs), Scorer(job)
    number = next((number for number in range(len(batches)) if batches(number)[0]), None)
    if number is None:
        return 0.0
    learner.model.eval()
    with filtered(lambda _: False):  # warnings about an untrained network's output
        for _ in range(2):
            started = time.perf_counter()
            for batch in batches(number)[0]:
                outputs = optional(scorer.postprocess, "infer")(learner.evaluated, batch)
                scorer.summarize(scorer.measure(outputs, batch))
    return (time.perf_counter() - started) * len(batches)
