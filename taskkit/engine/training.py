"""Put a run together around the loop: folder, data, network, state, observers."""

import logging
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any

from taskkit import logs, runtime
from taskkit.config import yaml_io
from taskkit.config.layers import override
from taskkit.data.batches import EvalBatches, TrainBatches
from taskkit.data.checks import FaultLog, check_samples
from taskkit.data.plan import Plan
from taskkit.data.workers import Workers
from taskkit.engine import callbacks, device, resume, runs
from taskkit.engine.checkpoint import Checkpoint, write_atomically
from taskkit.engine.evaluation import Scorer, Scores
from taskkit.engine.pretrained import load_pretrained
from taskkit.engine.progress import Calendar
from taskkit.engine.signals import Stopped, StopRequest
from taskkit.engine.state import Saver, State
from taskkit.engine.trainer import Trainer
from taskkit.errors import UserError
from taskkit.job import Job

log = logging.getLogger("taskkit")


@dataclass(frozen=True)
class Run:
    """What `taskkit.train` returns. It serves as a path to the run's folder."""

    folder: Path
    step: int
    best: float | None
    """The best value of `main_indicator`, or None without evaluation."""
    scores: Scores
    """All the scores of the best weights."""

    def __fspath__(self) -> str:
        return str(self.folder)


def run_training(
    job: Job, name: str, origin: dict[str, Any], resuming: bool, observers: Sequence[Any]
) -> Run:
    """`origin` tells later commands which sections of the config file have changed since."""
    started = time.monotonic()
    start = resume.find_start(job.settings, name, resuming)
    with runs.claim(name, start.folder, start.continuing) as folder:
        saved = resume.open_saved(start.saved, job.config) if start.saved else None
        job.config = override(
            job.config, {"Global.save_model_dir": str(folder), "Global.checkpoints": None}
        )
        trainer = _assemble(job, folder, origin, saved, observers)
        with trainer.workers:
            _fit(trainer, job, folder)
        return _conclude(trainer, folder, time.monotonic() - started)


def _assemble(
    job: Job,
    folder: Path,
    origin: dict[str, Any],
    saved: Checkpoint | None,
    observers: Sequence[Any],
) -> Trainer:
    settings, loader = job.settings, job.train.loader
    device.select(settings)
    if saved and saved.header["threads"] != runtime.threads():
        log.info("Using the run's own thread count, which an exact resume needs")
        runtime.set_threads(saved.header["threads"])
    log.info("%s", runtime.describe())
    job.log_inert_keys()

    samples = job.train.samples
    size = loader.batch_size_per_card
    plan = Plan(
        samples.parts, samples.ratios, size, loader.shuffle, loader.drop_last, settings.seed
    )
    calendar = Calendar(settings, plan.steps_per_epoch)
    job.derive()
    splits = [job.train, *([job.eval] if job.eval else [])]
    data = {split.name: split.samples.fingerprint for split in splits}
    if saved:
        resume.require_same_data(saved, data, job.derived)
    state = _initial_state(job, calendar, saved)
    if saved:
        resume.bring_best(saved, folder, state.progress)

    train = TrainBatches(
        samples, job.train.pipeline("train"), plan, calendar.steps, calendar.epochs
    )
    found = check_samples(job, samples, train.pipeline, state.model)
    functions: dict[str, Any] = {"train": train}
    evaluation, scorer = _evaluation(job, state.model)
    if evaluation:
        functions["eval"] = evaluation
    scores_training = settings.cal_metric_during_train
    if scores_training and not job.task.scores_training_batches:
        log.warning("Global.cal_metric_during_train has no effect on this task")
        scores_training = False
    if scores_training and not scorer:
        scorer = Scorer(job)

    earlier = runs.history(saved.path.parent, state.progress.step) if saved else []
    observers = [*(build() for build in job.callbacks), *observers]
    for observer in observers:
        if not any(hasattr(observer, hook) for hook in callbacks.HOOKS):
            raise UserError(f"The callback {observer!r} has none of {', '.join(callbacks.HOOKS)}.")
    header = {
        "taskkit": version("taskkit"),
        "package": job.registry.package,
        "config": job.config,
        "origin": origin,
        "derived": job.derived,
        "data": data,
        "threads": runtime.threads(),
    }
    log.info(
        "Training in %s: %d samples, batches of %d, %d steps (%.3g epochs)",
        *(folder, plan.epoch_size, size, calendar.steps, calendar.steps / plan.steps_per_epoch),
    )
    return Trainer(
        settings=settings,
        calendar=calendar,
        state=state,
        loss=job.build("Loss"),
        saver=Saver(folder, header, state, settings, calendar),
        faults=FaultLog(len(samples), settings.max_bad_ratio, found),
        scorer=scorer,
        eval_batches=len(evaluation or ()),
        eval_samples=len(evaluation.samples) if evaluation else 0,
        scores_training=scores_training,
        callbacks=[
            callbacks.MetricsFile(earlier),
            *([callbacks.VisualDL(earlier)] if settings.use_visualdl else []),
            callbacks.Terminal(calendar, state.progress.step),
            *observers,
        ],
        workers=Workers(functions, runtime.workers(loader.num_workers, device.on_cpu())),
    )


def _initial_state(job: Job, calendar: Calendar, saved: Checkpoint | None) -> State:
    settings = job.settings
    device.reseed(settings.seed, 0)
    model = job.build("Architecture")
    if not saved and settings.pretrained_model:
        path = runs.find_weights(settings.pretrained_model, "Global.pretrained_model")
        load_pretrained(job, model, path)
    elif not saved and hasattr(model, "load_pretrained"):
        model.load_pretrained()
    optimizer = job.build("Optimizer")
    optimizer.attach(model)
    average = job.build("Averaging", model, calendar.steps) if job.config.get("Averaging") else None
    state = State(model, optimizer, average)
    if saved:
        state.restore(saved)
        log.info("Resuming from %s at step %d", saved.path, state.progress.step)
    return state


def _evaluation(job: Job, model: Any) -> tuple[EvalBatches | None, Scorer | None]:
    if not job.eval:
        log.info("The config has no Eval section: no best weights are chosen")
        return None, None
    samples, pipeline = job.eval.samples, job.eval.pipeline("eval")
    if not len(samples):
        log.warning("Eval.dataset has no samples: training on, but no best weights are chosen")
        return None, None
    scorer = Scorer(job, check_samples(job, samples, pipeline, model).causes)
    held_out = " held out of the training data" if job.eval.dataset.holdout else ""
    log.info(
        "The best %s on %d samples%s picks the weights", scorer.indicator, len(samples), held_out
    )
    return EvalBatches(samples, pipeline, job.eval.loader.batch_size_per_card, model.inputs), scorer


def _fit(trainer: Trainer, job: Job, folder: Path) -> None:
    progress, new = trainer.state.progress, not runs.holds_run(folder)
    if progress.step >= trainer.calendar.steps or trainer.out_of_patience:
        key = "early_stop_patience" if trainer.out_of_patience else "epoch_num or max_steps"
        log.info("This run has finished. To extend it, raise Global.%s", key)
        return
    write_atomically(folder / runs.CONFIG, yaml_io.dump(job.config).encode())
    logs.record_to(folder / runs.LOG)
    try:
        with StopRequest() as stop:
            callbacks.notify(trainer.callbacks, "on_start", folder, job.config)
            trainer.fit(stop)
    except Exception:
        if new and progress.step == 0:  # nothing was trained, so the folder stays free
            (folder / runs.CONFIG).unlink()
            (folder / runs.METRICS).unlink(missing_ok=True)
        raise
    finally:
        callbacks.notify(trainer.callbacks, "on_end")
        trainer.faults.summarize()
    if stop.signal:
        config = shlex.quote(str(folder / runs.CONFIG))
        log.info(
            "Saved step %d. Continue with: taskkit train -c %s --resume", progress.step, config
        )
        raise Stopped(stop.signal)
    if trainer.out_of_patience:
        log.info("Stopping early: %d evaluations in a row brought no gain", progress.stale)


def _conclude(trainer: Trainer, folder: Path, seconds: float) -> Run:
    step, best = trainer.state.progress.step, trainer.saver.best_on_disk
    log.info("Finished at step %d after %s", step, timedelta(seconds=round(seconds)))
    if not (best and trainer.scorer):
        log.info("The weights are in %s", folder / runs.LATEST)
        return Run(folder, step, None, {})
    indicator, path = trainer.scorer.indicator, folder / runs.BEST
    log.info("Best %s: %.4f, at step %d, in %s", indicator, best.best, best.step, path)
    return Run(folder, step, best.best, best.scores)
