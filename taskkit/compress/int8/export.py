"""Turn a verified float export into int8, judge it by the metric, and say what it gained."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import runtime
from taskkit.components import Batch
from taskkit.compress import summary
from taskkit.compress.int8.calibrate import calibrate, calibration_batches, kept_float
from taskkit.compress.int8.qdq import Writer
from taskkit.compress.int8.simulate import edit_in
from taskkit.config.sections import QuantizationSection
from taskkit.errors import UserError, listing
from taskkit.exporting.reference import Trial
from taskkit.exporting.verify import Watched
from taskkit.inference.engines import Network, OnnxGraph, latencies
from taskkit.inference.evaluation import scores_of
from taskkit.inference.scoring import Scorer, Scores
from taskkit.inference.stored import Stored
from taskkit.logs import json_ready

log = logging.getLogger("taskkit")

_RANKING_CALLS = 2


class Quantizer:
    """Leaves `stored` a float model, so that its export can be verified as any other."""

    AIM, TOLERANCE = 0.01, 0.02

    def __init__(self, stored: Stored) -> None:
        self._stored, self._network = stored, stored.network()
        self._section = stored.job.quantization or QuantizationSection()
        self._tuned = edit_in(stored.job.edits)
        if self._tuned:
            edits = stored.job.edits
            edits[edits.index(self._tuned)] = self._tuned | {"points": [], "layers": {}}

    def prepare(self, trial: Trial, reference: Watched, scores: Scores | None) -> None:
        """Find the ranges. `scores` are the float model's in this trial."""
        if not scores or not trial.split:
            raise UserError(
                "An int8 export is judged by the metric, so it needs an Eval section and labelled "
                "data. Name a folder that has it with --data."
            )
        job, model = self._stored.job, self._network.model
        scorer = Scorer(job)
        self._indicator, self._sign = scorer.indicator, scorer.sign
        self._score = partial(scores_of, split=trial.split, job=job)
        self._float_scores = self.expected = scores
        if self._tuned:
            log.info("The checkpoint is quantisation-aware: exporting int8 with its own ranges")
            self.expected = self._score(self._network)
            self._probes = reference.calls[:_RANKING_CALLS]
        else:
            batches = calibration_batches(job, trial.training(self._stored), trial.split, model)
            self._probes = calibrate(job, model, batches, self._section).calls[:_RANKING_CALLS]
        edit = model.quantization.edit
        self._all = list(edit["layers"])
        kept = {*edit["float"], *kept_float(self._all, self._section)}
        self._layers = [name for name in self._all if name not in kept]
        self.writer = Writer(edit, [point.range.tolist() for point in model.quantization.points])

    def apply(
        self, folder: Path, reopen: Callable[[], tuple[Stored, Network]], batch: Batch
    ) -> tuple[Scores, dict[str, Any]]:
        """Replace the marked graph in `folder`. Gives the scores, and the manifest's record."""
        path = folder / OnnxGraph.files[0]
        marked = path.read_bytes()

        def written(layers: Sequence[str]) -> Network:
            self.writer.write(marked, layers, path)
            return reopen()[1]

        before, size = written([]), path.stat().st_size
        layers, scores = self._choose(lambda layers: self._score(written(layers)))
        times = latencies([before, written(layers)], batch)
        return scores, {
            "ranges": self._tuned["ranges"] if self._tuned else "calibration",
            "layers": layers,
            "float_layers": [name for name in self._all if name not in layers],
            "bytes": {"float": size, "int8": path.stat().st_size},
            "milliseconds": {"float": round(times[0], 3), "int8": round(times[1], 3)},
            "threads": runtime.threads(),
            "float_scores": json_ready(self._float_scores),
        }

    def _choose(self, score: Callable[[list[str]], Scores]) -> tuple[list[str], Scores]:
        """The most layers that meet the aim, or else the tolerance. At least half stay int8."""
        order, tried, count = self._layers, [], 0
        while True:
            layers = [name for name in self._layers if name in order[count:]]
            scores = score(layers)
            loss = self._loss(self.expected, scores)
            if loss <= self.AIM:
                return layers, scores
            tried.append((loss, layers, scores))
            log.info(
                "With %d of %d layers in int8, %s is %.4f against %.4f",
                *(len(layers), len(self._all), self._indicator),
                *(scores[self._indicator], self.expected[self._indicator]),
            )
            if count == len(order) // 2:
                break
            order = order if count else self._most_sensitive_first()
            count = min(max(1, 2 * count), len(order) // 2)
        for loss, layers, scores in tried:
            if loss <= self.TOLERANCE:
                return layers, scores
        best = min(tried, key=lambda attempt: attempt[0])[2][self._indicator]
        raise UserError(
            f"Int8 loses too much: {self._indicator} is at best {best:.4f} against "
            f"{self.expected[self._indicator]:.4f}, and the tolerance is {self.TOLERANCE}.\n"
            "Nothing was kept. Fine-tune with a Quantization section, or keep more in float "
            f"with -o Quantization.keep_float=[...]; the most sensitive are {listing(order, 4)}."
        )

    def _loss(self, before: Scores, after: Scores) -> float:
        """Relative, for a score above 1. Infinite if either is undefined."""
        ours, theirs = (float(s[self._indicator] or 0) for s in (before, after))
        loss = self._sign * (ours - theirs) / max(1, abs(ours))
        return math.inf if math.isnan(loss) else round(loss, 9)

    def _most_sensitive_first(self) -> list[str]:
        """By how far the outputs move when that layer alone is int8."""
        log.info("Ranking %d layers by their sensitivity", len(self._layers))

        def outputs(layers: list[str]) -> list[np.ndarray]:
            self._network.model.quantization.use(layers)
            found = (self._network(call.batch).values() for call in self._probes)
            return [output.astype("float64") for values in found for output in values]

        exact = outputs([])

        def error(name: str) -> float:
            pairs = zip(exact, outputs([name]), strict=True)
            return sum(np.mean((a - b) ** 2) / (np.mean(a**2) or 1) for a, b in pairs)

        return sorted(self._layers, key=error, reverse=True)

    def report(self, record: dict[str, Any], scores: Scores, timed: Batch, data: str) -> None:
        name, sizes = self._indicator, [size / 1e6 for size in record["bytes"].values()]
        log.info("%d of %d layers are int8", len(record["layers"]), len(self._all))
        if record["float_layers"]:
            log.info("Left in float: %s", listing(record["float_layers"]))
        costs = {"size, MB": sizes, summary.LATENCY: list(record["milliseconds"].values())}
        score = name, self._float_scores[name], scores[name]
        summary.compare(("float", "int8"), costs, timed, score, data)
        if sizes[0] < summary.GAIN * sizes[1]:
            log.warning("Int8 gives no gain in size for this model")
        if self._loss(self.expected, scores) > self.AIM:
            log.warning("Int8 loses more than %s of %s", self.AIM, name)
        before = (self._tuned or {}).get("float_scores") or {}
        after = (self._stored.header or {}).get("progress", {}).get("scores") or {}
        if before.get(name) is not None and after.get(name) is not None:
            lost = self._loss(before, after) > self.AIM
            log.log(
                logging.WARNING if lost else logging.INFO,
                "In its run, %s was %.4f in float before tuning, and %.4f in int8 after%s",
                *(name, before[name], after[name]),
                ". Tune for longer, or at a lower learning rate" if lost else "",
            )
