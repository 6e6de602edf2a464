"""The Python interface. The command line is a thin layer over it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taskkit import logs, runtime
from taskkit.checking.findings import Findings
from taskkit.compress.prune.choice import CRITERIA
from taskkit.config.layers import ConfigLike, Overrides, parse_overrides, read_config
from taskkit.config.resolve import Data, resolve
from taskkit.errors import UserError, near
from taskkit.inference.engines import GRAPHS
from taskkit.inference.stored import ModelLike, open_stored, origin_of, read_run_config
from taskkit.report.files import Files, PathLike
from taskkit.requirements import require_for_onnx, require_paddle
from taskkit.training.launch import launch, remove_environment_logs

if TYPE_CHECKING:
    from taskkit.compress.prune.run import Pruned
    from taskkit.exporting.export import Export
    from taskkit.inference.predictor import Predictor
    from taskkit.training.run import Run


def train(
    config: ConfigLike,
    data: Data | None = None,
    overrides: Overrides = None,
    *,
    resume: bool = False,
    callbacks: Sequence[Any] = (),
    nproc: int = 1,
) -> Run:
    """Train, and return the run's `folder`, last `step`, `best` score and its `scores`.

    `config` is a path, a bundled config's name or a dict. `data` is a folder, a dataset object,
    or a dict of them with the keys `train`, `val` and `test`. `overrides` is a dict by dotted
    key, or a list of `"A.b=value"`. With `nproc` ranks, a copy of each callback runs in rank 0.
    """
    _start()
    if nproc != 1:
        alone = partial(train, config, data, overrides, resume=resume, callbacks=callbacks)
        return launch(alone, nproc)
    with logs.recording():
        given, name = read_run_config(config)
        job = resolve(given, data, parse_overrides(overrides))
        job.validate()

        from taskkit.training.run import run_training

        return run_training(job, name, origin_of(given, data is not None), resume, callbacks)


def check(config: ConfigLike, data: Data | None = None, overrides: Overrides = None) -> Findings:
    """Test the data against a config and its model. The arguments are those of `train`.

    What `train` would refuse is not raised, but listed in the result's `errors`.
    """
    findings = Findings()
    with findings.noting():
        _start()
        given, name = read_config(config)
        job = resolve(given, data, parse_overrides(overrides))
        job.validate()

        from taskkit.checking.run import run_check

        run_check(job, Path("output") / f"{name}-samples", findings)
    return findings


def evaluate(
    model: ModelLike | None = None,
    config: ConfigLike | None = None,
    *,
    data: Data | None = None,
    split: str | None = None,
    overrides: Overrides = None,
    allow_imports: bool = False,
    nproc: int = 1,
    report: PathLike | None = None,
    details: PathLike | None = None,
) -> dict[str, float]:
    """The metrics of a model, and the count of `samples`. For `model` and `config`, see `load`.

    `report` names an HTML page to write, and `details` a JSON Lines file with a line per sample.
    """
    _start(needs_paddle=False)
    files = Files.checked(report, details)
    if nproc != 1:
        alone = partial(evaluate, model, config, data=data, split=split, overrides=overrides)
        return launch(
            partial(alone, allow_imports=allow_imports, report=report, details=details), nproc
        )
    parsed = parse_overrides(overrides)
    stored = open_stored(model, config, parsed, allow_imports)

    from taskkit.inference.evaluation import score_stored

    return score_stored(stored, data, split, parsed, files)


def load(
    model: ModelLike | None = None,
    config: ConfigLike | None = None,
    *,
    overrides: Overrides = None,
    allow_imports: bool = False,
) -> Predictor:
    """Open a run folder (its best weights), a checkpoint or an export folder, to `predict` with it.

    With only `config`, the model is its `Global.checkpoints`, else its newest run, else its
    `Global.pretrained_model`. With neither, it is the most recent run under `output/`.
    A checkpoint's `module:Class` components are imported only if `allow_imports` is set.
    """
    _start(needs_paddle=False)
    stored = open_stored(model, config, parse_overrides(overrides), allow_imports)

    from taskkit.inference.predictor import Predictor

    return Predictor(stored)


def export(
    model: ModelLike | None = None,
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
    """Write a model to the new folder `out`, as `onnx` or `paddle`. For `model`, see `load`.

    The export is compared with the model on `data`, or else on its evaluation data, and is kept
    only if they agree. With `fixed_shape` it takes one sample, of the shape its transforms give.
    With `int8` it is calibrated on the training data, and judged by the metric.
    """
    _start()
    if format not in GRAPHS:
        raise UserError(f"--format {format}: no such format; {near(format, GRAPHS)}")
    if format == "onnx":
        require_for_onnx("paddle2onnx")
        require_for_onnx("onnx")
        require_for_onnx("onnxruntime")
    # A GPU may round to fewer bits, which would hide a fault or pass for one.
    parsed = parse_overrides(overrides) | {"Global.device": "cpu"}
    stored = open_stored(model, config, parsed, allow_imports)
    if stored.exported:
        raise UserError(f"{stored.path} is an export already. Name a run folder or a checkpoint.")

    from taskkit.exporting.export import export_stored

    return export_stored(stored, Path(out).expanduser(), format, data, parsed, fixed_shape, int8)


def prune(
    model: ModelLike | None = None,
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
    if stored.exported:
        raise UserError(f"{stored.path} is an export. Prune its checkpoint, then export that.")
    if any(edit["kind"] == "quantize" for edit in stored.job.edits):
        raise UserError(f"{stored.path} is quantised. Prune the float model, then quantise that.")

    from taskkit.compress.prune.run import prune_stored

    return prune_stored(stored, flops, Path(out).expanduser(), criterion, data, config, parsed)


def _start(needs_paddle: bool = True) -> None:
    """Paddle may be imported only after this."""
    logs.log_to_stderr()
    remove_environment_logs()
    if needs_paddle:
        require_paddle()
    runtime.prepare()
