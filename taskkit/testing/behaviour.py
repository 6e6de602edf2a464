"""The properties that show only when a config runs."""

import os
import pickle
from collections import UserList
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from taskkit import api
from taskkit.components import Arrays, Batch, Context, Sample, optional
from taskkit.config.layers import without
from taskkit.data.pipeline import collate, rows_of
from taskkit.errors import SkipSample
from taskkit.inference import device
from taskkit.inference.engines import Layers
from taskkit.inference.scoring import Scorer, add
from taskkit.model import checkpoint as checkpoints
from taskkit.model import runs, weights
from taskkit.testing.compare import Violation, difference
from taskkit.testing.short_run import OVERFIT_SHARE, ShortRun

Shard = tuple[list[Any], Batch]
"""Predictions, and the batch that they are for."""


def overfit(run: ShortRun) -> None:
    if not run.fit.reached:
        losses = run.fit.losses
        raise Violation(
            f"In {len(losses)} steps on one batch the loss went from {losses[0]:.4g} to "
            f"{losses[-1]:.4g}, not to {OVERFIT_SHARE:.0%} of its start. Check that gradients "
            "reach the weights, that the network sees its input, and the learning rate."
        )


def sharding(run: ShortRun) -> None:
    whole, alone = _predicted(run, len(run.eval.samples)), _predicted(run, 1)
    if all(len(predictions) == 1 for predictions, _ in whole):  # no two samples share a shape
        whole, alone = [_rows(shard, [0, 0]) for shard in whole], alone * 2
    singles = [_rows(shard, [row]) for shard in whole for row in range(len(shard[0]))]
    expected = _measured(run, whole)
    for shards, how in ((singles, "one by one"), (singles[::-1], "in reverse order")):
        if found := difference(expected, _measured(run, shards), 1e-5):
            raise Violation(
                f"The same predictions measure differently together and {how}: {found}. "
                "Return counts and totals from `measure`, and divide only in `summarize`."
            )
    # Looser, since a network's rounding depends on the batch size.
    found = difference(expected["scores"], _measured(run, alone)["scores"], 1e-3)
    ours, theirs = _outputs(run, whole), _outputs(run, alone)
    for key in ours:  # a few samples' scores are too coarse to show a small effect
        if key in theirs and ours[key].shape == theirs[key].shape:
            found = found or difference(ours[key], theirs[key], 1e-3, key)
    if found:
        raise Violation(
            f"Results depend on the batch size: {found}. Check that padding is masked, and "
            "that nothing is random or shared between samples in evaluation."
        )


def _outputs(run: ShortRun, shards: list[Shard]) -> Arrays:
    """Each sample's row of each output, unless another sample has the same source."""
    rows: dict[str, list[np.ndarray]] = {}
    for _, batch in shards:
        for name, output in device.infer(run.fit.model, batch).items():
            if isinstance(output, np.ndarray) and output.shape[:1] == (len(batch["meta"]),):
                for meta, row in zip(batch["meta"], output, strict=True):
                    rows.setdefault(f"{name} of {meta['source']}", []).append(row)
    return {key: found[0] for key, found in rows.items() if len(found) == 1}


def _predicted(run: ShortRun, batch_size: int) -> list[Shard]:
    load = run.eval.eval_batches(run.fit.model.inputs, batch_size)
    batches = [batch for number in range(len(load)) for batch in load(number)[0]]
    if not batches:
        raise Violation("None of the evaluation samples that were tried is usable.")
    return [(_predictions(run, batch), batch) for batch in batches]


def _predictions(run: ShortRun, batch: Batch) -> list[Any]:
    postprocess, network = run.job.build("PostProcess"), Layers(run.fit.model)
    return postprocess(optional(postprocess, "infer")(network, batch), batch)


def _rows(shard: Shard, rows: list[int]) -> Shard:
    predictions, batch = shard
    return [predictions[row] for row in rows], rows_of(batch, rows, len(predictions))


def _measured(run: ShortRun, shards: Iterable[Shard]) -> dict[str, Any]:
    """As if each shard were measured in a process of its own, and summarised in yet another."""
    sums: dict[str, Any] = {}
    for shard in shards:
        measured = run.job.build("Metric").measure(*deepcopy(shard))
        add(sums, pickle.loads(pickle.dumps(measured)))
    # The order of a list is free; what it holds shows in the scores.
    numbers = {key: value for key, value in sums.items() if not isinstance(value, list)}
    return {"sums": deepcopy(numbers), "scores": Scorer(run.job).summarize(sums)}


def resume(run: ShortRun) -> None:
    if found := difference(load_file(run.unbroken), load_file(run.resumed)):
        raise Violation(
            f"A run that was resumed, with a data worker, ends unlike an unbroken one: {found}. "
            "Take randomness from ctx.rng or Paddle, and keep state only in the network's "
            "parameters and buffers."
        )


def checkpoint(run: ShortRun) -> None:
    model = run.fit.model
    card = checkpoints.Checkpoint(run.unbroken).card
    elsewhere = run.folder / "elsewhere"
    elsewhere.mkdir()
    path = elsewhere / runs.BEST
    changes = {"config": _moved(card.config, elsewhere), "resumable": False, "edits": []}
    checkpoints.save(path, card.model_copy(update=changes), {"model": weights.read(model)})

    batches, samples = [], []
    for index in run.eval.samples.indices():
        with suppress(SkipSample):
            sample = run.eval.samples.get(index)
            batches.append(_batch_of(run, sample))
            samples.append(sample)
    if not samples:
        raise Violation("None of the evaluation samples that were tried is usable.")
    labels = _labels(run, samples)
    with _working_in(elsewhere):
        predictor = api.load(path, allow_imports=True)
        for sample, batch in zip(samples, batches, strict=True):
            (expected,) = _predictions(run, batch)
            try:
                # In a dataset, samples do not pass through `read_inputs`.
                (given,) = predictor.predict(UserList([without(sample, labels)]))
            except Exception as error:
                raise Violation(
                    f"predict fails on a sample without its labels ({', '.join(labels)}): "
                    f"{error.__cause__ or error!r}. Set skip_in_prediction on the transforms that "
                    "read them, and keep what else the post-processor needs in `meta`."
                ) from error
            result = without(given, ["input"])
            live, loaded = (device.infer(each, batch) for each in (model, predictor.model))
            found = difference(expected, result, 1e-5) or difference(live, loaded, 1e-5)
            if found:
                raise Violation(
                    f"The loaded model predicts unlike the one that was saved: {found}. Keep the "
                    "network's state in parameters and buffers, and the rest in `Task.derive`."
                )
            predictor.task.describe(result)
            predictor.task.to_json(result)


def _batch_of(run: ShortRun, sample: Sample) -> Batch:
    pipeline, ctx = run.eval.pipeline("predict"), Context(np.random.default_rng(0), "predict")
    copy = sample | {"meta": dict(sample["meta"])}
    return collate(pipeline.finish([pipeline.run(copy, ctx)], ctx))


def _labels(run: ShortRun, samples: list[Sample]) -> list[str]:
    """The fields that differ between samples, and yet leave the network's inputs as they are."""

    def inputs(sample: Sample) -> list[Any]:
        batch = _batch_of(run, sample)
        return [batch.get(name) for name in run.fit.model.inputs]

    first, labels = samples[0], []
    for key in sorted(first.keys() - {"meta"}):
        others = [s[key] for s in samples if key in s and difference(s[key], first[key])]
        with suppress(Exception):  # a field that must match another one is no mere label
            swapped = (inputs(first | {key: value}) for value in others)
            if others and not any(difference(inputs(first), found) for found in swapped):
                labels.append(key)
    return labels


def _moved(node: Any, folder: Path) -> Any:
    """The config as on another machine, where its absolute paths lead nowhere."""
    if isinstance(node, dict):
        return {key: _moved(value, folder) for key, value in node.items()}
    if isinstance(node, list):
        return [_moved(value, folder) for value in node]
    if isinstance(node, str) and (path := Path(node)).is_absolute() and path.name:
        return str(folder / "missing" / path.name) if os.access(path, os.F_OK) else node
    return node


@contextmanager
def _working_in(folder: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


CHECKS = (overfit, sharding, resume, checkpoint)
