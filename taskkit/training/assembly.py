"""Build what the loop needs from a job: data, network, state and observers."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from taskkit import distributed, runtime
from taskkit.components import OPTIONAL, Node, optional
from taskkit.config.job import Job
from taskkit.config.layers import override
from taskkit.config.spelling import refuse_misspellings
from taskkit.data.batches import TrainBatches
from taskkit.data.plan import Plan
from taskkit.data.samples import InUse
from taskkit.data.watch import Watched
from taskkit.data.workers import Workers
from taskkit.errors import UserError, counted
from taskkit.inference import device
from taskkit.inference.scoring import Scorer
from taskkit.logs import log, silenced
from taskkit.model import runs
from taskkit.model.card import Progress, RunCard
from taskkit.progress import working
from taskkit.training import budget, callbacks
from taskkit.training.calendar import Calendar
from taskkit.training.console import Terminal
from taskkit.training.frozen import CachedViews, cache_frozen_part
from taskkit.training.learner import Learner, Methods, build_methods
from taskkit.training.memory import warn_of_large_batch
from taskkit.training.pretrained import inherit_derived
from taskkit.training.resume import Saved, require_same_data, require_same_files, restore_threads
from taskkit.training.sample_checks import FaultLog, check_samples
from taskkit.training.saver import Saver
from taskkit.training.schedules import Schedule
from taskkit.training.trackers.local import VisualDL
from taskkit.training.trainer import Evaluation, Trainer


def assemble(
    job: Job,
    folder: Path,
    origin: Node,
    saved: Saved | None,
    observers: Sequence[Any],
    started: float,
) -> Trainer:
    """Check a job's data and make its trainer. A time budget counts from `started`."""
    if saved:
        restore_threads(saved)
    log.info("%s. %s", device.describe(), runtime.describe())
    job.log_inert_keys()

    derived = saved.card.derived if saved else None
    job = job.with_derived(derived)  # first, as a dataset may take derived values
    job = (job if saved else inherit_derived(job)).with_data_rules(derived)
    settings, methods = job.settings, build_methods(job)
    plain, calendar = plan_run(job, methods)
    plan, samples = plain.plan, job.train.samples
    card = _card(job, saved.card.origin if saved else origin, plain)
    watched = _watch_files(job)
    if saved:
        require_same_data(saved, card)
        require_same_files(saved, watched, settings)
    if settings.resume_on_edited_data:  # it covers the edits so far, so the run does not keep it
        job = replace(job, config=override(job.config, {"Global.resume_on_edited_data": False}))
    timed = settings.max_time is not None and not saved
    with silenced() if timed else nullcontext():  # the learner that trains will say it all
        learner = Learner(job, calendar, methods, saved)
        batches = cache_frozen_part(job, learner, plain)
    found = check_samples(job, samples, batches.pipeline, learner.model)
    evaluation = _evaluation(job, learner)
    if not isinstance(batches, CachedViews):  # whose trained part is small
        warn_of_large_batch(job, learner, batches)
    if timed:  # timing trains the first learner, so the run gets a new one, of the settled length
        job = budget.settle(job, learner, plain, started)
        calendar = Calendar(job.settings, plan.steps_per_epoch)
        learner = Learner(job, calendar, methods)
        plain = replace(plain, steps=calendar.steps, epochs=calendar.epochs)
        batches = cache_frozen_part(job, learner, plain)
    batches.compact = not device.on_cpu()

    _warn_of_long_warmup(learner.optimizer.schedule, calendar)
    if settings.cal_metric_during_train and job.task.scores_training_batches:
        learner.scorer = Scorer(job)
    elif settings.cal_metric_during_train:
        log.warning("Global.cal_metric_during_train has no effect on this task")
    card = card.model_copy(update={"config": job.config, "edits": learner.edits})
    functions: dict[str, Any] = {"train": batches, "eval": evaluation and evaluation.batches}
    _announce(folder, plan, calendar)
    workers = runtime.workers(job.train.loader.num_workers, device.on_cpu())
    if isinstance(batches, CachedViews):
        batches.fill()
        workers = 0
    return Trainer(
        learner,
        batches,
        evaluation,
        Saver(folder, card, learner, watched),
        faults=FaultLog(len(batches.samples), settings.max_bad_ratio, found),
        callbacks=_observers(job, calendar, saved, observers) if runtime.rank() == 0 else [],
        workers=Workers(functions, workers),
    )


def plan_run(job: Job, methods: Methods = ()) -> tuple[TrainBatches, Calendar]:
    """Lay out a run's batches and its length, once the methods have edited its data."""
    settings, loader, samples = job.settings, job.train.loader, job.train.samples
    for _, method in methods:
        if (edited := optional(method, "edit_data")(InUse(samples), job)) is not None:
            samples = samples.replaced(edited)
    sizes = [size * settings.accumulate_steps * runtime.ranks() for size in job.train.batch_sizes()]
    plan = Plan(
        samples.parts, samples.ratios, sizes, loader.shuffle, loader.drop_last, settings.seed
    )
    if unused := [str(size) for at, size in enumerate(sizes) if at not in plan.variants]:
        log.warning(
            f"Train.sampler: an epoch of {counted(plan.epoch_size, 'sample')} is too short for a "
            f"batch of each size, so it never makes those of {'/'.join(unused)}. "
            "Lower Train.loader.batch_size_per_card"
        )
    calendar = Calendar(settings, plan.steps_per_epoch)
    pipeline = job.train.pipeline("train")
    shard = runtime.rank(), runtime.ranks(), settings.accumulate_steps
    length, split = (calendar.steps, calendar.epochs), loader.split_by_shape
    return TrainBatches(samples, pipeline, plan, *length, shard, split), calendar


def _announce(folder: Path, plan: Plan, calendar: Calendar) -> None:
    log.info(
        "Training in %s: %s, batches of %s%s, %s (%s)",
        *(folder, counted(plan.epoch_size, "sample"), "/".join(map(str, plan.sizes))),
        f" over {runtime.ranks()} ranks" if runtime.ranks() > 1 else "",
        *(counted(calendar.steps, "step"), counted(calendar.steps / plan.steps_per_epoch, "epoch")),
    )
    if calendar.stretch > 1:
        log.info("That is %d times Global.epoch_num, to reach Global.min_steps", calendar.stretch)


def _warn_of_long_warmup(schedule: Any, calendar: Calendar) -> None:
    if isinstance(schedule, Schedule) and schedule.warmup_epoch >= calendar.epochs:
        log.warning(
            f"Optimizer.lr.warmup_epoch is {schedule.warmup_epoch:g} and the run has "
            f"{calendar.epochs:.3g}, so the rate is still rising at its end. Shorten the warm-up, "
            "as with -o Optimizer.lr.warmup_epoch=0 Optimizer.lr.warmup_ratio=0.1"
        )


def _card(job: Job, origin: Node, batches: TrainBatches) -> RunCard:
    sizes = batches.plan.sizes
    data = {n: s.samples.fingerprint for n, s in [("Train", job.train), ("Eval", job.eval)] if s}
    if batches.samples is not job.train.samples:
        data["Methods"] = batches.samples.fingerprint
    if any(other != data for other in distributed.gather(data)):
        raise UserError("The ranks read different data. Give every machine the same files.")
    return RunCard.of(
        job,
        origin=origin,
        data=data,
        batch_size=sizes if len(sizes) > 1 else sizes[0],
        ranks=runtime.ranks(),
        threads=runtime.threads(),
        progress=Progress.at_start(),
        resumable=False,
    )


def _watch_files(job: Job) -> dict[str, Watched]:
    """Record each dataset's files. A held-out split has those of the training data."""
    own = job.train.samples.datasets
    named = {"Train": own[0], **{f"Train.dataset.mix.{at}": d for at, d in enumerate(own[1:])}}
    if job.eval and job.eval.samples.whole is not own[0]:
        named["Eval"] = job.eval.samples.whole
    with working("Taking checksums of the data"):
        watched = {name: Watched(dataset) for name, dataset in named.items()}
    return {name: files for name, files in watched.items() if files.files}


def _evaluation(job: Job, learner: Learner) -> Evaluation | None:
    model, settings = learner.model, job.settings
    if not job.eval:
        log.info("The config has no Eval section: no best weights are chosen")
        return None
    batches = job.eval.eval_batches(model.inputs)
    samples, pipeline = batches.samples, batches.pipeline
    if not len(samples):
        log.warning("Eval.dataset has no samples: training on, but no best weights are chosen")
        return None
    scorer = Scorer(job, check_samples(job, samples, pipeline, model).causes, show_progress=False)
    # A fault in these transforms should not wait for the first evaluation.
    for batch in replace(batches, batch_size=1)(0)[0]:
        optional(scorer.postprocess, "infer")(learner.evaluated, batch)
    scorer.calibration = {}
    origin = " held out of the training data" if job.eval.dataset.holdout else ""
    scored = counted(len(samples), "sample") + origin
    fewest = settings.min_validation
    if fewest is None:
        wanted = settings.early_stop_patience or optional(samples.whole, "generated")
        fewest = 0 if wanted else optional(scorer.metric, "fewest_samples")
    if len(samples) >= fewest:
        log.info("The best %s on %s picks the weights", scorer.indicator, scored)
    else:
        log.info(
            "Validation has %s. That is too few to pick weights by (it takes %d, or "
            "Global.min_validation), so the run keeps its final ones%s",
            *(scored, fewest, ", unless its first ones score higher" * learner.starts_trained),
        )
    return Evaluation(batches, scorer, chooses=len(samples) >= fewest)


def _observers(
    job: Job, calendar: Calendar, saved: Saved | None, given: Sequence[Any]
) -> list[Any]:
    users = [*(build() for build in job.listed("Callbacks")), *given]
    hooks = OPTIONAL["callback"]
    for observer in users:
        refuse_misspellings("callback", observer)
        if not any(hasattr(observer, hook) for hook in hooks):
            raise UserError(f"The callback {observer!r} has none of {', '.join(hooks)}.")
    step = saved.card.progress.step if saved else 0
    earlier = runs.history(saved.path.parent, step) if saved else []
    return [
        callbacks.MetricsFile(earlier),  # first, as the trackers read what it writes
        *([VisualDL()] if job.settings.use_visualdl else []),
        Terminal(calendar, step),
        *users,
    ]
