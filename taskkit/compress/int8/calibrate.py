"""Give a trained network its first ranges, for an int8 export or to train on with them."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np

from taskkit.components import Batch, Method, Node, optional
from taskkit.compress.int8.plan import make_plan
from taskkit.compress.int8.simulate import KIND, Simulation, replay
from taskkit.compress.sampling import also_scored, draw
from taskkit.config.job import Job, Split
from taskkit.errors import UserError, counted
from taskkit.exporting import convert
from taskkit.exporting.calls import Watched
from taskkit.inference.engines import Layers
from taskkit.inference.scoring import Scorer, scores_of
from taskkit.logs import json_ready, log
from taskkit.model import edits, weights
from taskkit.model.checkpoint import Checkpoint, open_checkpoint
from taskkit.model.locate import PRETRAINED, locate
from taskkit.progress import working

# Calibration stops at either: 256 small inputs, or 16 of a few million values.
_ENOUGH_SAMPLES, _ENOUGH_VALUES = 256, 35_000_000


@working("Reading samples to calibrate on")
def calibration_batches(job: Job, source: Split, scored: Split | None, model: Any) -> list[Batch]:
    """Draw from `source`, transformed as for evaluation, with none of `scored`."""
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


@dataclass
class Quantization(Method):
    """Trains with int8 simulated. `keep_float` lists parts that are not rounded."""

    ranges: Literal["moving_average", "pact"] = "moving_average"
    keep_float: list[str] = field(default_factory=list)

    def edit_network(self, model: Any, job: Job) -> Node:
        if not job.settings.pretrained_model:
            raise UserError(
                "Quantization fine-tunes a trained model. Train without it, then name that run in "
                "Global.pretrained_model."
            )
        if job.settings.to_static:
            raise UserError("Quantization cannot run as a static graph. Remove Global.to_static.")
        if any(isinstance(layer, Simulation) for layer in model.sublayers()):
            raise UserError("Quantization is named twice; remove it from Methods.")
        model.eval()
        checkpoint = open_checkpoint(locate(job.settings.pretrained_model, PRETRAINED))
        if checkpoint and checkpoint.card.edits_of(KIND):
            return self._continue_from(checkpoint, job, model)
        before = None
        if job.eval and len(job.eval.samples):
            name, before = Scorer(job).indicator, scores_of(Layers(model), job.eval, job)
            log.info("In float, %s is %.4f", name, before[name])
        self.calibrate(job, model, calibration_batches(job, job.train, None, model))
        return model.quantization.edit | {"float_scores": json_ready(before)}

    def after_step(self, model: Any) -> None:
        model.quantization.follow()

    def calibrate(self, job: Job, model: Any, batches: list[Batch]) -> Watched:
        """Give the model its simulation, and return what the network was called with."""
        postprocess = job.build("PostProcess") if job.config.get("PostProcess") else None
        convert.simplify_layers(model)
        infer, network = optional(postprocess, "infer"), Watched(Layers(model))
        infer(network, batches[0])
        replay(model, self._edit(make_plan(model, network.one_sample())))
        network = Watched(Layers(model))
        with working("Calibrating int8"), model.quantization.calibrating():
            for batch in batches:
                infer(network, batch)
        log.info(
            "Calibrated int8 on %s",
            counted(sum(len(b["meta"]) for b in batches), "training sample"),
        )
        return network

    def kept_float(self, layers: list[str]) -> list[str]:
        weights.require_parts("Quantization.keep_float", self.keep_float, layers)
        kept = [name for name in layers if weights.in_parts(name, self.keep_float)]
        if kept == layers:
            raise UserError(
                "Quantization.keep_float leaves nothing for int8; remove a part from it."
            )
        return kept

    def _edit(self, plan: Node) -> Node:
        kept = self.kept_float(list(plan["layers"]))
        return plan | {"kind": KIND, "float": kept, "ranges": self.ranges}

    def _continue_from(self, checkpoint: Checkpoint, job: Job, model: Any) -> Node:
        """Take over the plan and ranges of weights that are quantised already."""
        edit, before = self._edit(checkpoint.card.edits_of(KIND)[0]), weights.tensors(model)
        if checkpoint.card.data.get("Eval") != (job.eval.samples.fingerprint if job.eval else None):
            edit["float_scores"] = None
        edits.replay(model, [edit], checkpoint.path, job)
        found, live = checkpoint.weights(), weights.tensors(model)
        new = {name: found.get(name, np.empty(0)) for name in live.keys() - before.keys()}
        weights.write(model, weights.read(model) | new, checkpoint.path)
        log.info("Continuing with the int8 ranges in %s", checkpoint.path)
        return edit
