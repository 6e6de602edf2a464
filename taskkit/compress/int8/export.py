"""Turn a verified float export into int8, judge it by the metric, and say what it gained."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from taskkit import runtime
from taskkit.components import Node
from taskkit.compress import summary
from taskkit.compress.int8.calibrate import Quantization, calibration_batches
from taskkit.compress.int8.qdq import Writer
from taskkit.compress.int8.simulate import KIND
from taskkit.compress.sampling import training_split
from taskkit.config.job import Split
from taskkit.errors import UserError, counted, listing
from taskkit.exporting.export import Export, Exporter
from taskkit.exporting.verify import largest_difference
from taskkit.inference.engines import Network
from taskkit.inference.scoring import Scorer, Scores, scores_of
from taskkit.logs import json_ready, log
from taskkit.model.card import RunCard
from taskkit.model.manifest import GRAPH_FILES

_RANKING_CALLS = 2


class Int8Exporter(Exporter):
    """Exports and verifies the float model as any other, with a mark at each point to round."""

    AIM, TOLERANCE = 0.01, 0.02
    tolerance, only_onnx = {"score": TOLERANCE}, True

    def run(self) -> Export:
        card, self._network = self.stored.card, self.stored.network()
        self._tuned = next(iter(card.edits_of(KIND)), None)
        unrounded: Node = {"points": [], "layers": {}}
        edits = [edit | unrounded if edit is self._tuned else edit for edit in card.edits]
        self.stored = replace(self.stored, card=card.model_copy(update={"edits": edits}))
        return super().run()

    def convert(self, expected: Scores | None) -> Export:
        if not expected or not self.used.split:
            raise UserError(
                "An int8 export is judged by the metric, so it needs an Eval section and labelled "
                "data. Name a folder that has it with --data."
            )
        self._float_scores = self.expected = expected
        self._find_ranges(self.used.split)
        made, path = super().convert(expected), self.folder / GRAPH_FILES["onnx"][0]
        marked = path.read_bytes()

        def written(layers: Sequence[str]) -> Network:
            self._writer.write(marked, layers, path)
            return self.reopen().network()

        before, size = written([]), path.stat().st_size
        layers, scores = self._choose(lambda layers: self._score(written(layers)))
        after = written(layers)
        times = summary.latencies([before, after], self.calls[0].batch)
        record = {
            "ranges": self._tuned["ranges"] if self._tuned else "calibration",
            "layers": layers,
            "float_layers": [name for name in self._all if name not in layers],
            "bytes": {"float": size, "int8": path.stat().st_size},
            "milliseconds": {"float": round(times[0], 3), "int8": round(times[1], 3)},
            "threads": runtime.threads(),
            "float_scores": json_ready(expected),
        }
        gap = largest_difference(self.calls, [after(call.batch) for call in self.calls], math.inf)
        return Export(self.out, made.inputs, made.verified_on, gap, scores, self.expected, record)

    def folded(self) -> Any:
        return self._writer.marked(super().folded())

    def _find_ranges(self, scored: Split) -> None:
        job, model = self.stored.job, self._network.model
        method = next(iter(job.listed("Quantization")), Quantization)()
        self._sign, self._score = Scorer(job).sign, partial(scores_of, split=scored, job=job)
        if self._tuned:
            log.info("The checkpoint is quantisation-aware: exporting int8 with its own ranges")
            self.expected = self._score(self._network)
            self._probes = self.reference.calls[:_RANKING_CALLS]
        else:
            source = training_split(job, self.data, scored)
            batches = calibration_batches(job, source, scored, model)
            self._probes = method.calibrate(job, model, batches).calls[:_RANKING_CALLS]
        edit = model.quantization.edit
        self._all = list(edit["layers"])
        kept = {*edit["float"], *method.kept_float(self._all)}
        self._layers = [name for name in self._all if name not in kept]
        self._writer = Writer(edit, [point.range.tolist() for point in model.quantization.points])

    def _choose(self, score: Callable[[list[str]], Scores]) -> tuple[list[str], Scores]:
        """Find the most layers that meet the aim, or else the tolerance: at least half."""
        order, tried, count = self._layers, [], 0
        while True:
            layers = [name for name in self._layers if name in order[count:]]
            scores = score(layers)
            loss = self._loss(self.expected, scores)
            if loss <= self.AIM:
                return layers, scores
            tried.append((loss, layers, scores))
            log.info(
                "With %d of %s in int8, %s is %.4f against %.4f",
                *(len(layers), counted(len(self._all), "layer"), self.indicator),
                *(scores[self.indicator], self.expected[self.indicator]),
            )
            if count == len(order) // 2:
                break
            order = order if count else self._most_sensitive_first()
            count = min(max(1, 2 * count), len(order) // 2)
        for loss, layers, scores in tried:
            if loss <= self.TOLERANCE:
                return layers, scores
        best = min(tried, key=lambda attempt: attempt[0])[2][self.indicator]
        raise UserError(
            f"Int8 loses too much: {self.indicator} is at best {best:.4f} against "
            f"{self.expected[self.indicator]:.4f}, and the tolerance is {self.TOLERANCE}.\n"
            "Nothing was kept. Fine-tune with a Quantization section, or keep more in float "
            f"with -o Quantization.keep_float=[...]; the most sensitive are {listing(order, 4)}."
        )

    def _loss(self, before: Scores, after: Scores) -> float:
        """Measure the score that was lost: relative if it is above 1, and infinite if undefined."""
        ours, theirs = (float(s[self.indicator] or 0) for s in (before, after))
        loss = self._sign * (ours - theirs) / max(1, abs(ours))
        return math.inf if math.isnan(loss) else round(loss, 9)

    def _most_sensitive_first(self) -> list[str]:
        """Rank the layers by how far the outputs move when each alone is int8."""
        log.info("Ranking %s by sensitivity", counted(len(self._layers), "layer"))

        def outputs(layers: list[str]) -> list[np.ndarray]:
            self._network.model.quantization.use(layers)
            found = (self._network(call.batch).values() for call in self._probes)
            return [output.astype("float64") for values in found for output in values]

        exact = outputs([])

        def error(name: str) -> float:
            pairs = zip(exact, outputs([name]), strict=True)
            return sum(np.mean((a - b) ** 2) / (np.mean(a**2) or 1) for a, b in pairs)

        return sorted(self._layers, key=error, reverse=True)

    def report(self, made: Export) -> None:
        super().report(made)
        record, scores = made.int8 or {}, made.scores or {}
        name, sizes = self.indicator, [size / 1e6 for size in record["bytes"].values()]
        log.info("%d of %d layers are int8", len(record["layers"]), len(self._all))
        if record["float_layers"]:
            log.info("Left in float: %s", listing(record["float_layers"]))
        costs = {"size, MB": sizes, summary.LATENCY: list(record["milliseconds"].values())}
        score = name, self._float_scores[name], scores[name]
        summary.compare(("float", "int8"), costs, self.calls[0].batch, score, made.verified_on)
        if sizes[0] < summary.GAIN * sizes[1]:
            log.warning("Int8 gives no gain in size for this model")
        if self._loss(self.expected, scores) > self.AIM:
            log.warning("Int8 loses more than %s of %s", self.AIM, name)
        before = (self._tuned or {}).get("float_scores") or {}
        after = self.stored.card.progress.scores if isinstance(self.stored.card, RunCard) else {}
        if before.get(name) is not None and after.get(name) is not None:
            lost = self._loss(before, after) > self.AIM
            log.log(
                logging.WARNING if lost else logging.INFO,
                "In its run, %s was %.4f in float before tuning, and %.4f in int8 after%s",
                *(name, before[name], after[name]),
                ". Tune for longer, or at a lower learning rate" if lost else "",
            )
