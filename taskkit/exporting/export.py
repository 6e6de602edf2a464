"""`taskkit export`: convert a model, and keep the result only if it predicts the same."""

import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import paddle

from taskkit import runtime
from taskkit.compress import summary
from taskkit.compress.int8.simulate import edit_in
from taskkit.config.job import section
from taskkit.config.resolve import Data, with_source
from taskkit.errors import UserError, listing
from taskkit.exporting import convert, verify
from taskkit.exporting.reference import Trial, first_run
from taskkit.exporting.verify import Axis, Call, Differs, Watched
from taskkit.files import staging, writing
from taskkit.inference.engines import Input, Layers, Network, Unfit
from taskkit.inference.scoring import Scores
from taskkit.inference.stored import Stored, open_export
from taskkit.logs import json_ready
from taskkit.model.manifest import MANIFEST, write_manifest

if TYPE_CHECKING:
    from taskkit.compress.int8.export import Quantizer

log = logging.getLogger("taskkit")


@dataclass(frozen=True)
class Export:
    """What `taskkit.export` made. It can be passed wherever a model's path can."""

    folder: Path
    inputs: list[Input]
    verified_on: str
    difference: float
    """The largest between the two networks' outputs."""
    scores: Scores | None
    """The export's, and then its checkpoint's. None without labelled data."""
    checkpoint_scores: Scores | None
    int8: dict[str, Any] | None
    """The layers, sizes and latencies of an int8 export, as in its manifest."""

    def __fspath__(self) -> str:
        return str(self.folder)


@summary.without_repeats()
def export_stored(
    stored: Stored,
    out: Path,
    graph: str,
    data: Data | None,
    overrides: Mapping[str, Any],
    fixed_shape: bool,
    int8: bool,
) -> Export:
    quantizer, record = _quantizer(stored, graph, int8, overrides), None
    if fixed_shape:
        split = stored.job.config.get("Eval") or stored.job.config.setdefault("Train", {})
        split["loader"] = section(split, "loader") | {"batch_size_per_card": 1}
    with staging(out, "--out", MANIFEST) as folder, writing(out, "--out"):
        trial, reference, expected = first_run(stored, stored.network(), data, overrides)
        for name, output in reference.calls[0].outputs.items():
            if not isinstance(output, np.ndarray):
                raise UserError(f"The network's output '{name}' is no tensor, so it cannot export.")
        if quantizer:
            quantizer.prepare(trial, reference, expected)
        try:
            log.info("Converting to %s", graph)
            mark = quantizer.writer.mark if quantizer else None
            inputs, further = _convert(stored, reference, graph, fixed_shape, folder, mark)
            header = _header(stored, graph, inputs, list(reference.calls[0].outputs))
            trained = section(section(stored.header or {}, "config"), "Eval")
            if trained and _of_data(trial.overrides):  # like --data, these only verify
                header["config"] = with_source(header["config"], "Eval", trained["dataset"])
            reopen, calls = partial(_reopen, folder, header, trial), [*reference.calls, *further]
            log.info("Verifying the conversion")
            difference, scores = _compare(*reopen(), trial, reference, calls)
            if expected and scores:
                indicator = stored.job.build("Metric").main_indicator
                verify.require_same_score(indicator, expected[indicator], scores[indicator])
            tolerance = {"outputs": verify.OUTPUT_TOLERANCE, "score": verify.SCORE_TOLERANCE}
            if quantizer:
                scores, record = quantizer.apply(folder, reopen, calls[0].batch)
                expected, tolerance = quantizer.expected, {"score": quantizer.TOLERANCE}
                found = list(map(reopen()[1], (call.batch for call in calls)))
                difference = verify.largest_difference(calls, found, math.inf)
        except (convert.Unconvertible, Differs, Unfit) as error:
            can_switch = graph == "onnx" and not quantizer
            others = ["--fixed-shape"] * (not fixed_shape) + ["--format paddle"] * can_switch
            remedy = f"Try {' or '.join(others)}, or rewrite" if others else "Rewrite"
            raise UserError(
                f"{str(error).rstrip('.')}.\nNothing was kept. {remedy} the layer at fault."
            ) from None
        shapes = [call.shapes() for call in calls]
        verified = {
            "on": trial.name,
            "shapes": list({str(shape): shape for shape in shapes}.values()),
            "difference": difference,
            "tolerance": tolerance,
            "scores": scores and json_ready(scores),
            "checkpoint_scores": expected and json_ready(expected),
        }
        write_manifest(folder, {"verified": verified, "int8": record} | header)
    log.info("Exported to %s. It takes %s", out, "; ".join(map(str, inputs)))
    if not quantizer:
        log.info("On %s, its outputs are within %.1g of the checkpoint's", trial.name, difference)
    if expected and scores:
        both = indicator, scores[indicator], expected[indicator]
        log.info("The export's %s is %.4f, and the checkpoint's %.4f", *both)
    if quantizer and record and scores:
        quantizer.report(record, scores, calls[0].batch, trial.name)
    return Export(out, inputs, trial.name, difference, scores, expected, record)


def _quantizer(
    stored: Stored, graph: str, int8: bool, given: Mapping[str, Any]
) -> "Quantizer | None":
    if "Quantization.ranges" in given:
        raise UserError("-o Quantization.ranges is for `taskkit train`. Leave it out here.")
    if not int8 and not edit_in(stored.job.edits):
        if any(key.split(".")[0] == "Quantization" and given[key] for key in given):
            raise UserError("-o Quantization does nothing to a float export. Add --int8.")
        return None
    if graph != "onnx":
        cause = "--int8" if int8 else f"{stored.path} is quantisation-aware"
        raise UserError(f"{cause}: int8 is written only as ONNX. Leave out --format {graph}.")
    from taskkit.compress.int8.export import Quantizer

    return Quantizer(stored)


def _convert(
    stored: Stored,
    reference: Watched,
    graph: str,
    fixed_shape: bool,
    folder: Path,
    mark: Callable[[Any], None] | None,
) -> tuple[list[Input], list[Call]]:
    """Write the graph. Gives its inputs, and calls at the other sizes that it must then take."""
    outputs = list(reference.calls[0].outputs)

    def write(free: set[Axis]) -> list[Input]:
        inputs, model = reference.specs(free), _folded(stored, reference)
        if mark:
            mark(model)
        convert.write_graph(model, inputs, outputs, graph, folder)
        return inputs

    if fixed_shape:
        if len(reference.sizes) > 1:
            sizes = [" and ".join(str(list(s)) for s in size) for size in sorted(reference.sizes)]
            raise UserError(
                f"--fixed-shape: the transforms give inputs of several shapes: {listing(sizes, 4)}."
                " Make them give one, with -o Eval.dataset.transforms.NAME.KEY=VALUE."
            )
        return write(set()), []
    needed = reference.varying()
    others = list(verify.resized(reference.network, reference.one_sample()))
    free = needed.union(*(axes for axes, _ in others))
    try:
        return write(free), [call for _, call in others]
    except convert.Unconvertible as error:
        if free == needed:
            raise
        inputs = write(needed)
        log.warning("With every size left free, %s", error)
        log.warning("Sizes that do not vary in the data are fixed. The export will refuse others")
        return inputs, [call for axes, call in others if axes <= needed]


def _folded(stored: Stored, reference: Watched) -> Any:
    """A new copy of the layers, simplified and without BatchNorm if that changes nothing."""
    model, sample = stored.network().model, reference.one_sample()
    convert.simplify_layers(model)
    convert.fold_batch_norms(model, sample)
    expected = Call(sample, reference.network(sample))
    with suppress(Differs), runtime.plain_layers():
        verify.largest_difference([expected], [Layers(model)(sample)])
        return model
    log.info("BatchNorm stays in the graph and no layer is simplified, as the outputs would change")
    return stored.network().model


def _reopen(folder: Path, header: dict[str, Any], trial: Trial) -> tuple[Stored, Network]:
    """The export reads the inputs as a user's would: with nothing but its own folder."""
    write_manifest(folder, header)
    overrides = _of_data(trial.overrides) | {"Global.device": "cpu"}
    exported = open_export(folder, None, overrides, allow_imports=True)
    return exported, exported.network()


def _compare(
    exported: Stored, network: Network, trial: Trial, reference: Watched, calls: list[Call]
) -> tuple[float, Scores | None]:
    difference = verify.largest_difference(calls, [network(call.batch) for call in calls])
    watched, scores = trial.run(exported, network)
    if [str(call) for call in watched.calls] != [str(call) for call in reference.calls]:
        raise Differs("The export reads other inputs than the checkpoint from the same data")
    from_files = verify.largest_difference(reference.calls, [c.outputs for c in watched.calls])
    return max(difference, from_files), scores


def _of_data(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Those that choose the evaluation samples, and not how they are transformed."""
    return {
        key: value
        for key, value in overrides.items()
        if key.startswith("Eval.dataset.") and key.split(".")[2] != "transforms"
    }


def _header(stored: Stored, graph: str, inputs: list[Input], outputs: list[str]) -> dict[str, Any]:
    job, trained = stored.job, stored.header or {}
    libraries = ["taskkit", *(["paddle2onnx"] if graph == "onnx" else [])]
    return {
        "graph": graph,
        "inputs": [asdict(spec) for spec in inputs],
        "outputs": outputs,
        "versions": {name: version(name) for name in libraries} | {"paddle": paddle.__version__},
        "package": job.registry.package,
        "borrowed": job.registry.borrowed,
        "config": job.config,
        "derived": job.derived,
        "origin": trained.get("origin", {}),
        "data": trained.get("data", {}),
    }
