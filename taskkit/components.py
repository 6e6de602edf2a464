"""The components' side of the plugin contract: what they receive, and what they may offer.

A component need not subclass anything. The base classes state each optional attribute with its
default, and the core reads those of any component through `optional`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import isfunction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, TypeVar

from taskkit.problems import Problems

if TYPE_CHECKING:
    import numpy as np

Sample = dict[str, Any]
Batch = dict[str, Any]
Node = dict[str, Any]
Arrays = dict[str, "np.ndarray"]
Prediction = dict[str, Any]
Derived = Mapping[str, Any]
Mode = Literal["train", "eval", "predict"]

T = TypeVar("T")
SHARED = "taskkit.Shared"
Shared = Annotated[T, SHARED]
"""Marks a parameter that a derived value or `Global` key of the same name fills."""

Builder = Callable[..., Any]
"""A nested component. Call it with the component's positional-only arguments to build it."""


@dataclass(frozen=True)
class Kind:
    """Marks a parameter as a nested component: `Annotated[Builder, Kind("backbone")]`."""

    name: str


class Dataset(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Sample: ...


@dataclass
class Context:
    """What a transform may know. All of it follows from the seed and the sample's position."""

    rng: np.random.Generator
    mode: Mode = "train"
    epoch: float = 0.0
    """Epochs done, out of `epochs`. Both keep to `epoch_num` when `max_steps` sets the length."""
    epochs: float = 1.0
    other: Callable[[], Sample] = dict
    """Draws another sample, as the transforms before this one leave it."""
    source: str = ""
    problems: Problems = field(default_factory=Problems)
    variant: int = 0
    """Which of the batch sizes of `Train.sampler` this batch has."""
    prepare: Callable[[Sample], Sample] = dict
    """Applies the transforms after this one to any sample, as prediction does. It can be kept."""

    def note(self, cause: str, count: int = 1) -> None:
        """Report something in this sample that was repaired, lost or passed over."""
        if count:
            self.problems.add(cause, self.source, count)


class DatasetBase:
    """The optional attributes of a dataset."""

    part_sizes: Sequence[int] | None = None
    """The lengths of its consecutive parts, one for each entry of `ratio_list`."""
    generated: bool = False
    """Whether samples are computed, so that the check before training reads only a few."""
    groups: Callable[[], Iterable[str]] | None = None
    """Gives a string per sample. A held-out split keeps equal strings together."""
    digest: Callable[[], str] | None = None
    """Gives a string that changes with the data, by which a resume recognises it."""
    files_to_watch: Callable[[Iterable[int]], Iterable[Iterable[Path]]] | None = None
    """Given some indices, gives the files of each, and then any that all share. A resume names
    those that were edited. Without it, they are the paths among a sample's fields."""
    draw: Callable[[np.random.Generator], Sample] | None = None
    """Gives a new sample. Training calls it in place of `[i]`, so that it never repeats."""


class Transform:
    """Changes one sample: define `__call__(sample, ctx) -> sample`."""

    skip_in_prediction: bool = False
    """Set it on the class if it encodes labels or augments, so that `predict` leaves it out."""
    decodes: bool = False
    """Whether, as the first transform, it runs before `Task.fingerprint`."""
    reads_pixels: bool = True
    """Set it to False if it only encodes labels, so that a decoder may put off its work."""

    def look_ahead(self, following: Sequence[Any]) -> None:
        """Take note of the transforms after this one, before any sample."""

    def fuse(self, following: Any) -> Any:
        """Return one transform that does the work of this and the `following` one, or None."""
        return None


class ArchitectureBase:
    """The attributes of `taskkit.Architecture`, stated here since that class needs Paddle."""

    inputs: Sequence[str]
    """The batch keys that `forward` takes, in order. Required."""
    train_inputs: Sequence[str] = ()
    """Further keys, passed only in training."""

    def load_pretrained(self) -> None:
        """Load published weights. Called when a run starts without other weights."""

    def simplify(self) -> None:
        """Take a cheaper form for inference. `export` calls this on every layer that has it."""

    def split_frozen(self) -> tuple[Any, Any] | None:
        """Give a frozen first part and the rest, as two networks made of this one's layers.

        The rest's `inputs` name outputs of the first, or batch keys. See `Global.cached_views`.
        """
        return None

    def embedding_network(self) -> Any:
        """Give a network whose output `embedding` is a vector for each sample, or None."""
        return None


class PostProcess:
    """Turns outputs into predictions: define `__call__(outputs, batch) -> [a dict per sample]`."""

    def infer(self, network: Callable[[Batch], dict[str, Any]], batch: Batch) -> dict[str, Any]:
        """Run the network on a batch. Override it for windows, or an average over flips."""
        return network(batch)

    def calibration_sums(self, outputs: Arrays, batch: Batch) -> dict[str, Any]:
        """Return what `calibrate` needs from a validation batch, as sums like a metric's."""
        return {}

    def calibrate(self, sums: dict[str, Any]) -> dict[str, Any]:
        """Fit JSON values, such as thresholds. They join the derived values of the best weights."""
        return {}


class Metric:
    """Scores predictions: define `measure(predictions, batch) -> sums` and `summarize(sums)`."""

    main_indicator: str
    """The score that picks the best weights. Required."""
    higher_is_better: bool = True
    fewest_samples: int = 10
    """With fewer validation samples, a run keeps its final weights."""

    def count_trials(self, sums: dict[str, Any]) -> float | None:
        """If the main score is a share of independent trials, count them, for its interval."""
        return None

    def report(self, sums: dict[str, Any]) -> Iterable[str]:
        """Return lines to log after an evaluation."""
        return ()


class Callback:
    """Observes a run, on rank 0."""

    def on_start(self, folder: Path, config: Node) -> None: ...

    def on_log(self, record: dict[str, Any]) -> None: ...

    def on_eval(self, record: dict[str, Any]) -> None: ...

    def on_end(self) -> None: ...


class Method:
    """Changes a training run: its data, its network, what is frozen, or the loss."""

    frozen: Sequence[str] = ()
    """Parts of the network that are not trained, as in `Optimizer.freeze`."""

    def edit_data(self, train: Dataset, job: Any) -> Dataset | None:
        """Return other training data: a sample for each of `train`, in order, and then any more.

        A resumed run calls this again, and stops if the result's `digest` has changed.
        """
        return None

    def edit_network(self, model: Any, job: Any) -> Node | None:
        """Change the network of a new run, which has its pretrained weights by now.

        If its structure changed, return the JSON that `replay_edit` needs to do the same.
        Of `job`, the `config`, `derived` and `task` are public.
        """
        return None

    @staticmethod
    def replay_edit(model: Any, edit: Node) -> None:
        """Repeat an edit on a new network, before a checkpoint's weights load into it."""

    def extra_losses(self, model: Any, outputs: dict[str, Any], batch: Batch) -> dict[str, Any]:
        """Return scalar tensors to add to the loss. Each is logged under its name."""
        return {}

    def after_step(self, model: Any) -> None:
        """Called on every rank, after each update of the weights."""


_BASES = {
    "dataset": DatasetBase,
    "transform": Transform,
    "batch_transform": Transform,
    "sampler": Transform,
    "architecture": ArchitectureBase,
    "postprocess": PostProcess,
    "metric": Metric,
    "callback": Callback,
    "method": Method,
}
OPTIONAL = {
    kind: {name: default for name, default in vars(base).items() if not name.startswith("_")}
    for kind, base in _BASES.items()
}
"""By kind of component, the default of each optional attribute."""
_DEFAULTS = {name: default for names in OPTIONAL.values() for name, default in names.items()}


def optional(component: Any, name: str) -> Any:
    """Read an optional attribute of any component, or else its base class's default."""
    default = _DEFAULTS[name]
    return getattr(component, name, partial(default, component) if isfunction(default) else default)
