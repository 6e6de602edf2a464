"""Predict with a stored model."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from taskkit.components import Context, Node, Prediction, Sample, optional
from taskkit.config.job import FIXED, RANGE, Job, Split
from taskkit.config.layers import override, section, without
from taskkit.data.pipeline import by_shape
from taskkit.errors import SkipSample, UserError
from taskkit.inference.engines import Network, Unfit
from taskkit.inference.result import Origins, Result, place_of
from taskkit.inference.stored import Stored
from taskkit.inference.thresholds import thresholds_of
from taskkit.logs import log


class Predictor:
    """Predicts with a stored model, from any number of threads.

    `model` is its network, and `derived` holds its dictionary or class names.
    """

    def __init__(self, stored: Stored, network: Network | None = None) -> None:
        job = stored.job
        split = prediction_split(job)
        self._network = network or stored.network()
        self.task, self.model = job.task, self._network.model
        self.derived = without({**job.derived}, [FIXED])
        self.derived |= {RANGE: list(job.input_range)} if job.input_range else {}
        self._scaler = job.scaler or dict
        self._pipeline = split.pipeline("predict")
        self._job, self._postprocess = job, job.build("PostProcess")
        self._batch_size = split.loader.batch_size_per_card
        self._origins = Origins(job.task)

    @property
    def thresholds(self) -> dict[str, tuple[Any, float]]:
        """The annotation and value of each `PostProcess` key that is a float."""
        return thresholds_of(self._job.component("PostProcess"))

    def predict(self, inputs: Any, *, every: int = 1, **settings: Any) -> list[Result]:
        """A dict per input, in order: its name under `input`, and the prediction. It can `draw()`.

        Takes one input or a list; a folder stands for its files. An input that cannot be read
        gets `error` in place of a prediction, so that it does not lose the rest. `settings` are
        keys of `PostProcess`, such as thresholds, for this call alone.

        A video gives a dict for `every` Nth frame, which also has its `frame` and `time`.
        """
        return [result for _, result in self.stream(inputs, every=every, **settings)]

    def stream(
        self, inputs: Any, *, every: int = 1, **settings: Any
    ) -> Iterator[tuple[Sample, Result]]:
        """Like `predict`, one at a time, each result with its untransformed sample."""
        if every < 1:
            raise UserError(f"--every {every}: give 1 for all frames, 2 for half, and so on.")
        samples, postprocess = self._samples(_items(inputs)), self._postprocess_with(settings)
        samples = (sample for sample in samples if not place_of(sample).get("frame", 0) % every)
        told: set[Any] = set()
        while chunk := list(islice(samples, self._batch_size)):
            for sample, result in zip(chunk, self._predict(chunk, postprocess, told), strict=True):
                yield sample, Result(result, self._origins.of(sample))

    def _postprocess_with(self, settings: Node) -> Any:
        if not settings:
            return self._postprocess
        changes = {f"PostProcess.{key}": value for key, value in settings.items()}
        return replace(self._job, config=override(self._job.config, changes)).build("PostProcess")

    def _samples(self, items: Iterable[Any]) -> Iterator[Sample]:
        for number, item in enumerate(items):
            plain = str | bytes | bytearray | memoryview | dict | list | tuple | np.ndarray
            is_dataset = hasattr(item, "__getitem__") and not isinstance(item, plain)
            found = (item[i] for i in range(len(item))) if is_dataset else None
            for sample in found or self.task.read_inputs(item):
                meta = {"source": f"input {number}", **sample.get("meta", {})}
                yield self._scaler(sample | {"meta": meta})

    def _predict(self, chunk: list[Sample], postprocess: Any, told: set[Any]) -> list[Prediction]:
        results: list[Prediction] = list(map(place_of, chunk))
        ctx, ready = Context(np.random.default_rng(0), "predict"), []
        for slot, sample in enumerate(chunk):
            try:
                copy = sample | {"meta": sample["meta"] | {"slot": slot}}
                ready.append(self._pipeline.run(copy, ctx))
            except SkipSample as error:
                results[slot]["error"] = error.cause
                log.warning("%s: %s", ctx.source, error.cause)
        if ready:
            for batch in by_shape(self._pipeline.finish(ready, ctx), self._network.inputs):
                try:
                    outputs = optional(postprocess, "infer")(self._network, batch)
                except (Unfit, SkipSample) as error:
                    for meta in batch["meta"]:
                        results[meta["slot"]]["error"] = error.cause
                        log.warning("%s: %s", meta["source"], error.cause)
                    continue
                predictions = postprocess(outputs, batch)
                for meta, prediction in zip(batch["meta"], predictions, strict=True):
                    results[meta["slot"]].update(prediction)
        for cause in ctx.problems.causes:
            video = chunk[0]["meta"].get("video")
            if (video, cause) not in told:
                log.warning("%s", ctx.problems.line(cause))
            told.update([(video, cause)] * bool(video))  # what holds for a frame holds for all
        return results


def prediction_split(job: Job) -> Split:
    """Give the transforms and the loader that prediction uses."""
    name = "Eval" if section(job.config, "Eval") else "Train"
    node = section(job.config, name)
    if name == "Train":
        training = section(node, "dataset").get("transforms") or []
        node = node | {"dataset": {"transforms": job.task.prediction_transforms(training)}}
    split = job.split(name, node)
    job.schema.raise_errors()
    return split


def _items(inputs: Any) -> Iterator[Any]:
    """A binary file is one input. A text file stands for its lines."""
    if isinstance(inputs, io.TextIOBase):
        try:
            yield from iter(inputs.readline, "")
        except UnicodeDecodeError:
            raise UserError(
                f"{getattr(inputs, 'name', 'A file')}: this file is open in text mode, and holds "
                f'no {inputs.encoding} text; open it with mode "rb".'
            ) from None
    elif isinstance(inputs, list | tuple | Iterator) and not hasattr(inputs, "read"):
        yield from (item for item in inputs)  # bare, it would close the caller's generator
    else:
        yield inputs
