"""Tagging images: any number of tags for each, also called multi-label classification."""

import re
from collections.abc import Callable, Iterable
from itertools import compress
from pathlib import Path
from typing import Any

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
    listing,
    log,
)
from taskkit_plugins.tags.labels import (
    TagLabelEncode,
    form_of,
    names_in,
    pieces_of,
    row_length,
    row_of,
)
from taskkit_plugins.tags.report import TagReviewer
from taskkit_plugins.vision import ImageTask, add_to_list, with_shared
from taskkit_plugins.vision.draw import captioned, save_picture
from taskkit_plugins.vision.formats import Formats, SpacedList, formats_for
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.labels import (
    TAGS,
    ClassList,
    are_tag_lists,
    carry_classes,
    check_classes,
    class_name,
    classes_by_sample,
    derive_classes,
    listed_classes,
    readable,
    source_of,
    spaced,
    take_notes,
)
from taskkit_plugins.vision.task import Captioned, entries_in, kit

_own = entries_in(__name__)
_MARK = re.compile(r"(?i)-?[01](\.0*)?|true|false|yes|no")
_LIST = SpacedList.variant(
    "SimpleDataSet", expected="a list with lines of `path<TAB>tag, tag`", blank_labels=True
)
_FORMATS = Formats("tag", {"list": _LIST} | formats_for(TAGS), ["list"], ["columns"])
LabelFormat: Any = _FORMATS.names


class Tagging(ImageTask):
    """Gives each image any number of tags. A prediction is `{"tags", "scores"}`."""

    components = with_shared(
        {
            "dataset": _FORMATS.datasets | kit("scenes", SyntheticShapes="ShapeTags"),
            "transform": _own("labels", "TagLabelEncode")
            | kit("transforms", "RandomDistort", "RandomFlip", "RandomResizedCrop", "ResizeImage"),
            "head": _own("network", "TagHead"),
            "loss": _own("network", "TagLoss"),
            "postprocess": _own("postprocess", "TagPostProcess"),
            "metric": _own("metric", "TagMetric"),
        }
    )
    formats, reviewer, default_config = _FORMATS, TagReviewer, "tags_vit.yml"
    reads_bands = True

    def __init__(
        self,
        label_list: ClassList = None,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
    ) -> None:
        super().__init__(encoding, label_format)
        self.listed = listed_classes(label_list)

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        labels = spaced(train(), 5000, lambda sample: ", ".join(pieces_of(sample.get("label"))))
        return "images have several tags each" if are_tag_lists(labels) else None

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        dataset = train()
        labels = list(readable(dataset, range(len(dataset)), lambda sample: sample.get("label")))
        known = {*self.listed, *map(class_name, getattr(dataset, "classes", ()))}
        form = form_of(labels, known)
        if form == "words" and not self.listed:
            log.warning(
                "Spaces are taken to part the tags, as no label has a comma. If a tag has several "
                "words, name the tags in Global.label_list"
            )
        if self.listed or form != "row":
            names = self.listed or derive_classes(dataset, lambda s: names_in(s.get("label"), form))
        else:
            names = [str(place) for place in range(row_length(labels))]
            log.warning("The labels are rows of 0 and 1. Name their places in Global.label_list")
        if not names:
            raise UserError("No training image has a tag. Write them as `path<TAB>tag, tag`.")
        if form != "row" and not known and len(names) > 1 and all(map(_MARK.fullmatch, names)):
            raise UserError(
                f"The only tags are {listing(names)}, which look like marks of yes and no. Give "
                "every image a row of 0 and 1 of the same length, or write its tags' names. If "
                "these are their names, put them in Global.label_list."
            )
        return {"classes": names, "tags_written_as": form}

    def find_classes(self, dataset: Dataset) -> list[list[str]] | None:
        def tags(sample: Sample) -> Iterable[object]:
            if (row := row_of(label := sample.get("label"))) and set(row) <= {0, 1}:
                return np.flatnonzero(row)
            return " ".join(pieces_of(label)).split()

        return classes_by_sample(dataset, tags, 100_000)

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        shared = inspection.shared
        self._encoder = TagLabelEncode(shared["classes"], shared["tags_written_as"])
        self._rows: dict[Path, bytes] = {}
        inspection.counts.update(dict.fromkeys(shared["classes"], 0))
        super().check(samples, inspection)
        check_classes(inspection, inspection.counts, "image")

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        take_notes(sample, inspection.problems)
        row, image = self._encoder.row(sample), sample["image"]
        inspection.counts.update(compress(self._encoder.names, row))
        if isinstance(image, Path) and self._rows.setdefault(image, row.tobytes()) != row.tobytes():
            raise UserError(
                f"{source_of(sample)}: {image.name} is listed again, with other tags. Put all of "
                "an image's tags on one line, with commas between them."
            )

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        return image, ", ".join(compress(inspection.shared["classes"], sample["label"]))

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        weights = super().adapt_weights(weights, theirs, model, ours)
        return carry_classes(weights, theirs.get("classes"), model, ours["classes"], axis=-1)

    def describe(self, prediction: Prediction) -> str:
        scores = prediction["scores"]
        return ", ".join(f"{tag} ({scores[tag]:.2f})" for tag in prediction["tags"]) or "no tags"

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        image = decode(sample["image"])
        save_picture(captioned(image, ", ".join(prediction["tags"]) or "no tags"), stem)

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        """Write the tags in brackets, so that an image without any still has a label."""
        add_to_list(sample, f"[{', '.join(prediction['tags'])}]", folder, name)
