"""Build what the loop needs from a job: data, network, state and observers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from taskkit import distributed, runtime
from taskkit.components import OPTIONAL, Node, optional
from taskkit.config.job import Job
from taskkit.config.schema import Component
from taskkit.config.spelling import refuse_misspellings
from taskkit.data.batches import EvalBatches, TrainBatches
from taskkit.data.plan import Plan
from taskkit.data.workers import Workers
from taskkit.errors import UserError, counted
from taskkit.inference import device
from taskkit.inference.engines import Layers
from taskkit.inference.scoring import Scorer
from taskkit.logs import log
from taskkit.model import edits, runs
from taskkit.model.card import Progress, RunCard
from taskkit.model.locate import PRETRAINED, locate
from taskkit.model.weights import require_parts
from taskkit.training import callbacks, resume
from taskkit.training.calendar import Calendar
from taskkit.training.pretrained import load_pretrained
from taskkit.training.resume import Saved
from taskkit.training.sample_checks import FaultLog, check_samples
from taskkit.training.state import Saver, State
from taskkit.training.trainer import Trainer
from taskkit.training.update import Updater


def assemble(
    job: Job, folder: Path, origin: dict[str, Any], saved: Saved | None, observers: Sequence[Any]
) -> Trainer:
    if saved:
        resume.restore_threads(saved)
    log.info("%s", runtime.describe())
    job.log_inert_keys()

    job = job.with_derived()  # first, as a dataset may take derived values
    settings, samples, (plan, calendar) = job.settings, job.train.samples, plan_run(job)
    card = _card(job, saved.card.origin if saved else origin, plan.sizes)
    if saved:
        resume.require_same_data(saved, card)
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
    return Trainer(
        settings,
        calendar,
        state,
        batches,
        Updater(settings, state, job.build("Loss"), _training_scorer(job)),
        evaluation,
        Saver(folder, card, state, settings, calendar),
        faults=FaultLog(len(samples), settings.max_bad_ratio, found),
        callbacks=_observers(job, calendar, saved, observers) if runtime.rank() == 0 else [],
        workers=Workers(functions, runtime.workers(job.train.loader.num_workers, device.on_cpu())),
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


def _card(job: Job, origin: dict[str, Any], sizes: list[int]) -> RunCard:
    data = {split.name: split.samples.fingerprint for split in (job.train, job.eval) if split}
    if any(other != data for other in distributed.gather(data)):
        raise UserError("The ranks read different data. Give every machine the same files.")
    return RunCard.of(
        job,
        origin=origin,
        data=data,
        batch_size=sizes if len(sizes) > 1 else sizes[0],
        ranks=runtime.ranks(),
        threads=runtime.threads(),
        progress=_at_start(),
        resumable=False,
    )


def _at_start() -> Progress:
    return Progress(0, best=None, best_step=None, reference=None, stale=0, scores={}, window={})


def initial_state(job: Job, calendar: Calendar, saved: Saved | None = None) -> State:
    device.reseed(job.settings.seed, 0)
    model, optimizer = job.build("Architecture"), job.build("Optimizer")
    methods = [(build, build()) for build in job.listed("Methods") + job.listed("Quantization")]
    if saved:
        edits.replay(model, saved.card.edits, saved.path, job.registry)
    changes = saved.card.edits if saved else _start_network(job, model, methods)
    for build, method in methods:
        if frozen := optional(method, "frozen"):
            require_parts(f"{build.path}: frozen", frozen, dict(model.named_parameters()))
            optimizer.freeze = [*optimizer.freeze, *frozen]
    optimizer.attach(model)
    average = job.build("Averaging", model, calendar.steps) if job.config.get("Averaging") else None
    precision, progress = device.Precision(job.settings), saved.card.progress if saved else None
    built = [method for _, method in methods]
    state = State(model, optimizer, average, precision, built, changes, progress or _at_start())
    if saved:
        state.restore(saved)
        log.info("Resuming from %s at step %d", saved.path, state.progress.step)
    return state


def _start_network(job: Job, model: Any, methods: list[tuple[Component, Any]]) -> list[Node]:
    """Give a new run's network its first weights, let the methods edit it, and list the edits."""
    changes = []
    if name := job.settings.pretrained_model:
        changes += load_pretrained(job, model, locate(name, PRETRAINED))
    else:
        optional(model, "load_pretrained")()
    for build, method in methods:
        if (edit := optional(method, "edit_network")(model, job)) is not None:
            changes.append({"kind": "method"} | edit | {"method": build.name})
    return changes


def _evaluation(job: Job, model: Any) -> tuple[EvalBatches, Scorer] | None:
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
        optional(scorer.postprocess, "infer")(Layers(model), batch)
    origin = " held out of the training data" if job.eval.dataset.holdout else ""
    scored = counted(len(samples), "sample") + origin
    log.info("The best %s on %s picks the weights", scorer.indicator, scored)
    return batches, scorer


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
    users = [*(build() for build in job.listed("Callbacks")), *given]
    hooks = OPTIONAL["callback"]
    for observer in users:
        refuse_misspellings("callback", observer)
        if not any(hasattr(observer, hook) for hook in hooks):
            raise UserError(f"The callback {observer!r} has none of {', '.join(hooks)}.")
    step = saved.card.progress.step if saved else 0
    earlier = runs.history(saved.path.parent, step) if saved else []
    return [
        callbacks.MetricsFile(earlier),
        *([callbacks.VisualDL(earlier)] if job.settings.use_visualdl else []),
        callbacks.Terminal(calendar, step),
        *users,
    ]
