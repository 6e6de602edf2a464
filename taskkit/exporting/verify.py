"""Verify an export: choose inputs, watch what the network is given, and compare the results."""

import math
import os
from collections import UserList
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from taskkit.components import Arrays, Batch, Sample
from taskkit.config.job import Job, Split
from taskkit.config.layers import Changes, configs_of, read_config
from taskkit.config.resolve import Data, find_layout, resolve
from taskkit.data.samples import Samples
from taskkit.errors import SkipSample, UserError
from taskkit.inference.engines import Network
from taskkit.inference.predictor import Predictor
from taskkit.inference.scoring import Scores, scores_of
from taskkit.inference.splits import choose_split
from taskkit.inference.stored import Stored
from taskkit.logs import log
from taskkit.model.manifest import Input
from taskkit.signals import interruptible

OUTPUT_TOLERANCE = 1e-3
SCORE_TOLERANCE = 2e-3
_FIRST_CALLS, _MOST_CALLS = 3, 8

Axis = tuple[str, int]
_UNSCORED = 16


class Differs(UserError):
    """The export does not give its checkpoint's results."""


@dataclass
class Call:
    batch: Batch
    """The network's inputs, and `meta`."""
    outputs: dict[str, Any]

    def shapes(self) -> dict[str, list[int]]:
        return {key: list(value.shape) for key, value in self.batch.items() if key != "meta"}

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {shape}" for name, shape in self.shapes().items())
        return f"{self.batch['meta'][0]['source']} ({shapes})"


class Watched:
    """A network that keeps its first calls, and the first with each further size of input."""

    def __init__(self, network: Network) -> None:
        self.network, self.model = network, network.model
        self.inputs, self.on_cpu = network.inputs, network.on_cpu
        self.calls: list[Call] = []
        self.sizes: set[tuple[tuple[int, ...], ...]] = set()
        """Of each input, without the batch axis."""

    def __call__(self, batch: Batch) -> dict[str, Any]:
        outputs = self.network(batch)
        size = tuple(batch[name].shape[1:] for name in self.inputs)
        if len(self.calls) < (_FIRST_CALLS if size in self.sizes else _MOST_CALLS):
            inputs = {name: batch[name].copy() for name in self.inputs}
            copies = {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in outputs.items()}
            self.calls.append(Call(inputs | {"meta": batch["meta"]}, copies))
        self.sizes.add(size)
        return outputs

    def one_sample(self) -> Batch:
        """The smallest that was kept, as a batch."""
        firsts = ({key: value[:1] for key, value in call.batch.items()} for call in self.calls)
        return min(firsts, key=lambda batch: sum(batch[name].size for name in self.inputs))

    def varying(self) -> set[Axis]:
        """The batch axes, and those whose length changed from call to call."""
        axes = {(name, 0) for name in self.inputs}
        for name, shapes in zip(self.inputs, zip(*self.sizes, strict=True), strict=True):
            lengths = enumerate(zip(*shapes, strict=False), 1)
            axes |= {(name, axis) for axis, seen in lengths if len(set(seen)) > 1}
        return axes

    def specs(self, free: set[Axis]) -> list[Input]:
        batch, specs = self.one_sample(), []
        for name in self.inputs:
            shape = [None if (name, at) in free else n for at, n in enumerate(batch[name].shape)]
            specs.append(Input(name, str(batch[name].dtype), shape))
        return specs


def resized(network: Network, sample: Batch) -> Iterator[tuple[set[Axis], Call]]:
    """Run a real sample at other sizes: repeated or else halved, along each axis where the network
    allows it. Data of one size could not show that a graph has that size built in."""
    names = list(network.inputs)
    for axis in range(max(sample[name].ndim for name in names)):
        having = [name for name in names if sample[name].ndim > axis]
        groups = [having, *([name] for name in having if axis and len(having) > 1)]
        for group in groups:
            if call := _at_other_length(network, sample, group, axis):
                yield {(name, axis) for name in group}, call
                break


def _at_other_length(network: Network, sample: Batch, names: list[str], axis: int) -> Call | None:
    twice = {name: np.concatenate([sample[name]] * 2, axis) for name in names}
    half = {name: np.array_split(sample[name], 2, axis)[0].copy() for name in names}
    for changed in (twice, half):
        if all(changed[name].shape != sample[name].shape for name in names):
            with interruptible(), suppress(Exception):  # any error is a refusal of this size
                return Call(sample | changed, network(sample | changed))
    return None


def largest_difference(
    expected: Sequence[Call], found: Sequence[Arrays], tolerance: float = OUTPUT_TOLERANCE
) -> float:
    """Compare outputs, relative to each one's largest value or to 1. Raise beyond tolerance."""
    largest = 0.0
    for call, outputs in zip(expected, found, strict=True):
        for name, ours in call.outputs.items():
            theirs = outputs[name]
            if ours.shape != theirs.shape:
                raise Differs(
                    f"For {call}, the export's '{name}' has shape {list(theirs.shape)}, and the "
                    f"checkpoint's {list(ours.shape)}"
                )
            gap = _gap(ours.astype("float64"), theirs.astype("float64"))
            if gap > tolerance:
                raise Differs(
                    f"For {call}, the export's '{name}' differs from the checkpoint's by "
                    f"{gap:.2g}, and the tolerance is {tolerance}"
                )
            largest = max(largest, gap)
    return largest


def _gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    finite = np.isfinite(ours) & np.isfinite(theirs)
    if not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return math.inf
    ours, theirs = ours[finite], theirs[finite]
    return float(np.abs(ours - theirs).max(initial=0) / np.abs(ours).max(initial=1))


def require_same_score(indicator: str, ours: float, theirs: float) -> None:
    close = math.isclose(ours, theirs, rel_tol=SCORE_TOLERANCE, abs_tol=SCORE_TOLERANCE)
    if not close and not (math.isnan(ours) and math.isnan(theirs)):
        raise Differs(
            f"The export's {indicator} is {theirs:.4f} and the checkpoint's {ours:.4f}, and the "
            f"tolerance is {SCORE_TOLERANCE}"
        )


@dataclass
class VerifyData:
    """Labelled data to score, or else `inputs` to predict from."""

    data: Data | None
    overrides: Changes
    name: str = ""
    inputs: list[Sample] | None = None
    split: Split | None = None
    """What was scored."""

    def run(self, stored: Stored, network: Network) -> tuple[Watched, Scores | None]:
        watched = Watched(network)
        if self.inputs is None:
            self.split, self.name = choose_split(stored, self.data, None, self.overrides)
            return watched, scores_of(watched, self.split, stored.job)
        results = Predictor(stored, watched).predict(UserList(self.inputs))
        if all("error" in result for result in results):
            raise UserError(f"None of {self.name} is usable. Name other inputs with --data.")
        return watched, None


def first_run(
    stored: Stored, data: Data | None, overrides: Changes
) -> tuple[VerifyData, Watched, Scores | None]:
    """Run the checkpoint on the best data that there is for it."""
    job, network, used = stored.job, stored.network(), VerifyData(data, overrides)
    try:
        if job.config.get("Eval"):
            return used, *used.run(stored, network)
        log.warning("The config has no Eval section, so the export is checked but not scored")
        used = _unscored(_first(_training_samples(job, data)), "of the training data")
    except (UserError, SkipSample) as error:
        if data is None:
            log.warning("The model's own data cannot be used: %s", error)
            used = _generated(job)
        elif isinstance(data, str | os.PathLike) and not used.name:
            used = _files(job, data, error)
        else:
            raise UserError(str(error)) from None
        log.warning(
            f"Checking the export on {used.name} instead, without a score. For one, name labelled "
            "data with --data"
        )
    return used, *used.run(stored, network)


def _unscored(inputs: list[Sample], origin: str) -> VerifyData:
    return VerifyData(None, {}, f"{len(inputs)} inputs {origin}", inputs)


def _first(samples: Samples) -> list[Sample]:
    return [samples.get(index) for index in samples.indices()[:_UNSCORED]]


def _training_samples(job: Job, data: Data | None) -> Samples:
    if data is None:
        return job.train.samples
    layout, objects = find_layout(job.config, data, {})
    return job.split("Train", {"dataset": next(iter(layout.splits.values()))}, objects).samples


def _files(job: Job, folder: str | os.PathLike[str], why: Exception) -> VerifyData:
    try:
        inputs = list(islice(job.task.read_inputs(os.fspath(folder)), _UNSCORED))
    except UserError:
        inputs = []
    if not inputs or not Path(folder).expanduser().is_dir():
        raise UserError(str(why))
    log.warning("--data holds no labelled set: %s", why)
    return _unscored(inputs, f"from {folder}")


def _generated(job: Job) -> VerifyData:
    """Take what one of the task's bundled configs trains on without `--data`."""
    for path in configs_of(job.registry, lenient=True):
        with suppress(UserError, SkipSample):
            demo = resolve(read_config(path)[0], None, {}).with_derived()
            return _unscored(_first((demo.eval or demo.train).samples), f"of {path.name}'s data")
    raise UserError("There is nothing to verify the export on. Name some inputs with --data.")
