"""Build what the loop needs from a job: data, network, state and observers."""

import logging
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from taskkit import distributed, runtime
from taskkit.components import OPTIONAL, optional
from taskkit.compress.int8.calibrate import start_tuning
from taskkit.compress.int8.simulate import TuningUpdater
from taskkit.config.job import Job
from taskkit.config.spelling import refuse_misspellings
from taskkit.data.batches import EvalBatches, TrainBatches
from taskkit.data.plan import Plan
from taskkit.data.workers import Workers
from taskkit.errors import UserError, counted
from taskkit.inference import device
from taskkit.inference.scoring import Scorer, outputs_for
from taskkit.model import edits, runs
from taskkit.training import callbacks, resume
from taskkit.training.calendar import Calendar
from taskkit.training.pretrained import load_pretrained
from taskkit.training.resume import Saved
from taskkit.training.sample_checks import FaultLog, check_samples
from taskkit.training.state import Saver, State
from taskkit.training.trainer import Trainer
from taskkit.training.update import Updater

log = logging.getLogger("taskkit")


def assemble(
    job: Job, folder: Path, origin: dict[str, Any], saved: Saved | None, observers: Sequence[Any]
) -> Trainer:
    settings, loader = job.settings, job.train.loader
    if saved:
        resume.restore_threads(saved)
    log.info("%s", runtime.describe())
    job.log_inert_keys()

    job.derive()  # first, as a dataset may take derived values
    samples, (plan, calendar) = job.train.samples, plan_run(job)
    header = _header(job, saved.header["origin"] if saved else origin, plan.sizes)
    if saved:
        resume.require_same_data(saved, header)
    state = initial_state(job, calendar, saved)

    batches = training_batches(job, plan, calendar)
    found = check_samples(job, samples, batches.pipeline, state.model)
    evaluation = _evaluation(job, state.model)
    functions: dict[str, Any] = {"train": batches} | ({"eval": evaluation[0]} if evaluation else {})
    log.info(
        "Training in %s: %s, batches of %s%s, %s (%s)",
        *(folder, counted(plan.epoch_size, "sample"), "/".join(map(str, plan.sizes))),
        f" over {runtime.ranks()} ranks" if runtime.ranks() > 1 else "",
        *(counted(calendar.steps, "step"), counted(calendar.steps / plan.steps_per_epoch, "epoch")),
    )
    updater = TuningUpdater if job.quantization else Updater
    return Trainer(
        settings,
        calendar,
        state,
        batches,
        updater(settings, state, job.build("Loss"), _training_scorer(job)),
        evaluation,
        Saver(folder, header, state, settings, calendar),
        faults=FaultLog(len(samples), settings.max_bad_ratio, found),
        callbacks=_observers(job, calendar, saved, observers) if runtime.rank() == 0 else [],
        workers=Workers(functions, runtime.workers(loader.num_workers, device.on_cpu())),
    )


def plan_run(job: Job) -> tuple[Plan, Calendar]:
    settings, loader, samples = job.settings, job.train.loader, job.train.samples
    sizes = [size * settings.accumulate_steps * runtime.ranks() for size in job.train.batch_sizes()]
    plan = Plan(
        samples.parts, samples.ratios, sizes, loader.shuffle, loader.drop_last, settings.seed
    )
    if unused := [size for variant, size in enumerate(sizes) if variant not in plan.variants]:
        log.warning(
            "Train.sampler: %d samples are too few for a batch of each size, so it never makes "
            "those of %s. Lower Train.loader.batch_size_per_card",
            *(plan.epoch_size, "/".join(map(str, unused))),
        )
    return plan, Calendar(settings, plan.steps_per_epoch)


def training_batches(job: Job, plan: Plan, calendar: Calendar) -> TrainBatches:
    return TrainBatches(
        job.train.samples,
        job.train.pipeline("train"),
        plan,
        calendar.steps,
        calendar.epochs,
        (runtime.rank(), runtime.ranks(), job.settings.accumulate_steps),
    )


def _header(job: Job, origin: dict[str, Any], sizes: list[int]) -> dict[str, Any]:
    data = {split.name: split.samples.fingerprint for split in (job.train, job.eval) if split}
    if any(other != data for other in distributed.gather(data)):
        raise UserError("The ranks read different data. Give every machine the same files.")
    return {
        "taskkit": version("taskkit"),
        "package": job.registry.package,
        "borrowed": job.registry.borrowed,
        "config": job.config,
        "origin": origin,
        "derived": job.derived,
        "edits": job.edits,
        "data": data,
        "batch_size": sizes if len(sizes) > 1 else sizes[0],
        "ranks": runtime.ranks(),
        "threads": runtime.threads(),
    }


def initial_state(job: Job, calendar: Calendar, saved: Saved | None = None) -> State:
    settings = job.settings
    device.reseed(settings.seed, 0)
    model = job.build("Architecture")
    if saved:
        job.edits += saved.header.get("edits", [])
        edits.replay(model, job.edits, saved.path)
    elif settings.pretrained_model:
        path = runs.find_weights(settings.pretrained_model, "Global.pretrained_model")
        load_pretrained(job, model, path)
    else:
        optional(model, "load_pretrained")()
    if not saved and (quantization := job.quantization):
        start_tuning(job, model, quantization)
    optimizer = job.build("Optimizer")
    optimizer.attach(model)
    average = job.build("Averaging", model, calendar.steps) if job.config.get("Averaging") else None
    state = State(model, optimizer, average, device.Precision(settings))
    if saved:
        state.restore(saved)
        log.info("Resuming from %s at step %d", saved.path, state.progress.step)
    return state


def _evaluation(job: Job, model: Any) -> tuple[EvalBatches, Scorer] | None:
    if not job.eval:
        log.info("The config has no Eval section: no best weights are chosen")
        return None
    samples, pipeline = job.eval.samples, job.eval.pipeline("eval")
    if not len(samples):
        log.warning("Eval.dataset has no samples: training on, but no best weights are chosen")
        return None
    scorer = Scorer(job, check_samples(job, samples, pipeline, model).causes)
    # A fault in these transforms should not wait for the first evaluation.
    for batch in EvalBatches(samples, pipeline, 1, model.inputs)(0)[0]:
        outputs_for(scorer.postprocess, partial(device.infer, model), batch)
    origin = " held out of the training data" if job.eval.dataset.holdout else ""
    scored = counted(len(samples), "sample") + origin
    log.info("The best %s on %s picks the weights", scorer.indicator, scored)
    return EvalBatches(samples, pipeline, job.eval.loader.batch_size_per_card, model.inputs), scorer


def _training_scorer(job: Job) -> Scorer | None:
    if not job.settings.cal_metric_during_train:
        return None
    if not job.task.scores_training_batches:
        log.warning("Global.cal_metric_during_train has no effect on this task")
        return None
    return Scorer(job)


def _observers(
    job: Job, calendar: Calendar, saved: Saved | None, given: Sequence[Any]
) -> list[Any]:
    users = [*(build() for build in job.callbacks), *given]
    hooks = OPTIONAL["callback"]
    for observer in users:
        refuse_misspellings("callback", observer)
        if not any(hasattr(observer, hook) for hook in hooks):
            raise UserError(f"The callback {observer!r} has none of {', '.join(hooks)}.")
    step = saved.header["progress"]["step"] if saved else 0
    earlier = runs.history(saved.path.parent, step) if saved else []
    return [
        callbacks.MetricsFile(earlier),
        *([callbacks.VisualDL(earlier)] if job.settings.use_visualdl else []),
        callbacks.Terminal(calendar, step),
        *users,
    ]
