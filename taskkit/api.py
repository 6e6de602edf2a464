"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taskkit import logs, runtime
from taskkit.checking.findings import Findings
from taskkit.compress.distil import with_teacher
from taskkit.compress.prune.choice import CRITERIA
from taskkit.config.layers import ConfigLike, Overrides, of_sections, parse_overrides, read_config
from taskkit.config.proposal import propose_config
from taskkit.config.resolve import Data, resolve
from taskkit.errors import UserError, near, require_for_onnx, require_paddle
from taskkit.files import PathLike
from taskkit.inference.predictor import Predictor
from taskkit.inference.scoring import Scorer
from taskkit.inference.splits import choose_split
from taskkit.inference.stored import open_stored, origin_of
from taskkit.model.locate import read_run_config
from taskkit.model.manifest import GRAPH_FILES
from taskkit.progress import working
from taskkit.report.files import checked_file
from taskkit.report.run import score_and_report
from taskkit.training.launch import launch, remove_environment_logs
from taskkit.training.trackers.base import require_clients

if TYPE_CHECKING:
    from taskkit.compress.prune.run import Pruned
    from taskkit.exporting.export import Export
    from taskkit.report.significance import Comparison
    from taskkit.training.run import Run


@logs.without_repeats(logging.WARNING)
def train(
    config: ConfigLike | None = None,
    data: Data | None = None,
    overrides: Overrides = None,
    *,
    resume: bool = False,
    callbacks: Sequence[Any] = (),
    nproc: int = 1,
    teacher: PathLike | None = None,
    unlabelled: PathLike | None = None,
) -> Run:
    """Train, and return the run's `folder`, last `step`, `best` score and its `scores`.

    `config` is a path, a bundled config's name or a dict; without one, the labels in `data` choose.
    `data` is a folder, a dataset object, or a dict of them with the keys `train`, `val` and `test`.
    `overrides` is a dict by dotted key, or a list of `"A.b=value"`.
    With `nproc` ranks, a copy of each callback runs in rank 0.
    `teacher` is a model to distil, as `load` takes it, and `unlabelled` a folder for it to label.
    """
    started = time.monotonic()
    _start()
    if config is None:
        config = propose_config(data, parse_overrides(overrides), "train")
    if nproc != 1:
        alone = partial(train, config, data, overrides, resume=resume, callbacks=callbacks)
        return launch(partial(alone, teacher=teacher, unlabelled=unlabelled), nproc)
    with logs.recording():
        given, name = read_run_config(config)
        job = resolve(with_teacher(given, teacher, unlabelled), data, parse_overrides(overrides))
        job.validate()
        require_clients(job)

        from taskkit.training.run import run_training

        origin = origin_of(given, data is not None)
        return run_training(job, name, origin, resume, callbacks, started)


def check(
    config: ConfigLike | None = None,
    data: Data | None = None,
    overrides: Overrides = None,
    *,
    suspects: bool = False,
) -> Findings:
    """Test the data against a config and its model. The arguments are those of `train`.

    What `train` would refuse is not raised, but listed in the result's `errors`.
    `suspects` also ranks the training labels by how doubtful they are, and writes a page of them.
    """
    findings = Findings()
    with findings.noting():
        _start()
        if config is None:
            config = propose_config(data, parse_overrides(overrides), "check")
        given, name = read_config(config)
        with working("Listing the data"):
            job = resolve(given, data, parse_overrides(overrides))
        job.validate()
        require_clients(job)

        from taskkit.checking.run import run_check
        from taskkit.report.suspects import find_suspects, require_support

        if suspects:
            require_support(job)
        job = run_check(job, Path("output") / f"{name}-samples", findings)
        if suspects and not findings.errors:
            page = Path("output") / f"{name}-suspects.html"
            findings.suspects, findings.suspects_page = find_suspects(job, page), str(page)
    return findings


@logs.without_repeats(logging.WARNING)
def evaluate(
    model: PathLike | None = None,
    config: ConfigLike | None = None,
    *,
    data: Data | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    allow_imports: bool = False,
    nproc: int = 1,
    report: PathLike | None = None,
    details: PathLike | None = None,
    engine: str | None = None,
) -> dict[str, float]:
    """Score a model: its metrics and the count of `samples`. For `model` and `config`, see `load`.

    `report` names an HTML page to write, and `details` a JSON Lines file with a line per sample.
    """
    _start(needs_paddle=False)
    files = checked_file("--report", report), checked_file("--details", details)
    parsed = _with_engine(overrides, engine)
    if nproc != 1:
        alone = partial(evaluate, model, config, data=data, split=split, overrides=parsed)
        alone = partial(alone, allow_imports=allow_imports, report=report, details=details)
        return launch(alone, nproc)
    stored = open_stored(model, config, parsed, allow_imports)
    chosen, name = choose_split(stored, data, split, parsed)
    if any(files):
        return score_and_report(stored, chosen, name, split, files)
    return Scorer(stored.job).score_split(stored.network(), chosen)


@logs.without_repeats(logging.WARNING)
def compare(
    first: PathLike,
    second: PathLike,
    *,
    data: Data | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    allow_imports: bool = False,
    report: PathLike | None = None,
) -> Comparison:
    """Score two models on the same samples, and tell whether they differ by more than noise.

    The arguments are as in `evaluate`. `report` names an HTML page to write.
    """
    _start(needs_paddle=False)
    page, parsed = checked_file("--report", report), parse_overrides(overrides)
    models = [open_stored(model, None, parsed, allow_imports) for model in (first, second)]

    from taskkit.report.compare import compare_stored

    return compare_stored(models, [os.fspath(first), os.fspath(second)], data, split, parsed, page)


def load(
    model: PathLike | None = None,
    config: ConfigLike | None = None,
    *,
    overrides: Overrides = None,
    allow_imports: bool = False,
    engine: str | None = None,
) -> Predictor:
    """Open a model, to `predict` with it.

    `model` is a run folder (its best weights), a checkpoint, an export folder, a published name,
    another toolkit's folder, a config, or the address of a checkpoint, as `fetch` takes it.
    `engine` sets `Global.engine`, which runs an ONNX graph.
    With only `config`, the model is its `Global.checkpoints`, else its newest run, else its
    `Global.pretrained_model`; either key in `overrides` comes first.
    With neither, it is the most recent run under `output/`.
    A checkpoint's `module:Class` components are imported only if `allow_imports` is set.
    """
    _start(needs_paddle=False)
    return Predictor(open_stored(model, config, _with_engine(overrides, engine), allow_imports))


def export(
    model: PathLike | None = None,
    config: ConfigLike | None = None,
    *,
    out: PathLike,
    format: str = "onnx",
    data: Data | None = None,
    fixed_shape: bool = False,
    int8: bool = False,
    overrides: Overrides = None,
    allow_imports: bool = False,
) -> Export:
    """Write a model to the new folder `out`. For `model`, see `load`.

    `format` is `onnx`, `paddle`, or one that the task adds for another toolkit.
    The export is compared with the model on `data`, or else on its evaluation data, and is kept
    only if they agree. With `fixed_shape` it takes one sample, of the shape its transforms give.
    With `int8` it is calibrated on the training data, and judged by the metric.
    """
    _start()
    for module in ("paddle2onnx", "onnx", "onnxruntime") if format != "paddle" else ():
        require_for_onnx(module)
    # A GPU may round to fewer bits, which would hide a fault or pass for one.
    parsed = parse_overrides(overrides) | {"Global.device": "cpu"}
    stored = open_stored(model, config, parsed, allow_imports)
    if stored.path.is_dir():
        raise UserError(f"{stored.path} is an export already. Name a run folder or a checkpoint.")
    if format not in (formats := [*GRAPH_FILES, *stored.job.task.export_formats]):
        task, known = stored.job.registry.name, ", ".join(formats)
        raise UserError(f"--format {format}: no such format for {task}; known: {known}")
    if "Quantization.ranges" in parsed:
        raise UserError("-o Quantization.ranges is for `taskkit train`. Leave it out here.")
    arguments = stored, Path(out).expanduser(), format, data, parsed, fixed_shape
    if int8 or stored.card.edits_of("quantize"):
        if format != "onnx":
            cause = "--int8" if int8 else f"{stored.path} is quantisation-aware"
            raise UserError(f"{cause}: int8 is written only as ONNX. Leave out --format {format}.")
        from taskkit.compress.int8.export import Int8Exporter

        return Int8Exporter(*arguments).run()
    if any(of_sections(parsed, "Quantization").values()):
        raise UserError("-o Quantization does nothing to a float export. Add --int8.")

    from taskkit.exporting.export import Exporter
    from taskkit.exporting.formats import FormatExporter

    return (Exporter if format in GRAPH_FILES else FormatExporter)(*arguments).run()


def prune(
    model: PathLike | None = None,
    config: ConfigLike | None = None,
    *,
    flops: float,
    out: PathLike,
    criterion: str = "l1",
    data: Data | None = None,
    overrides: Overrides = None,
    allow_imports: bool = False,
) -> Pruned:
    """Remove channels worth the share `flops` of a model's FLOPs, and write the checkpoint `out`.

    `criterion` is `l1` or `fpgm`. Sensitivity and scores are measured on `data`, or else on the
    model's evaluation data. For `model`, see `load`. The result needs fine-tuning.
    """
    _start()
    if not 0 < flops < 1:
        raise UserError(f"--flops {flops:g}: give the share to remove, as in 0.3 for 30%.")
    if criterion not in CRITERIA:
        raise UserError(f"--criterion {criterion}: no such criterion; {near(criterion, CRITERIA)}")
    parsed = parse_overrides(overrides)
    stored = open_stored(model, config, parsed, allow_imports)
    if stored.path.is_dir():
        raise UserError(f"{stored.path} is an export. Prune its checkpoint, then export that.")
    if stored.card.edits_of("quantize"):
        raise UserError(f"{stored.path} is quantised. Prune the float model, then quantise that.")

    from taskkit.compress.prune.run import prune_stored

    return prune_stored(stored, flops, Path(out).expanduser(), criterion, data, config, parsed)


def _with_engine(overrides: Overrides, engine: str | None) -> dict[str, Any]:
    return {**parse_overrides(overrides), **({"Global.engine": engine} if engine else {})}


def _start(needs_paddle: bool = True) -> None:
    """Set up the log and the runtime. Paddle may be imported only after this."""
    logs.log_to_stderr()
    remove_environment_logs()
    if needs_paddle:
        require_paddle()
    runtime.prepare()
