"""A resolved config turned into validated components."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from taskkit.components import Dataset, Derived, Mode, Node, Sample, optional
from taskkit.config.layers import section, without
from taskkit.config.registry import Registry, installed
from taskkit.config.schema import Component, Schema, parameters
from taskkit.config.sections import INERT, SECTIONS, DatasetSection, LoaderSection, Settings
from taskkit.data.batches import EvalBatches
from taskkit.data.pipeline import KeepKeys, Pipeline
from taskkit.data.samples import BY_CLASS, InUse, Samples, from_python
from taskkit.errors import UserError, counted
from taskkit.logs import log
from taskkit.task import Task

DATASET_KEYS = [key.name for key in fields(DatasetSection)]
RANGE, HELD_OUT = "input_range", "held_out"
"""The derived values that the core adds: see `Job.with_data_rules`."""
FIXED = "fixed_shape"
"""A derived value that is true for a graph whose input has one width."""
_FOR_TRAINING, _FOR_SCORING = ("Architecture", "Loss", "Optimizer"), ("PostProcess", "Metric")
_SINGLE = (*_FOR_TRAINING, *_FOR_SCORING, "Averaging")
"""The sections that name one component."""


class _Global(NamedTuple):
    """The two components that divide the keys of `Global` between them."""

    settings: Component
    task: Component


@dataclass
class Split:
    """`Train` or `Eval`: where samples come from, and how they become batches."""

    source: Callable[[], Callable[[], Samples]]
    """Validates the dataset's node when called, since prediction has no need of it."""
    dataset: DatasetSection
    loader: LoaderSection
    sampler: Component | None = None

    @cached_property
    def samples(self) -> Samples:
        return self.source()()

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

    def eval_batches(self, inputs: Sequence[str], size: int | None = None) -> EvalBatches:
        size = size or self.loader.batch_size_per_card
        return EvalBatches(self.samples, self.pipeline("eval"), size, inputs)


@dataclass(frozen=True, eq=False)
class Job:
    """The task, settings and components that a config names. To change one, make another."""

    config: Node
    objects: Mapping[str, Dataset] = field(default_factory=dict)
    """The datasets that were given in Python."""
    derived: Derived = field(default_factory=dict)
    importable: Collection[str] | None = None
    borrowed: Mapping[str, str] = field(default_factory=dict)
    """These two are as in `Registry`."""
    _opened: dict[Any, Any] = field(default_factory=dict)
    """Shared with the jobs made from this one, so that no task or dataset is opened twice."""

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._opened:
            self._opened[key] = make()
        return self._opened[key]

    @property
    def registry(self) -> Registry:
        if not (name := section(self.config, "Architecture").get("model_type")):
            tasks = ", ".join(installed("tasks"))
            raise UserError(f"Architecture.model_type: missing; set it to one of {tasks}.")
        return self._once("registry", partial(Registry, str(name), self.importable, self.borrowed))

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.registry, section(self.config, "Global"), self.derived)

    @cached_property
    def _global(self) -> _Global:
        keys = self.schema.global_keys
        bind = partial(self.schema.bind, keys=keys, path="Global", also=keys)
        return _Global(bind(Settings), bind(self.registry.task))

    @cached_property
    def settings(self) -> Settings:
        return self._checked(self._global.settings)()

    @cached_property
    def task(self) -> Task:
        return self._once("task", self._checked(self._global.task))

    @property
    def shared(self) -> dict[str, Any]:
        return {**self.schema.global_keys, **self.derived}

    def _checked(self, component: Component) -> Component:
        self.schema.raise_errors()
        return component

    def component(self, name: str) -> Component:
        node = self.config.get(name)
        if name == "Architecture":
            node = without(self.config[name], ["model_type", "algorithm"])
        return self.schema.component(name.lower(), node, name)

    def build(self, name: str, *wired: Any) -> Any:
        """Build the component that a top-level section names."""
        return self._checked(self.component(name))(*wired)

    def listed(self, name: str) -> list[Component]:
        """The components of `Callbacks` or `Methods`, or the method of `Quantization`."""
        if name == "Quantization":
            if self.config.get(name) in (None, False):
                return []
            return [self.schema.named("method", name, section(self.config, name), name, ())]
        nodes = self.config.get(name) or []
        found = [
            self.schema.component(name.lower().removesuffix("s"), node, f"{name}.{index}")
            for index, node in enumerate(nodes if isinstance(nodes, list) else [nodes])
        ]
        return found + self._wandb(found) if name == "Callbacks" else found

    def _wandb(self, listed: list[Component]) -> list[Component]:
        """The callback that `Global.use_wandb` or a `wandb` section asks for."""
        wanted = self._global.settings.arguments.get("use_wandb")
        keys = section(self.config, "wandb")
        if not (wanted or (wanted is None and "wandb" in self.config)):
            return []
        if all(callback.name != "WandB" for callback in listed):
            path = "wandb" if "wandb" in self.config else "Global.use_wandb"
            return [self.schema.named("callback", "WandB", keys, path, INERT["wandb"])]
        if keys:
            self.schema.errors.append("wandb: Callbacks has WandB too; give its keys in one place.")
        return []

    def methods(self) -> list[Component]:
        return self.listed("Methods") + self.listed("Quantization")

    @cached_property
    def train(self) -> Split:
        return self.split("Train", section(self.config, "Train"))

    @cached_property
    def eval(self) -> Split | None:
        node = section(self.config, "Eval")
        return self.split("Eval", node) if node else None

    def split(self, name: str, node: Node, objects: Mapping[str, Dataset] | None = None) -> Split:
        """Make a split of any node. `objects` take the place of the job's own."""
        schema, objects = self.schema, objects or self.objects
        schema.unknown(node, ["dataset", "loader"] + ["sampler"] * (name == "Train"), f"{name}.")
        dataset, loader = (section(node, key, f"{name}.") for key in ("dataset", "loader"))
        own = without(dataset, DATASET_KEYS)
        common = schema.bind(DatasetSection, without(dataset, own), f"{name}.dataset")()

        def open_samples(build: Component) -> Samples:
            if self._checked(build).factory is from_python and build.arguments["split"] in objects:
                first = objects[build.arguments["split"]]
            else:  # both sides of a held-out split read one copy
                first = self._once(repr(own), build) if common.holdout else build()
            datasets = [first, *(other() for other in common.mix)]
            rules = common.ratio_list, common.holdout, common.limit, common.mix_share
            return Samples(name, datasets, *rules)

        def source() -> Callable[[], Samples]:
            build = schema.component("dataset", own or None, f"{name}.dataset", DATASET_KEYS)
            key = name, repr(dataset), *map(id, objects.values())
            return lambda: self._ruled(self._once(key, partial(open_samples, build)))

        sampler = node.get("sampler")
        return Split(
            source,
            common,
            schema.bind(LoaderSection, loader, f"{name}.loader", INERT["Train.loader"])(),
            schema.component("sampler", sampler, f"{name}.sampler") if sampler else None,
        )

    def _ruled(self, samples: Samples) -> Samples:
        rule = self.derived.get(HELD_OUT) if samples.holdout else None
        if rule is None:
            return samples.adjusted([], None, self.scaler)
        return self._held_out(samples, rule.endswith(BY_CLASS), self.scaler)

    def _held_out(self, samples: Samples, by_class: bool, scaler: Any = None) -> Samples:
        task, whole = self.task, samples.whole
        copies = self._once(("copies", id(whole)), lambda: list(task.find_copies(whole)))
        classes = None
        if by_class:
            classes = self._once(("classes", id(whole)), lambda: task.find_classes(whole))
        return samples.adjusted(copies, classes, scaler)

    @property
    def input_range(self) -> Sequence[Any] | None:
        """A `[low, high]`, or one for each channel. A single given one serves all channels."""
        given, stored = self.settings.input_range, self.derived.get(RANGE)
        if not given:
            return stored
        pairs: list[Any] = [given] if isinstance(given, tuple) else given
        if any(low >= high for low, high in pairs):
            raise UserError(f"Global.{RANGE}: got {list(given)}; give [low, high], in this order.")
        if isinstance(given, tuple):
            return [list(given)] * len(stored) if stored and isinstance(stored[0], list) else given
        if stored and isinstance(stored[0], list) and len(stored) != len(given):
            raise UserError(
                f"Global.{RANGE}: give {counted(len(stored), 'range')}, one per channel."
            )
        return [list(pair) for pair in pairs]

    @property
    def scaler(self) -> Callable[[Sample], Sample] | None:
        """What every sample passes first, if the model has an input range."""
        return self.task.input_scaler(self.input_range) if self.input_range else None

    def validate(self, names: Collection[str] = SECTIONS, keys: Iterable[str] = ()) -> None:
        """Check these top-level sections and `keys` of `Global`. Report all problems at once."""
        known = [key for component in self._global for key in parameters(component.factory)]
        self.schema.unknown(self.config, SECTIONS + INERT[""], "")
        needed = _FOR_TRAINING + (_FOR_SCORING if self.config.get("Eval") else ())
        for name in (name for name in SECTIONS if name in names):
            if name in _SINGLE and (name in needed or self.config.get(name)):
                self.component(name)
            elif name in ("Callbacks", "Methods", "Quantization"):
                self.listed(name)
            elif name == "Train" or (name in ("Eval", "Test") and section(self.config, name)):
                self.split(name, section(self.config, name)).source()
        known += INERT["Global"] + sorted(self.schema.shared_names)
        keys = self.schema.global_keys if "Global" in names else keys
        self.schema.unknown(keys, known, "Global.")
        self.schema.raise_errors()

    def with_defaults(self) -> "Job":
        """Add the sections that the task supplies, unless `Global` has faults to report first."""
        if self._global and self.schema.errors:  # reading `_global` is what finds them
            return self
        return replace(self, config=self.config | self.task.defaults(self.config) | self.config)

    def with_derived(self, saved: Derived | None = None) -> "Job":
        """Add what follows from the training data, such as class names.

        `saved` are the values of the run that is being resumed.
        """

        def training_data() -> Dataset:
            if not len(self.train.samples):
                raise UserError("Train.dataset has no samples. Check its label files.")
            return self.train.samples.whole

        values = self.task.derive(training_data)
        own = parameters(self._global.task.factory)
        for key in values.keys() - own.keys():
            if self.schema.global_keys.get(key) is not None:
                raise UserError(
                    f"Global.{key}: the {self.registry.name} task derives this, so setting it "
                    f"would do nothing. Remove it. The task's own keys: {', '.join(own) or 'none'}."
                )
        derived = json.loads(json.dumps(values))
        if saved is not None:
            derived = dict(self.task.reconcile_derived(saved, derived))
        return replace(self, derived=derived)

    def with_data_rules(self, saved: Derived | None = None) -> "Job":
        """Add the derived values that only a run makes: how it scales its inputs, how it holds out
        samples, and the task's own.

        Each is added only if the data calls for it, and a model that lacks one does without. So a
        resumed run, whose derived values are `saved`, takes on no rule that it did not start with.
        """
        samples, rules = self.train.samples, without({**(saved or {})}, self.derived)
        if saved is None and (
            chosen := self.input_range or self.task.derive_input_range(samples.whole)
        ):
            rules[RANGE] = list(chosen)
        if samples.holdout and (saved is None or HELD_OUT in saved):
            by_class = saved is None or saved[HELD_OUT].endswith(BY_CLASS)
            ruled = self._held_out(samples, by_class).held_out
            if saved or ruled != samples.held_out:
                equal = " takes a tenth of each class, and" * ruled.endswith(BY_CLASS)
                log.info("The held-out split%s keeps copies of one sample on one side", equal)
                rules[HELD_OUT] = ruled
        job = replace(self, derived={**self.derived, **rules})
        if saved is not None:
            return job
        own = self.task.derive_for_training(InUse(job.train.samples), job.derived)
        return replace(job, derived={**job.derived, **json.loads(json.dumps(own))})

    def log_inert_keys(self) -> None:
        found = [
            f"{path}.{key}".lstrip(".")
            for path, keys in INERT.items()
            for key in keys
            if key in section(self.config, path)
        ]
        if found:
            log.info("These keys have no effect in taskkit: %s", ", ".join(found))
