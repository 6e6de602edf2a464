"""The stages of `check`, in order. Importing this module imports Paddle."""

from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from taskkit import runtime
from taskkit.checking.duplicates import COMPARER, Comparer, find_duplicates
from taskkit.checking.findings import Findings
from taskkit.checking.reading import Reader, read_split
from taskkit.components import Sample, optional
from taskkit.config.job import Job, Split
from taskkit.config.layers import section
from taskkit.config.resolve import with_source
from taskkit.data.batches import TrainBatches
from taskkit.data.pipeline import KeepKeys, Pipeline
from taskkit.data.plan import Plan
from taskkit.data.samples import Samples
from taskkit.data.workers import Workers
from taskkit.errors import UserError, counted
from taskkit.inference import device
from taskkit.logs import log
from taskkit.problems import Problems
from taskkit.progress import working
from taskkit.task import Inspection
from taskkit.training.assembly import plan_run
from taskkit.training.budget import budget_of, length_within
from taskkit.training.learner import Learner, build_methods
from taskkit.training.pretrained import inherit_derived
from taskkit.training.sample_checks import indices_to_check, warn_if_tiny
from taskkit.training.trial import try_training

_DRAWN, _DRAWN_BATCH = 24, 8
_TRIAL_SECONDS, _TRIAL_STEPS = 2.0, 8
_MOST_WORKERS, _WORTH_A_WORKER = 8, 200


def run_check(job: Job, stem: Path, findings: Findings) -> Job:
    """Fill `findings`, and return the job with its derived values."""
    budget = budget_of(job)
    device.select(job.settings)
    job.log_inert_keys()
    with working("Reading the labels"):
        with findings.noting("train"):
            # First, as a dataset may take their values.
            job = inherit_derived(job.with_derived()).with_data_rules()
        underived = bool(findings.errors)
        splits = _open_splits(job, findings)
    if underived or "train" not in splits:
        return job
    model = job.build("Architecture")  # without pretrained weights, which may be out of reach
    readers = {
        name: Reader(
            split.samples,
            split.pipeline("train" if name == "train" else "eval"),
            job.task.fingerprint,
            job.task.thumbnail,
        )
        for name, split in splits.items()
    }
    comparer = Comparer({name: r.samples for name, r in readers.items()}, job.task.is_near_copy)
    with Workers({**readers, COMPARER: comparer}, _worker_count(job, splits)) as workers:
        distinct = {
            name: read_split(job, name, reader, model, workers, findings)
            for name, reader in readers.items()
        }
        with working("Looking for duplicates"):
            findings.add(None, find_duplicates(distinct, workers))
    if any(problem.split != "test" for problem in findings.errors):
        return job

    methods = build_methods(job)
    batches, calendar = plan_run(job, methods)
    with working("Trying a few steps"):
        _draw(job, batches, model, stem, findings)
        with runtime.plain_layers() if job.settings.to_static else nullcontext():
            learner = Learner(job, calendar, methods)
            trial = try_training(job, learner, batches, _TRIAL_SECONDS, _TRIAL_STEPS)
    steps, evaluations = calendar.steps, calendar.evaluations
    if budget:
        steps, evaluations = length_within(job, learner, trial, budget)
    if not (job.eval and len(job.eval.samples)):
        evaluations = 0
    findings.trial = {
        "loss": trial.loss,
        "steps": steps,
        "step_seconds": trial.step,
        "evaluations": evaluations,
        "evaluation_seconds": trial.evaluation,
        "run_seconds": trial.seconds(steps, evaluations),
    }
    return job


def _open_splits(job: Job, findings: Findings) -> dict[str, Split]:
    named = {"train": job.train, "val": job.eval}
    if test := section(job.config, "Test.dataset"):
        named["test"] = job.split("Eval", with_source(job.config, "Eval", test)["Eval"])
    opened = {}
    for name, split in named.items():
        with findings.noting(name):
            if split:
                findings.samples[name] = _listed(split.samples)
                if mixed := len(split.samples) - findings.samples[name]:
                    log.info(
                        "Mixed in, and not in the table: %s", counted(mixed, "generated sample")
                    )
                if not len(split.samples):
                    log.warning("The %s split has no samples; check its label files.", name)
                if name == "val":
                    warn_if_tiny(split.samples)
                if name != "test" or job.eval:  # it takes the transforms of Eval
                    opened[name] = split
    return opened


def _listed(samples: Samples) -> int:
    """Generated samples that are mixed in are not the user's data."""
    generated = (data for data in samples.datasets[1:] if optional(data, "generated"))
    return len(samples) - sum(map(len, generated))


def _worker_count(job: Job, splits: dict[str, Split]) -> int:
    if job.train.loader.num_workers is not None:
        return runtime.workers(job.train.loader.num_workers, on_cpu=True)
    total = sum(len(indices_to_check(split.samples)) for split in splits.values())
    cores = runtime.cores()
    return min(_MOST_WORKERS, total // _WORTH_A_WORKER, cores) if cores > 1 else 0


def _draw(job: Job, batches: TrainBatches, model: Any, stem: Path, findings: Findings) -> None:
    """Samples from all over the training data, with the fields that `KeepKeys` would drop."""
    transforms = [step for step in batches.pipeline.transforms if not isinstance(step, KeepKeys)]
    pipeline = Pipeline("train", transforms, batches.pipeline.batch_transforms)
    samples, sizes = batches.samples, [_DRAWN_BATCH] * len(batches.plan.sizes)
    plan = Plan(samples.parts, samples.ratios, sizes, True, False, job.settings.seed)
    drawn = replace(batches, pipeline=pipeline, plan=plan)
    shown: list[Sample] = []
    for request in islice(drawn.requests(0), _DRAWN // _DRAWN_BATCH):
        for batch, _ in drawn(request)[0]:
            rows = zip(*batch.values(), strict=True)
            shown += [dict(zip(batch, row, strict=True)) for row in rows]
    inspection = Inspection("train", job.shared, transforms, model, Problems())
    try:
        path = job.task.draw_samples(shown, inspection, stem)
        findings.sheet = str(path) if path else None
    except (OSError, UserError) as error:  # as in a folder that cannot be written
        log.warning("There is no contact sheet: %s", error)
