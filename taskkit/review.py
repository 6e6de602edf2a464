"""What a task may add to a report: a `Reviewer`, and the things that it returns."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from taskkit.components import Batch, Prediction, Sample, optional
from taskkit.errors import UserError, counted

if TYPE_CHECKING:
    import numpy as np
    from PIL import Image


__all__ = ["Case", "Mark", "Picture", "Reviewer", "Sweep", "Table", "Text", "Verdict"]

Pair = tuple[str | None, str | None]
"""A true class and the predicted one. None is nothing: a false alarm, or a miss."""


@dataclass(frozen=True)
class Case:
    """One scored sample. `case[key]` is its field of the batch."""

    prediction: dict[str, Any]
    batch: Batch
    """A batch of this sample alone, without the network's inputs once it is shown."""
    outputs: dict[str, Any] = field(default_factory=dict)
    """The network's outputs for that batch, until it is shown."""

    def __getitem__(self, key: str) -> Any:
        return self.batch[key][0]


@dataclass(frozen=True)
class Verdict:
    """How one sample fared."""

    error: float
    """The page keeps the samples where this is highest. NaN ranks last."""
    facts: Mapping[str, float | str]
    """Shown with the sample, and saved by `--details`. The page sorts by the numbers."""
    confusions: Mapping[Pair, int] = field(default_factory=dict)
    """Counts, the right ones included. Their sum makes the confusion matrix."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Saved by `--details` only."""


@dataclass(frozen=True)
class Mark:
    """A polygon over a picture, in its pixels."""

    points: Any
    kind: Literal["right", "misread", "missed", "false", "ignored", "label"]
    """A `label` is the truth that a `right` prediction matches. A `misread` one is in the right
    place, with the wrong content."""
    text: str = ""


@dataclass(frozen=True)
class Picture:
    caption: str
    pixels: np.ndarray
    """RGB uint8, of any size."""
    marks: Sequence[Mark] = ()
    key: Mapping[str, str] = field(default_factory=dict)
    """What each colour, as `#rrggbb`, stands for, by name."""


@dataclass(frozen=True)
class Text:
    """Takes the place of the fact with the same caption."""

    caption: str
    text: str
    marked: Collection[int] = ()
    """The positions of the characters to highlight."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[float | str | None]]
    note: str = ""


@dataclass(frozen=True)
class Sweep:
    """Scores across the values of the config's `key`. The first score names the best value."""

    key: str
    current: float
    scores: Mapping[float, Mapping[str, float]]
    """By value, `current` among them."""
    note: str = ""


@dataclass
class Reviewer:
    """Judges and shows samples. As it is, it serves any task: it ranks them by the metric of each
    alone, and shows their fields and what `Task.draw` makes of them. Override what you can better.
    """

    task: Any
    """The `Task` that names this reviewer."""
    postprocess: Any
    metric: Any
    shared: Mapping[str, Any]
    """The `Global` keys and the derived values."""

    kept = 60
    """How many of the worst samples the page holds."""
    side = 1280
    """Pictures are shrunk to this many pixels."""
    unit = "samples"
    """What `Verdict.confusions` counts."""
    ranking = "the main score of each sample alone"
    """What makes a sample the worst, to follow "Ranked by"."""

    def __post_init__(self) -> None:
        """The place for a subclass to prepare."""

    def classes(self) -> Sequence[str]:
        """The order of the classes. Any others follow, sorted."""
        return ()

    def judge(self, case: Case) -> Verdict:
        """Called for every sample."""
        scores: dict[str, float] = {}
        # A correlation, say, is undefined for one sample.
        undefined = suppress(ArithmeticError, LookupError, ValueError, UserError)
        with undefined, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sums = self.metric.measure([case.prediction], case.batch)
            # With nothing to find and nothing found, an F1 of 0 would rank it the worst.
            alone = self.metric.summarize(sums) if any(map(_counts, sums.values())) else {}
            scores = {name: float(value) for name, value in alone.items() if "/" not in name}
        score = scores.get(self.metric.main_indicator, math.nan)
        return Verdict(
            -score if optional(self.metric, "higher_is_better") else score,
            {"prediction": _brief(self.task.describe(case.prediction)), **scores},
            details={"prediction": self.task.to_json(case.prediction)},
        )

    def show(self, sample: Sample, case: Case) -> Sequence[Picture | Text]:
        """Called for the worst samples. `sample` is untransformed."""
        fields = [Text(key, _brief(value)) for key, value in sample.items() if key != "meta"]
        return [*self._drawn(sample, case), *fields]

    def count(self, case: Case) -> Mapping[Hashable, float]:
        """Called for every sample, for a page only: whatever `sections` needs summed."""
        return {}

    def sections(self, counts: Counter[Any]) -> Sequence[Table | Sweep]:
        return ()

    def _drawn(self, sample: Sample, case: Case) -> list[Picture]:
        import numpy as np

        with suppress(UserError):  # the task draws nothing
            drawn = pictures_of(self.task, sample, case.prediction)
            return [Picture(name, np.asarray(image)) for name, image in drawn.items()]
        return []


def pictures_of(task: Any, sample: Sample, prediction: Prediction) -> dict[str, Image.Image]:
    """Let the task draw a prediction, and read the pictures back by name, the main one first."""
    from tempfile import TemporaryDirectory

    from PIL import Image

    pictures: dict[str, Image.Image] = {}
    with TemporaryDirectory() as folder:
        task.draw(sample, prediction, Path(folder) / "prediction")
        for path in sorted(Path(folder).iterdir(), key=lambda path: (len(path.name), path)):
            with suppress(OSError), Image.open(path) as file:  # it may write other files too
                pictures.setdefault(path.stem, file.convert("RGB"))
    return pictures


def _counts(value: Any) -> bool:
    return bool(value.any() if hasattr(value, "any") else value)


def _brief(value: Any, most: int = 400) -> str:
    if isinstance(value, bytes):
        return counted(len(value), "byte")
    if getattr(value, "ndim", 0) and math.prod(value.shape) > most // 4:
        return f"{value.dtype} array, {' x '.join(map(str, value.shape))}"
    text = " ".join(map(str, value[:most])) if isinstance(value, list | tuple) else str(value)
    return text if len(text) <= most else f"{text[:most]}…"
