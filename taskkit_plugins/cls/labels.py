"""Class names: where they come from, and how labels become indices."""

import logging
import re
from collections import Counter
from collections.abc import Iterable

from taskkit import BadSample, Context, Dataset, Sample, Shared, SkipSample, UserError, listing
from taskkit_plugins.vision.labels import class_name
from taskkit_plugins.vision.task import source_of

log = logging.getLogger("taskkit")

ListedClasses = list[str | int] | None
_INTEGER = re.compile(r"-?[0-9]{1,18}")


def listed_classes(label_list: ListedClasses) -> list[str]:
    names = [class_name(label) for label in label_list or []]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"label_list names {listing(repeated)} more than once; keep one of each.")
    if len(names) == 1:
        raise UserError("label_list needs two classes or more; set it to null to derive them.")
    return names


def count_labels(dataset: Dataset, indices: Iterable[int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for index in indices:
        try:
            counts[_label_of(dataset[index])] += 1
        except SkipSample:
            continue  # the check before training counts and names it
    return counts


def classes_of(dataset: Dataset) -> list[str]:
    """The dataset's `classes` if it has them, else its labels; numbers sort by value."""
    names = [class_name(label) for label in getattr(dataset, "classes", [])]
    if not names:
        names = sorted(count_labels(dataset, range(len(dataset))))
        if all(map(_INTEGER.fullmatch, names)):
            names.sort(key=int)
    if len(names) < 2:
        found = f"only the class {names[0]}" if names else "no labels"
        raise UserError(
            f"The training data has {found}. A classifier needs two classes or more: "
            "a folder for each, or a list with lines of `path label`."
        )
    log.info(f"{len(names)} classes: {listing(names)}")
    if len(names) > max(20, len(dataset) / 2):
        log.warning("Most classes have a single image. Are these labels really class names?")
    spellings = Counter(map(_loosely, names))
    if alike := [name for name in names if spellings[_loosely(name)] > 1]:
        log.warning(f"These count as different classes; respell any that are not: {listing(alike)}")
    return names


def _loosely(name: str) -> str:
    return re.sub(r"^0+(?=\d)|\.0+$", "", name.strip("\"'").casefold())


def _label_of(sample: Sample) -> str:
    if sample.get("label") is None or not (name := class_name(sample["label"])):
        raise BadSample("the label is empty; give the image a class, or remove it")
    return name


class ClsLabelEncode:
    """Turns `label` into its class's index.

    Where `label_list` holds words only, a label may also be a position in it, counted from 0.
    """

    skip_in_prediction = True

    def __init__(
        self, class_names: Shared[list[str]], label_list: Shared[ListedClasses] = None
    ) -> None:
        self.names = class_names
        self.indices = {name: index for index, name in enumerate(class_names)}
        listed = listed_classes(label_list)
        self.numbered = [] if any(map(_INTEGER.fullmatch, listed)) else listed

    def index(self, sample: Sample) -> int:
        name = _label_of(sample)
        if self.numbered and _INTEGER.fullmatch(name):
            if not 0 <= int(name) < len(self.numbered):  # then every other id is suspect as well
                raise UserError(
                    f"The label {name} of {source_of(sample)} is no position in Global.label_list, "
                    f"which runs from 0 to {len(self.numbered) - 1}. Renumber the labels, or set "
                    "the key to null to use the ids as names."
                )
            name = self.numbered[int(name)]
        if name not in self.indices:
            raise BadSample(
                f"the label is none of the model's classes ({listing(self.names)}); correct it, or "
                "add its class to the training data and to Global.label_list if that is set",
                repr(name),
            )
        return self.indices[name]

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return {**sample, "label": self.index(sample)}
