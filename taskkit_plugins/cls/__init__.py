"""Image classification: one class for each image."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from taskkit import (
    Arrays,
    Dataset,
    Derived,
    Inspection,
    Layout,
    Prediction,
    Sample,
    Shared,
    UserError,
    log,
)
from taskkit.review import Verdict
from taskkit_plugins.cls.balance import balancing
from taskkit_plugins.cls.direction import find_direction_data, is_direction
from taskkit_plugins.cls.foreign import open_classifier
from taskkit_plugins.cls.labels import ClsLabelEncode, SeveralClasses, classes_of, label_of
from taskkit_plugins.cls.report import ClsReviewer
from taskkit_plugins.cls.suspects import doubt
from taskkit_plugins.vision import ImageTask, add_to_list, with_shared
from taskkit_plugins.vision.draw import captioned, save_picture
from taskkit_plugins.vision.formats import (
    ClassFolders,
    ClassNumbers,
    Formats,
    QuotedList,
    format_of,
    formats_for,
)
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.labels import (
    CLASS,
    ClassList,
    are_tag_lists,
    carry_classes,
    check_classes,
    check_tag_lists,
    class_name,
    classes_by_sample,
    listed_classes,
    require_same_classes,
    source_of,
    spaced,
    variety,
)
from taskkit_plugins.vision.paddleocr import CLASSIFIERS
from taskkit_plugins.vision.task import Captioned, entries_in, kit
from taskkit_plugins.vision.text import PAGES, TEXT_DATASETS, TEXTS, cropped

_own = entries_in(__name__)
_TABLE = "a CSV file of just the two columns `path,label`"
_OWN_FORMATS = {
    "list": ClassNumbers,
    "table": QuotedList.variant(title="label lists", expected=_TABLE),
    "folders": ClassFolders,
}
# Where a format holds shapes too, its plain name is the one that gives regions to crop.
_TAGGED = {
    name: kind.variant(kind.__name__.replace("DataSet", "Tags"))
    for name, kind in formats_for(CLASS).items()
}
_FORMATS = Formats("class", _OWN_FORMATS | _TAGGED, list(_OWN_FORMATS))
LabelFormat: Any = Literal[_FORMATS.names, TEXTS.names]


class Classification(ImageTask):
    """Classifies images. A prediction is `{"label", "class_id", "confidence", "top"}`."""

    components = with_shared(
        {
            "dataset": TEXT_DATASETS
            | _FORMATS.datasets
            | _own("direction", "RotatedText")
            | kit("scenes", SyntheticShapes="ShapeClasses"),
            "transform": _own("labels", "ClsLabelEncode")
            | _own("direction", "BaseDataAugmentation", "ClsResizeImg")
            | _own("transforms", "RandAugment")
            | kit("transforms", "RandomDistort", "RandomFlip", "RandomResizedCrop", "ResizeImage"),
            "batch_transform": _own("transforms", "Cutmix", "Mixup"),
            "backbone": _own("network", "LeNet") | kit("nets", MobileNetV3="ClsMobileNetV3"),
            "head": _own("network", "ClsHead"),
            "loss": _own("network", "ClsLoss"),
            "postprocess": _own("postprocess", "ClsPostProcess"),
            "metric": _own("metric", "ClsMetric"),
        }
    )
    reviewer, default_config = ClsReviewer, "cls_vit.yml"
    published, open_folder = CLASSIFIERS, staticmethod(open_classifier)
    reads_bands = True

    def __init__(
        self,
        label_list: ClassList = None,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
        balance_classes: Literal["auto"] | bool = "auto",
    ) -> None:
        super().__init__(encoding, label_format)
        self.balance = balance_classes
        self.listed = listed_classes(label_list)
        if len(self.listed) == 1:
            raise UserError("label_list needs two classes or more; set it to null to derive them.")

    def find_data(self, folder: Path) -> Layout:
        if is_direction(self.listed):
            return find_direction_data(folder, self.listed, self.encoding, self.label_format)
        if self.label_format in _TAGGED:
            with suppress(UserError):  # without tags, its objects are cropped
                return _FORMATS.find(folder, self.encoding, self.label_format)
        if self.label_format in PAGES.table:
            return cropped(
                PAGES.find(folder, self.encoding, self.label_format), max_height=256, objects=True
            )
        return _FORMATS.find(folder, self.encoding, self.label_format, label_list=self.listed)

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        if format_of(layout) == "folders":
            sources = (Path(source).parts for source in spaced(train(), 200, source_of))
            inner = {parts[-2].lower() for parts in sources if len(parts) > 1}
            return (
                None
                if inner >= {"images", "masks"}
                else "the images lie in a folder for each class"
            )
        labels = spaced(train(), 5000, label_of)
        repeated = variety(labels) <= 0.5 and not are_tag_lists(labels)
        return "each image has one label, and the labels repeat" if repeated else None

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        return {"classes": self.listed or classes_of(train())}

    def derive_for_training(self, train: Dataset, derived: Derived) -> dict[str, Any]:
        own = super().derive_for_training(train, derived)
        if not self.balance or is_direction(self.listed) or getattr(train, "generated", False):
            return own
        encoder = ClsLabelEncode(derived["classes"], [*self.listed])
        return own | balancing(train, encoder.names, encoder.index, self.balance is True)

    def find_classes(self, dataset: Dataset) -> list[list[str]] | None:
        most = 0 if is_direction(self.listed) else 100_000
        return classes_by_sample(dataset, lambda sample: [label_of(sample)], most)

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        names = inspection.shared["classes"]
        self._encoder = ClsLabelEncode(names, [*self.listed])
        self._several = SeveralClasses(inspection.problems)
        inspection.counts.update(dict.fromkeys(names, 0))
        super().check(samples, inspection)
        if inspection.mode == "train":
            check_tag_lists(names, inspection.problems)
        check_classes(inspection, inspection.counts, "image")

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        name = self._encoder.names[self._encoder.index(sample)]
        inspection.counts[name] += 1
        self._several.add(sample, name)

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        names, shares = inspection.shared["classes"], sample.get("target")
        if shares is None:
            return image, names[sample["label"]]
        return image, " + ".join(f"{shares[at]:.0%} {names[at]}" for at in np.flatnonzero(shares))

    def doubt_labels(
        self, embeddings: np.ndarray, samples: list[Sample], derived: Derived
    ) -> list[Verdict]:
        return doubt(embeddings, np.array([s["label"] for s in samples]), derived["classes"])

    def require_teacher(self, theirs: Derived, ours: Derived) -> None:
        require_same_classes(theirs, ours)

    def relabel(
        self, sample: Sample, teacher: Callable[[], Prediction], derived: Derived, share: float
    ) -> Sample:
        """Give the teacher's `share` of `target` to its `top` classes, by their confidence.

        The loss will favour rare classes by their weights. That is taken out of the teacher's part
        beforehand, so that the student copies it and does not favour them a second time.
        """
        encoder, top = ClsLabelEncode(derived["classes"], [*self.listed]), teacher()["top"]
        target = np.zeros(len(encoder.names), np.float32)
        for entry in top:
            target[encoder.indices[class_name(entry["label"])]] = entry["confidence"]
        target /= np.float32(derived.get("balancing_weights") or 1)
        target *= share / target.sum()
        if share == 1:
            return {"target": target, "label": top[0]["label"]}
        target[encoder.index(sample)] += 1 - share
        return {"target": target}

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        """Fit the head to our classes by name, even if it already has the right shape."""
        weights = super().adapt_weights(weights, theirs, model, ours)
        old, new = theirs.get("classes"), ours["classes"]
        if old is None:
            log.info("These weights name no classes; a head that fits must be in this order.")
        return carry_classes(weights, old, model, new, axis=-1)

    def describe(self, prediction: Prediction) -> str:
        best = prediction["top"][:3]
        return ", ".join(f"{entry['label']} ({entry['confidence']:.3f})" for entry in best)

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        text = f"{prediction['label']}  ({prediction['confidence']:.2f})"
        save_picture(captioned(decode(sample["image"]), text), stem)

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        add_to_list(sample, prediction["label"], folder, name)
