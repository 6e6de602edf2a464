"""Distillation: train on what another model predicts, also for samples that have no label."""

import hashlib
import pickle
from collections import UserList
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from taskkit.components import Dataset, Method, Node, Prediction, Sample
from taskkit.config.job import Job
from taskkit.config.layers import section, without
from taskkit.data.pipeline import KEPT
from taskkit.data.samples import InUse
from taskkit.errors import BadSample, SkipSample, UserError, counted, listing
from taskkit.files import PathLike
from taskkit.inference.cache import Cached, cached_layers
from taskkit.inference.predictor import Predictor
from taskkit.inference.stored import open_stored
from taskkit.logs import log
from taskkit.problems import Problems
from taskkit.progress import reading
from taskkit.task import Task


class Distillation(Method):
    """Trains on the predictions of `teacher`, which is any model of the same task and classes.

    They are all of the target for the inputs in `unlabelled`, and `share` of it for the labelled
    samples where the task can mix the two. The teacher sees each once, through its own transforms.
    """

    def __init__(
        self,
        teacher: str,
        unlabelled: str | None = None,
        share: Annotated[float, Field(ge=0, lt=1)] = 0.5,
    ) -> None:
        self.teacher, self.unlabelled, self.share = teacher, unlabelled, share

    def edit_data(self, train: Dataset, job: Job) -> Dataset:
        teacher = self._open(job)
        extra = self._new_samples(job) if self.unlabelled else []
        taught = Taught(train, extra)
        for index in reading(range(len(taught)), "training", len(taught), "Labelling", "Labelled"):
            try:
                sample, share = taught.plain(index), self.share if index < len(train) else 1.0
                taught.changes[index] = job.task.relabel(
                    sample, partial(_predict, teacher, sample), job.derived, share
                )
            except SkipSample as error:  # training counts it
                taught.faults[index] = error.with_traceback(None)
        if not any(taught.changes.values()):
            raise UserError(
                "--teacher: here it would change no label. Add --unlabelled with a folder of more "
                "inputs."
            )
        log.info(
            "Distilling %s: %s, and %s",
            *(self.teacher, counted(len(train), "labelled sample")),
            counted(len(extra), "unlabelled one"),
        )
        return taught

    def _open(self, job: Job) -> Predictor:
        try:
            stored = open_stored(self.teacher, None, {"Global.device": job.settings.device}, False)
        except UserError as error:
            raise UserError(f"--teacher: {error}") from None
        if (task := stored.job.registry.name) != job.registry.name:
            raise UserError(
                f"--teacher: {self.teacher} is a model for {task}, and this config trains one for "
                f"{job.registry.name}. Name a model of that task."
            )
        try:
            job.task.require_teacher(stored.job.derived, job.derived)
        except UserError as error:
            raise UserError(f"--teacher: {self.teacher}: {error}") from None
        network, budget = stored.network(), job.settings.cache_disk_mb
        if stored.graph:
            return Predictor(
                stored, Cached(network, map(Path.read_bytes, stored.graph.paths), budget)
            )
        return Predictor(stored, cached_layers(network.model, budget))

    def _new_samples(self, job: Job) -> list[Sample]:
        """Read the unlabelled inputs. One that is also scored would flatter the student."""
        task, scaler = job.task, job.scaler or dict
        known = {key for split in _labelled(job) for key in _fingerprints(task, split)}
        new, repeated, faults = [], [], Problems()
        try:
            inputs = list(task.read_inputs(self.unlabelled))
        except UserError as error:
            raise UserError(f"--unlabelled: {error}") from None
        for sample in reading(map(scaler, inputs), "unlabelled", len(inputs)):
            try:
                key = task.fingerprint(sample)
            except SkipSample as error:
                faults.reject(error, sample["meta"]["source"])
                continue
            if key and key in known:
                repeated.append(sample["meta"]["source"])
            else:
                new.append(sample)
        for line in faults.lines():
            log.warning("In the unlabelled data: %s", line)
        if repeated:
            log.warning(
                "--unlabelled: left out, as the labelled data has them too: %s",
                listing(repeated, 3),
            )
        return new


class Taught:
    """The labelled samples and then the others, each with the fields that the teacher changed."""

    def __init__(self, labelled: Dataset, unlabelled: list[Sample]) -> None:
        self._labelled, self._unlabelled = labelled, unlabelled
        self.changes: dict[int, Sample] = {}
        self.faults: dict[int, SkipSample] = {}

    def __len__(self) -> int:
        return len(self._labelled) + len(self._unlabelled)

    def plain(self, index: int) -> Sample:
        after = index - len(self._labelled)
        return self._labelled[index] if after < 0 else self._unlabelled[after]

    def __getitem__(self, index: int) -> Sample:
        if fault := self.faults.get(index):
            raise copy(fault)
        sample, changes = self.plain(index), self.changes[index]
        return sample | changes | {"meta": sample["meta"] | {KEPT: list(changes)}}

    def digest(self) -> str:
        digest = hashlib.sha1()
        for changes in self.changes.values():
            digest.update(pickle.dumps(changes))
        return digest.hexdigest()


def with_teacher(config: Node, teacher: PathLike | None, unlabelled: PathLike | None) -> Node:
    """Put `--teacher` and `--unlabelled` into the config's `Methods`."""
    keys = {"teacher": teacher, "unlabelled": unlabelled}
    keys = {key: _absolute(name) for key, name in keys.items() if name is not None}
    if not keys:
        return config
    methods = config.get("Methods") or []
    methods = list(methods) if isinstance(methods, list) else [methods]
    name = Distillation.__name__
    for node in methods:
        if isinstance(node, dict) and (name in node or node.get("name") == name):
            methods.remove(node)
            keys = without(node.get(name) or node, ["name", name]) | keys
            break
    if "teacher" not in keys:
        raise UserError("--unlabelled needs a model that labels it. Add --teacher MODEL.")
    return config | {"Methods": [*methods, {name: keys}]}


def _absolute(name: PathLike) -> str:
    """A resume may start in another folder. A published name or an address stays as it is."""
    path = Path(name).expanduser()
    return str(path.resolve() if path.exists() else name)


def _predict(teacher: Predictor, sample: Sample) -> Prediction:
    [prediction] = teacher.predict([UserList([sample])])
    if "error" in prediction:
        raise BadSample(prediction["error"], sample["meta"]["source"])
    return prediction


def _labelled(job: Job) -> Iterator[Dataset]:
    test = section(job.config, "Test.dataset")
    tested = job.split("Test", {"dataset": test}) if test else None
    return (InUse(split.samples) for split in (job.train, job.eval, tested) if split)


def _fingerprints(task: Task, dataset: Any) -> Iterator[bytes | None]:
    for index in range(0 if dataset.generated else len(dataset)):
        with suppress(SkipSample):
            yield task.fingerprint(dataset[index])
