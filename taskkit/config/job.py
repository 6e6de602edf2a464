"""A resolved config turned into validated components."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

from taskkit.components import Dataset, Mode, Node, optional
from taskkit.config.registry import Registry, installed
from taskkit.config.schema import Component, Schema, parameters
from taskkit.config.sections import (
    INERT,
    SECTIONS,
    DatasetSection,
    LoaderSection,
    QuantizationSection,
    Settings,
)
from taskkit.data.pipeline import KeepKeys, Pipeline
from taskkit.data.samples import Samples, from_python
from taskkit.errors import UserError
from taskkit.task import Task

log = logging.getLogger("taskkit")

DATASET_KEYS = [field.name for field in fields(DatasetSection)]
_KINDS = {
    "Architecture": "architecture",
    "Loss": "loss",
    "Optimizer": "optimizer",
    "PostProcess": "postprocess",
    "Metric": "metric",
    "Averaging": "averaging",
}


@dataclass
class Split:
    """`Train` or `Eval`: where samples come from, and how they become batches."""

    name: str
    source: Callable[[], Callable[[], Dataset]]
    """Validates the dataset's node when called, since prediction has no need of it."""
    dataset: DatasetSection
    loader: LoaderSection
    sampler: Component | None = None

    @cached_property
    def samples(self) -> Samples:
        section = self.dataset
        datasets = [self.source()(), *(build() for build in section.mix)]
        return Samples(self.name, datasets, section.ratio_list, section.holdout, section.limit)

    def pipeline(self, mode: Mode) -> Pipeline:
        def built(builders: list[Any]) -> list[Any]:
            return [
                build()
                for build in builders
                if mode != "predict" or not optional(build.factory, "skip_in_prediction")
            ]

        transforms = built(self.dataset.transforms)
        if self.sampler:
            selects = bool(transforms) and isinstance(transforms[-1], KeepKeys)
            transforms.insert(len(transforms) - selects, self.sampler())
        return Pipeline(mode, transforms, built(self.loader.batch_transforms))

    def batch_sizes(self) -> list[int]:
        size = self.loader.batch_size_per_card
        return list(self.sampler().batch_sizes(size)) if self.sampler else [size]


class Job:
    """The task, settings and components that a config names."""

    def __init__(self, config: Node, objects: Mapping[str, Dataset] | None = None) -> None:
        self.config = config
        self.objects = objects or {}
        name = section(config, "Architecture").get("model_type")
        if not name:
            tasks = ", ".join(installed("tasks"))
            raise UserError(f"Architecture.model_type: missing; set it to one of {tasks}.")
        self.registry = Registry(str(name))
        self.schema = Schema(self.registry, section(config, "Global"))
        self.derived = self.schema.derived
        self.edits: list[Node] = []
        """What was done to the network's structure; see `engine.edits`."""
        self._settings = self._from_global(Settings)
        self._task = self._from_global(self.registry.task)
        self._components: dict[str, Component] = {}
        self._divided: dict[str, Dataset] = {}

    def _from_global(self, factory: Any) -> Component:
        keys = self.schema.global_keys
        return self.schema.bind(factory, dict(keys), "Global", also=keys)

    @cached_property
    def settings(self) -> Settings:
        self.schema.raise_errors()
        return self._settings()

    @cached_property
    def task(self) -> Task:
        self.schema.raise_errors()
        return self._task()

    @property
    def shared(self) -> dict[str, Any]:
        return {**self.schema.global_keys, **self.derived}

    def component(self, name: str) -> Component:
        """The component that a top-level section names."""
        if name not in self._components:
            node = self.config.get(name)
            if name == "Architecture":
                node = _without(self.config[name], ["model_type", "algorithm"])
            self._components[name] = self.schema.component(_KINDS[name], node, name)
        return self._components[name]

    def build(self, name: str, *wired: Any) -> Any:
        component = self.component(name)
        self.schema.raise_errors()
        return component(*wired)

    @cached_property
    def callbacks(self) -> list[Component]:
        nodes = self.config.get("Callbacks") or []
        return [
            self.schema.component("callback", node, f"Callbacks.{index}")
            for index, node in enumerate(nodes if isinstance(nodes, list) else [nodes])
        ]

    @cached_property
    def _quantization(self) -> Component:
        return self.schema.bind(
            QuantizationSection, section(self.config, "Quantization"), "Quantization"
        )

    @property
    def quantization(self) -> QuantizationSection | None:
        return None if self.config.get("Quantization") in (None, False) else self._quantization()

    @cached_property
    def train(self) -> Split:
        return self.split("Train", section(self.config, "Train"))

    @cached_property
    def eval(self) -> Split | None:
        node = section(self.config, "Eval")
        return self.split("Eval", node) if node else None

    def split(self, name: str, node: Node) -> Split:
        self.schema.unknown(
            node, ["dataset", "loader"] + ["sampler"] * (name == "Train"), f"{name}."
        )
        sampler = node.get("sampler")
        dataset = section(node, "dataset", f"{name}.")
        common = {key: dataset[key] for key in DATASET_KEYS if key in dataset}
        loader = section(node, "loader", f"{name}.")
        return Split(
            name,
            partial(self._source, dataset, f"{name}.dataset"),
            self.schema.bind(DatasetSection, common, f"{name}.dataset")(),
            self.schema.bind(LoaderSection, loader, f"{name}.loader", INERT["Train.loader"])(),
            self.schema.component("sampler", sampler, f"{name}.sampler") if sampler else None,
        )

    def _source(self, dataset: Node, path: str) -> Callable[[], Dataset]:
        node = _without(dataset, DATASET_KEYS) or None
        component = self.schema.component("dataset", node, path, also=DATASET_KEYS)

        def open_dataset() -> Dataset:
            self.schema.raise_errors()
            if component.factory is from_python and component.arguments["split"] in self.objects:
                return self.objects[component.arguments["split"]]
            if not dataset.get("holdout"):
                return component()
            if repr(node) not in self._divided:  # both sides of a held-out split read one copy
                self._divided[repr(node)] = component()
            return self._divided[repr(node)]

        return open_dataset

    def validate(self, names: Collection[str] = SECTIONS) -> None:
        """Check every key of these top-level sections, and report all problems at once."""
        self.schema.unknown(self.config, SECTIONS + INERT[""], "")
        for name in _KINDS:
            if name in names and (self.config.get(name) or self._needs(name)):
                self.component(name)
        if "Callbacks" in names:
            _ = self.callbacks
        if "Quantization" in names:
            _ = self._quantization
        if "Train" in names:
            self.train.source()
        if "Eval" in names and self.eval:
            self.eval.source()
        if "Test" in names and (test := section(self.config, "Test")):
            self.split("Test", test).source()
        self.validate_global(self.schema.global_keys if "Global" in names else ())

    def validate_global(self, keys: Iterable[str]) -> None:
        known = [*parameters(Settings), *parameters(self._task.factory), *INERT["Global"]]
        self.schema.unknown(keys, known + sorted(self.schema.shared_names), "Global.")
        self.schema.raise_errors()

    def _needs(self, name: str) -> bool:
        if name in ("PostProcess", "Metric"):
            return bool(self.config.get("Eval"))
        return name != "Averaging"

    def derive(self) -> None:
        """Work out what follows from the data, such as class names."""

        def training_data() -> Dataset:
            if not len(self.train.samples):
                raise UserError("Train.dataset has no samples. Check its label files.")
            return self.train.samples.whole

        values = self.task.derive(training_data)
        own = parameters(self._task.factory)
        for key in values.keys() - own.keys():
            if self.schema.global_keys.get(key) is not None:
                raise UserError(
                    f"Global.{key}: the {self.registry.name} task derives this, so setting it "
                    f"would do nothing. Remove it. The task's own keys: {', '.join(own) or 'none'}."
                )
        self.derived.update(json.loads(json.dumps(values)))

    def log_inert_keys(self) -> None:
        found = []
        for path, keys in INERT.items():
            node = self.config
            for part in filter(None, path.split(".")):
                node = node.get(part) or {}
            found += [f"{path}.{key}".lstrip(".") for key in keys if key in node]
        if found:
            log.info("These keys have no effect in taskkit: %s", ", ".join(found))


def section(node: Node, key: str, prefix: str = "") -> Node:
    """A mapping of the config, empty where absent."""
    value = node.get(key) or {}
    if not isinstance(value, dict):
        raise UserError(f"{prefix}{key}: expected indented `key: value` lines, got {value!r:.60}.")
    return value


def _without(node: Node, keys: Collection[str]) -> Node:
    return {key: value for key, value in node.items() if key not in keys}
