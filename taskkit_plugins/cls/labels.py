"""Class names: where they come from, and how labels become indices."""

import filecmp
from pathlib import Path

from taskkit import (
    BadSample,
    Context,
    Dataset,
    Problems,
    Sample,
    Shared,
    SkipSample,
    UserError,
    counted,
    listing,
    log,
)
from taskkit_plugins.vision.labels import (
    INTEGER,
    ClassList,
    class_name,
    derive_classes,
    listed_classes,
    readable,
    source_of,
)


def classes_of(dataset: Dataset) -> list[str]:
    names = derive_classes(dataset, lambda sample: [label_of(sample)])
    if len(names) < 2:
        found = f"only the class {names[0]}" if names else "no labels"
        faults: list[SkipSample] = []
        list(readable(dataset, range(len(dataset)), label_of, faults))
        if faults:
            found += f", and {counted(len(faults), 'sample')} cannot be read (first: {faults[0]})"
        raise UserError(
            f"The training data has {found}. A classifier needs two classes or more: "
            "a folder for each, or a list with lines of `path label`."
        )
    if len(names) > max(20, len(dataset) / 2):
        log.warning("Most classes have a single image. Are these labels really class names?")
    return names


def label_of(sample: Sample) -> str:
    if sample.get("label") is None or not (name := class_name(sample["label"])):
        raise BadSample("the label is empty; give the image a class, or remove it")
    return name


class SeveralClasses:
    """Finds images that are listed under several classes, or copied into several folders."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._first: dict[tuple[str, int], tuple[str, str, str]] = {}

    def add(self, sample: Sample, name: str) -> None:
        if not isinstance(image := sample["image"], Path):
            return
        key, source = (image.name, image.stat().st_size), source_of(sample)
        file, other, place = self._first.setdefault(key, (str(image), name, source))
        if other != name and filecmp.cmp(file, image, shallow=False):
            self._problems.add(
                "an image has several classes, which contradict each other. Keep one class for "
                "each image, or learn several tags with -c tags_vit.yml",
                f"{place} ({other}) = {source} ({name})",
            )


class ClsLabelEncode:
    """Turns `label` into its class's index.

    Where `label_list` holds words only, a label may also be a position in it, counted from 0.
    """

    skip_in_prediction, reads_pixels = True, False

    def __init__(self, classes: Shared[list[str]], label_list: Shared[ClassList] = None) -> None:
        self.names = classes
        self.indices = {class_name(name): index for index, name in enumerate(classes)}
        listed = listed_classes(label_list)
        self.numbered = [] if any(map(INTEGER.fullmatch, listed)) else listed

    def index(self, sample: Sample) -> int:
        name = label_of(sample)
        if self.numbered and INTEGER.fullmatch(name):
            if not 0 <= int(name) < len(self.numbered):  # then every other id is suspect as well
                raise UserError(
                    f"The label {name} of {source_of(sample)} is no position in Global.label_list, "
                    f"which runs from 0 to {len(self.numbered) - 1}. Renumber the labels, or set "
                    "the key to null to use the ids as names."
                )
            name = self.numbered[int(name)]
        number = sample.get("meta", {}).get("number")
        if name not in self.indices and number in self.indices:  # trained without the names' file
            name = number
        if name not in self.indices:
            raise BadSample(
                f"the label is none of the model's classes ({listing(self.names)}); correct it, or "
                "add its class to the training data and to Global.label_list if that is set",
                repr(name),
            )
        return self.indices[name]

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        return {**sample, "label": self.index(sample)}
