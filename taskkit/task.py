"""The plugin contract: what a task is."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from taskkit.components import Arrays, Batch, Dataset, Derived, Mode, Node, Prediction, Sample
from taskkit.errors import UserError
from taskkit.foreign import Foreign, Published
from taskkit.problems import Problems
from taskkit.review import Reviewer, Verdict
from taskkit.service import Upload

if TYPE_CHECKING:
    import numpy as np

CONTRACT = 1


@dataclass(frozen=True)
class Layout:
    """What `--data` found: a phrase for the log, and a dataset node per split."""

    description: str
    splits: Mapping[str, Node]
    """Keys are `train`, `val` and `test`. A lone set is `train`."""
    unused: Sequence[str] = ()
    """A phrase for each group of files that is left out, with the reason."""


@dataclass(frozen=True)
class Inspection:
    """What `Task.check` compares the samples with, and where it reports."""

    mode: Mode
    shared: Mapping[str, Any]
    """The `Global` keys and the derived values."""
    transforms: list[Any]
    model: Any
    """The network, in evaluation mode."""
    problems: Problems
    counts: Counter[str] = field(default_factory=Counter)
    """What `taskkit check` shows for each split, such as the objects of each class."""
    generated: bool = False
    """Whether the samples are a few of a generated set, so that their counts mean little."""


class ExportFormat:
    """Adds to an ONNX export the files from which another toolkit loads the model.

    It is built before any work, from the transforms of prediction, the post-processor, and the
    `Global` keys with the derived values. To refuse the model, raise `UserError` with the reason.
    """

    def __init__(self, transforms: list[Any], postprocess: Any, shared: Mapping[str, Any]) -> None:
        self.transforms, self.postprocess, self.shared = transforms, postprocess, shared

    def write(self, graph: Path, folder: Path) -> None:
        """Add the files to `folder`. `graph` is the verified ONNX file, which must not change."""
        raise NotImplementedError

    def compare(self, batch: Batch, outputs: Arrays) -> tuple[Arrays, Arrays]:
        """Give what the written files should make of a batch, and then what they do make of it.

        `outputs` are the network's. If the two differ, the export is not kept.
        """
        raise NotImplementedError

    def usage(self, folder: Path) -> str:
        """Say how the toolkit loads the model from `folder`, its final place."""
        raise NotImplementedError


class Task:
    """A table of component names, and the little else that the core cannot know.

    The constructor's parameters are the task's own `Global` keys. Every method is optional.
    """

    contract: ClassVar[int] = CONTRACT
    """The version of this contract that the task was written for. A plugin states its own."""
    components: ClassVar[Mapping[str, Mapping[str, str | Callable[..., Any]]]] = {}
    """kind -> config name -> a class or function, or its "module:attr" to import it on first use.
    The first architecture is the default one."""
    known_elsewhere: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    """kind -> config name -> the toolkit that has it, for the message if this task does not."""
    configs: ClassVar[Path | None] = None
    """A folder of bundled configs, which `-c NAME.yml` finds from anywhere."""
    default_config: ClassVar[str | None] = None
    """The bundled config that `train --data` proposes, if the task `suits` the data."""
    export_formats: ClassVar[Mapping[str, type[ExportFormat]]] = {}
    """The names that `export --format` takes besides `onnx` and `paddle`."""
    scores_training_batches: ClassVar[bool] = True
    """Whether a training batch holds what the metric needs, for `cal_metric_during_train`."""
    reviewer: ClassVar[type[Reviewer]] = Reviewer
    """Judges and shows samples for `eval --report` and `--details`. Subclass it to say more."""
    published: ClassVar[Mapping[str, Published]] = {}
    """Names that serve as a `MODEL`. Each is downloaded when it is first used."""

    @staticmethod
    def open_folder(path: Path) -> Foreign | None:
        """Describe another toolkit's model for this task, or return None if the folder holds none.

        If it is that toolkit's folder but cannot be used, raise `UserError`.
        """
        return None

    @staticmethod
    def explain_config(config: Node) -> str | None:
        """Say what to run in place of another toolkit's config, or return None if it is not one.

        It is asked only about a file that taskkit refuses. YAML tags are dropped and bases merged
        in; `_base_`, as the file spells it, lists those that could not be read.
        """
        return None

    @staticmethod
    def self_test() -> None:
        """Try what the task needs of this machine, and log the outcome, for `taskkit doctor`."""

    def defaults(self, config: Mapping[str, Any]) -> Node:
        """Sections that follow from the config, used where it lacks them."""
        return {}

    def find_data(self, folder: Path) -> Layout:
        """Recognise the layout of a `--data` folder."""
        raise UserError(
            f"{folder}: this task does not read --data folders; set Train.dataset in the config."
        )

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        """Say what marks these labels as made for this task, or return None if nothing does.

        `find_data` has read the folder already, but a task reads more than is meant for it.
        """
        return None

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        """JSON values, such as class names, that fill `Shared` parameters and stay with the
        weights. `train()` opens the training data; a stored model never calls this again."""
        return {}

    def reconcile_derived(self, saved: Derived, derived: Derived) -> Derived:
        """The values that a resumed run goes on with. Any that differ from `saved` stop it.

        A task whose `derive` has changed between versions keeps an older run's values here.
        """
        return derived

    def inherit_derived(self, theirs: Derived, derived: Derived) -> Derived:
        """The values of a new run that starts from weights which were made for `theirs`.

        A resume does not read those weights again, so `reconcile_derived` must keep these.
        """
        return derived

    def derive_for_training(self, train: Dataset, derived: Derived) -> dict[str, Any]:
        """Further derived values, such as class weights, from the samples that a new run trains on.

        A resumed run keeps those that it started with.
        """
        return {}

    def derive_input_range(self, train: Dataset) -> Sequence[Any] | None:
        """The `[low, high]` from which inputs like these must be scaled, or one for each channel.

        It stays with the weights as `input_range`. `Global.input_range` takes its place.
        """
        return None

    def input_scaler(self, input_range: Sequence[Any]) -> Callable[[Sample], Sample]:
        """Make the function that every sample passes first, if its model has an `input_range`."""
        raise UserError("Global.input_range: this task scales no inputs. Remove the key.")

    def find_copies(self, dataset: Dataset) -> Iterable[Sequence[str]]:
        """Sets of the dataset's `groups` that a held-out split must keep on one side."""
        return ()

    def find_classes(self, dataset: Dataset) -> Sequence[Collection[str]] | None:
        """The classes in each sample, of which a held-out split takes equal shares. None if there
        are none, or if they would take too long to read."""
        return None

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        """Look quickly through untransformed samples, before the first step."""

    def fingerprint(self, sample: Sample) -> bytes | None:
        """Equal for samples that must not be in two splits; None if unknown.

        The sample is untransformed, but for a first transform that sets `decodes = True`.
        """
        content = {key: value for key, value in sample.items() if key != "meta"}
        try:
            return hashlib.sha1(pickle.dumps(content)).digest()
        except (pickle.PicklingError, TypeError, AttributeError):
            return None

    def thumbnail(self, sample: Sample) -> "np.ndarray | None":
        """A small array of one size that barely differs in an inexact copy; None if unknown.

        The sample is the one that `fingerprint` gets.
        """
        return None

    def is_near_copy(self, first: Sample, second: Sample) -> bool:
        """Whether two untransformed samples, whose thumbnails are close, are copies of one."""
        return False

    def draw_samples(
        self, samples: list[Sample], inspection: Inspection, stem: Path
    ) -> Path | None:
        """Show transformed training samples with their targets, in a file that is named `stem`
        plus a suffix, and return its path. Its folder may not exist yet."""
        return None

    def doubt_labels(
        self, embeddings: "np.ndarray", samples: list[Sample], derived: Derived
    ) -> Sequence[Verdict]:
        """Judge each label by what the other samples suggest, for `check --suspects`.

        The samples have passed Eval's transforms. An `error` above 0 means a likelier label.
        """
        raise NotImplementedError

    def require_teacher(self, theirs: Derived, ours: Derived) -> None:
        """Refuse a `--teacher` whose derived values, such as its classes, do not suit this run."""
        raise UserError("this task learns from no teacher.")

    def relabel(
        self, sample: Sample, teacher: Callable[[], Prediction], derived: Derived, share: float
    ) -> Sample:
        """Make the teacher's prediction `share` of an untransformed sample's target.

        A `share` of 1 means that it has no label. Return only the fields that change.
        """
        return {}

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        """Fit pretrained weights, made for the derived values `theirs`, to `model` and `ours`.

        `theirs` is empty for a file that stores none.
        """
        return weights

    def merge_layers(self, model: Any) -> None:
        """Give a network the form in which inference graphs hold its weights.

        A run that starts from such a graph keeps this form, so it must never change.
        """

    def import_weights(
        self, model: Any, source: Foreign, graph: Callable[["np.ndarray"], "np.ndarray"]
    ) -> Arrays:
        """Read the weights of a folder that `open_folder` knows, under the names of a merged
        `model` with that folder's derived values. Refuse them unless it then computes what `graph`
        does, which runs the folder's graph on an input."""
        raise UserError("this task reads no weights from a graph. Name a checkpoint or .pdparams.")

    def read_inputs(self, item: Any) -> Iterable[Sample]:
        """The unlabelled samples for one input of `predict`, such as a file, folder or array."""
        if not isinstance(item, dict):
            raise UserError(f"{item}: this task predicts only from samples, given in Python.")
        return [item]

    def read_upload(self, upload: Upload) -> Iterable[Sample]:
        """The unlabelled samples in a file that was sent to `taskkit serve`.

        By default `read_inputs` gets the path of a private copy. Override this if that would open
        anything that the file names, as the file comes from a stranger.
        """
        return self.read_inputs(upload.path())

    def prediction_transforms(self, training: list[Node]) -> list[Node]:
        """The transforms for a model whose config has no Eval section."""
        return training

    def describe(self, prediction: Prediction) -> str:
        """One line for the console."""
        return ", ".join(f"{key}: {value}" for key, value in prediction.items())

    def to_json(self, prediction: Prediction) -> dict[str, Any]:
        """What `predict --json` prints. Arrays left in it become lists, so pack large ones."""
        return dict(prediction)

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        """Write a picture of a prediction to `stem` plus a suffix. `sample` is untransformed."""
        raise UserError("--draw: this task draws nothing; use --json.")

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        """Add an untransformed sample, labelled with its prediction, to a data set in `folder`
        that `find_data` reads. The folder starts empty; `name` is a file stem used only once."""
        raise UserError("--labels: this task writes no labels; use --json.")
