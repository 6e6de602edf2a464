"""Give a trained network its first ranges, from training samples."""

import logging
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from taskkit.components import Batch, Node
from taskkit.compress.int8.plan import make_plan
from taskkit.compress.int8.simulate import KIND, edit_in, replay
from taskkit.compress.sampling import also_scored, draw
from taskkit.config.job import Job, Split
from taskkit.config.sections import QuantizationSection
from taskkit.errors import UserError
from taskkit.exporting import convert
from taskkit.exporting.verify import Watched
from taskkit.inference.engines import Layers
from taskkit.inference.evaluation import scores_of
from taskkit.inference.scoring import Scorer, outputs_for
from taskkit.logs import json_ready
from taskkit.model import runs, weights
from taskkit.model.checkpoint import Checkpoint

log = logging.getLogger("taskkit")

# Calibration stops at either: 256 small inputs, or 16 of a few million values.
_ENOUGH_SAMPLES, _ENOUGH_VALUES = 256, 35_000_000


def calibration_batches(job: Job, source: Split, scored: Split | None, model: Any) -> list[Batch]:
    """A seeded draw from `source`, transformed as for evaluation, with none of `scored`."""
    split, among = job.eval or job.train, source.samples.indices()
    if scored and len(taken := also_scored(source.samples, scored, model.inputs)):
        among = np.setdiff1d(among, taken)
        if not len(among):
            raise UserError(
                "Every training sample is also scored, which leaves none to calibrate int8 on. "
                "Name a folder with a train and a val split with --data."
            )
    drawn = draw(split, source.samples, among, split.loader.batch_size_per_card, model.inputs)
    found, samples, values = [], 0, 0
    for batch in chain.from_iterable(drawn):
        found.append(batch)
        samples += len(batch["meta"])
        values += sum(np.size(batch.get(name, ())) for name in model.inputs)
        if samples >= _ENOUGH_SAMPLES or values >= _ENOUGH_VALUES:
            break
    if not found:
        raise UserError(
            "No training sample passes the evaluation transforms, so int8 cannot be calibrated. "
            "See why with `taskkit check`."
        )
    return found


def calibrate(job: Job, model: Any, batches: list[Batch], section: QuantizationSection) -> Watched:
    """Give the model its simulation. Returns what the network was called with."""
    postprocess = job.build("PostProcess") if job.config.get("PostProcess") else None
    convert.simplify_layers(model)
    network = Watched(Layers(model))
    outputs_for(postprocess, network, batches[0])
    replay(model, _edit(make_plan(model, network.one_sample()), section))
    network = Watched(Layers(model))
    with model.quantization.calibrating():
        for batch in batches:
            outputs_for(postprocess, network, batch)
    log.info("Calibrated int8 on %d training samples", sum(len(b["meta"]) for b in batches))
    return network


def kept_float(layers: Iterable[str], section: QuantizationSection) -> list[str]:
    layers = list(layers)
    weights.require_parts("Quantization.keep_float", section.keep_float, layers)
    kept = [name for name in layers if weights.in_parts(name, section.keep_float)]
    if kept == layers:
        raise UserError("Quantization.keep_float leaves nothing for int8; remove a part from it.")
    return kept


def _edit(plan: Node, section: QuantizationSection) -> Node:
    kept = kept_float(plan["layers"], section)
    return plan | {"kind": KIND, "float": kept, "ranges": section.ranges}


def start_tuning(job: Job, model: Any, section: QuantizationSection) -> None:
    """Make a new run quantisation-aware. `model` has its pretrained weights."""
    if not job.settings.pretrained_model:
        raise UserError(
            "Quantization fine-tunes a trained model. Train without it, then name that run in "
            "Global.pretrained_model."
        )
    if job.settings.to_static:
        raise UserError("Quantization cannot run as a static graph. Remove Global.to_static.")
    path = runs.find_weights(job.settings.pretrained_model, "Global.pretrained_model")
    model.eval()
    if not _continue_from(path, job, model, section):
        before = None
        if job.eval and len(job.eval.samples):
            name, before = Scorer(job).indicator, scores_of(Layers(model), job.eval, job)
            log.info("In float, %s is %.4f", name, before[name])
        calibrate(job, model, calibration_batches(job, job.train, None, model), section)
        model.quantization.edit["float_scores"] = before and json_ready(before)
    job.edits.append(model.quantization.edit)


def _continue_from(path: Path, job: Job, model: Any, section: QuantizationSection) -> bool:
    """Take over the plan and ranges, if these weights are quantised already."""
    checkpoint = Checkpoint(path) if path.suffix != ".pdparams" else None
    if not checkpoint or not (edit := edit_in(checkpoint.header.get("edits", []))):
        return False
    before = weights.tensors(model)
    scored = job.eval.samples.fingerprint if job.eval else None
    if checkpoint.header["data"].get("Eval") != scored:
        edit = edit | {"float_scores": None}
    replay(model, _edit(edit, section))
    found, live = checkpoint.weights(), weights.tensors(model)
    new = {name: found.get(name, np.empty(0)) for name in live.keys() - before.keys()}
    weights.write(model, weights.read(model) | new, path)
    log.info("Continuing with the int8 ranges in %s", path)
    return True
