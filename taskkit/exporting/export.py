"""`taskkit export`: convert a model, and keep the result only if it predicts the same."""

from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from taskkit import runtime
from taskkit.config.job import FIXED
from taskkit.config.layers import Changes, override, section
from taskkit.config.resolve import Data, with_source
from taskkit.errors import UserError, listing
from taskkit.exporting import convert, verify
from taskkit.exporting.calls import Axis, Call, resized
from taskkit.exporting.verify import Differs
from taskkit.exporting.verify_data import first_run
from taskkit.files import staging, writing
from taskkit.inference.engines import Layers, Unfit
from taskkit.inference.scoring import Scores
from taskkit.inference.stored import Stored, open_export
from taskkit.logs import json_ready, log, without_repeats
from taskkit.model.manifest import MANIFEST, Input, Manifest, write_manifest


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
    usage: str = ""
    """How another toolkit loads it, if the format is one of the task's own."""

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass
class Exporter:
    """The steps of a float export. A subclass extends `convert`, `folded` and `report`."""

    stored: Stored
    out: Path
    graph: str
    data: Data | None
    overrides: Changes
    fixed_shape: bool

    tolerance = {"outputs": verify.OUTPUT_TOLERANCE, "score": verify.SCORE_TOLERANCE}
    only_onnx = False

    @without_repeats()
    def run(self) -> Export:
        if self.fixed_shape:
            job = self.stored.job
            key = f"{'Eval' if job.config.get('Eval') else 'Train'}.loader.batch_size_per_card"
            fixed = {**job.derived, FIXED: True}
            job = replace(job, config=override(job.config, {key: 1}), derived=fixed)
            self.stored = replace(self.stored, job=job)
        with staging(self.out, "--out", MANIFEST) as self.folder, writing(self.out, "--out"):
            self.used, self.reference, expected = first_run(self.stored, self.data, self.overrides)
            for name, output in self.reference.calls[0].outputs.items():
                if not isinstance(output, np.ndarray):
                    raise UserError(
                        f"The network's output '{name}' is no tensor, so it cannot export."
                    )
            try:
                made = self.convert(expected)
            except (convert.Unconvertible, Differs, Unfit) as error:
                others = self.alternatives()
                remedy = f"Try {' or '.join(others)}, or rewrite" if others else "Rewrite"
                raise UserError(
                    f"{str(error).rstrip('.')}.\nNothing was kept. {remedy} the layer at fault."
                ) from None
            verified = {
                "on": made.verified_on,
                "shapes": list({str(c.shapes()): c.shapes() for c in self.calls}.values()),
                "difference": made.difference,
                "tolerance": self.tolerance,
                "scores": json_ready(made.scores),
                "checkpoint_scores": json_ready(made.checkpoint_scores),
            }
            card = self.card.model_copy(update={"verified": verified, "int8": made.int8})
            write_manifest(self.folder, card)
        log.info("Exported to %s. It takes %s", self.out, "; ".join(map(str, made.inputs)))
        self.report(made)
        return made

    def alternatives(self) -> list[str]:
        """List the flags that may export a network on which this failed."""
        others = ["--fixed-shape"] * (not self.fixed_shape)
        return others + ["--format paddle"] * (self.graph == "onnx" and not self.only_onnx)

    def convert(self, expected: Scores | None) -> Export:
        """Write the graph, and compare it with the checkpoint, whose scores are `expected`."""
        log.info("Converting to %s", self.graph)
        first = self.reference.calls
        inputs, further = self._write()
        self.card, self.calls = self._card(inputs), [*first, *further]
        log.info("Verifying the conversion")
        exported = self.reopen()
        network = exported.network()
        difference = verify.largest_difference(self.calls, [network(c.batch) for c in self.calls])
        watched, scores = self.used.run(exported, network)
        if list(map(str, watched.calls)) != list(map(str, first)):
            raise Differs("The export reads other inputs than the checkpoint from the same data")
        from_files = verify.largest_difference(first, [call.outputs for call in watched.calls])
        if expected and scores:
            name = self.indicator = self.stored.job.build("Metric").main_indicator
            verify.require_same_score(name, expected[name], scores[name])
        difference = max(difference, from_files)
        return Export(self.out, inputs, self.used.name, difference, scores, expected, None)

    def report(self, made: Export) -> None:
        if not made.int8:
            within = made.verified_on, made.difference
            log.info("On %s, its outputs are within %.1g of the checkpoint's", *within)
        if made.scores and made.checkpoint_scores:
            both = made.scores[self.indicator], made.checkpoint_scores[self.indicator]
            log.info("The export's %s is %.4f, and the checkpoint's %.4f", self.indicator, *both)

    def _write(self) -> tuple[list[Input], list[Call]]:
        """Write the graph. Return its inputs, and calls at the other sizes that it must take."""
        reference = self.reference

        def write(free: set[Axis]) -> list[Input]:
            inputs, outputs = reference.specs(free), list(reference.calls[0].outputs)
            convert.write_graph(self.folded(), inputs, outputs, self.graph, self.folder)
            return inputs

        if self.fixed_shape:
            if len(reference.sizes) > 1:
                sizes = [" and ".join(str(list(s)) for s in at) for at in sorted(reference.sizes)]
                raise UserError(
                    "--fixed-shape: the transforms give inputs of several shapes: "
                    f"{listing(sizes, 4)}. Make them give one, with "
                    "-o Eval.dataset.transforms.NAME.KEY=VALUE."
                )
            return write(set()), []
        needed = reference.varying()
        others = list(resized(reference.network, reference.one_sample()))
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

    def folded(self) -> Any:
        """Copy the layers, simplified and without BatchNorm if that changes nothing."""
        model, sample = self.stored.network().model, self.reference.one_sample()
        convert.simplify_layers(model)
        convert.fold_batch_norms(model, sample)
        expected = Call(sample, self.reference.network(sample))
        with suppress(Differs), runtime.plain_layers():
            verify.largest_difference([expected], [Layers(model)(sample)])
            return model
        log.info(
            "BatchNorm stays in the graph and no layer is simplified, as the outputs would change"
        )
        return self.stored.network().model

    def reopen(self) -> Stored:
        """Open the export as a user would: with nothing but its own folder."""
        write_manifest(self.folder, self.card)
        overrides = self._of_data() | {"Global.device": "cpu", "Global.engine": "onnxruntime"}
        return open_export(self.folder, None, overrides, allow_imports=True)

    def _of_data(self) -> dict[str, Any]:
        """Pick the overrides that choose the evaluation samples, and not their transforms."""
        return {
            key: value
            for key, value in self.used.overrides.items()
            if key.startswith("Eval.dataset.") and key.split(".")[2] != "transforms"
        }

    def _card(self, inputs: list[Input]) -> Manifest:
        config, trained = self.stored.job.config, self.stored.card
        if trained.config.get("Eval") and self._of_data():  # like --data, these only verify
            config = with_source(config, "Eval", section(trained.config, "Eval.dataset"))
        libraries = ["taskkit", *(["paddle2onnx"] if self.graph == "onnx" else [])]
        return Manifest.of(
            self.stored.job,
            config=config,
            origin=trained.origin,
            data=trained.data,
            graph=self.graph,
            inputs=inputs,
            outputs=list(self.reference.calls[0].outputs),
            versions={name: version(name) for name in libraries} | {"paddle": paddle.__version__},
            files={},
            verified={},
        )
