"""Label lists whose labels are numbers that stand for the lines of another file."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt

from taskkit import BadSample, Lines, Sample, Shared, UserError
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.formats.base import Reading
from taskkit_plugins.vision.formats.legend import find_legends, read_legend
from taskkit_plugins.vision.formats.lists import SimpleDataSet, SpacedList

_NUMBER = re.compile(r"\d{1,9}", re.ASCII)


class _Numbered(SpacedList):
    def __init__(
        self,
        data_dir: str,
        label_file_list: Annotated[list[str], Field(min_length=1)] | str,
        names_file: str,
        delimiter: Annotated[str, Field(min_length=1)] = "\t",
        numbers: list[NonNegativeInt] | None = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        super().__init__(data_dir, label_file_list, delimiter, encoding)
        self.named = self.read_names(Path(names_file).expanduser(), encoding)
        if numbers:
            self.named = dict(zip(numbers, self.named.values(), strict=False))

    @staticmethod
    def read_names(path: Path, encoding: str | None) -> dict[int, str]:
        raise NotImplementedError

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        written = sample["label"].strip()
        if not _NUMBER.fullmatch(written) or int(written) not in self.named:
            cause = "the label is not the number of a line in names_file; correct it"
            raise BadSample(cause, sample["meta"]["source"])
        sample["meta"]["number"] = written
        return sample | {"label": self.named[int(written)]}

    @classmethod
    def through(cls, lists: Reading, names: Path, folder: Folder, **keys: object) -> Reading:
        """The same lists, with their numbers looked up in `names`."""
        extra = cls.node(names_file=str(names), **keys)
        return replace(
            lists,
            description=f"{lists.description}; numbering the lines of {folder.shown([names])}",
            splits={split: node | extra for split, node in lists.splits.items()},
            used=lists.used and (lambda: [names, *lists.used()]),  # type: ignore[misc]
        )


class ClassNumbers(_Numbered):
    """Lists of `path number`, with the classes' names in `names_file`. `numbers` gives each name's
    number, if the file does not and they do not count from 0."""

    @staticmethod
    def read_names(path: Path, encoding: str | None) -> dict[int, str]:
        legend = read_legend(path, encoding)
        numbers = legend.numbers or range(len(legend.names))
        return dict(zip(map(int, numbers), legend.names, strict=True))

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """Find lists of classes, and a file of names if one fits all of their numbers."""
        lists, legend = SpacedList.variant("SimpleDataSet").find(folder), None
        if not lists or folder.keys.get("label_list") or not _all_numbers(folder):
            return lists
        with suppress(UserError):  # then it is named as unused
            for file in find_legends(folder)[:1]:
                legend = read_legend(file, folder.encoding)
        if not legend:
            return lists
        files = [
            Lines(node["label_file_list"][0], folder.encoding) for node in lists.splits.values()
        ]
        ends = {line.split()[-1].strip('"') for lines in files for _, line in lines}
        used, count = set(map(int, filter(_NUMBER.fullmatch, ends))), len(legend.names)
        numbers = legend.numbers or legend.counted(used)
        if not legend.numbers and 0 not in used and numbers[-1] == count - 1:
            numbers = list(range(1, count + 1)) if count in used else []  # or it is unclear
        if not used <= set(numbers):
            return lists
        stated = legend.numbers or numbers == list(range(count))
        return cls.through(
            lists, Path(legend.source), folder, **{} if stated else {"numbers": numbers}
        )


class WordNumbers(_Numbered):
    """Lists of `path number`, where the number is a line of the lexicon `names_file`, from 0. The
    word takes its letter case from the image's name, as in MJSynth."""

    expected = SimpleDataSet.expected

    @staticmethod
    def read_names(path: Path, encoding: str | None) -> dict[int, str]:
        return {number - 1: line.strip() for number, line in Lines(path, encoding)}

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        cased = _in_name(sample["label"], sample["image"])
        return sample | {"label": cased or sample["label"]}

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """Find lists of texts, and a lexicon if the images' names bear out its words."""
        lists = SimpleDataSet.find(folder)
        if not lists or not (numbered := _all_numbers(folder)):
            return lists
        for file in folder.named(r".*(lexicon|words|vocab|dict).*\.txt", depth=2):
            words = {} if SimpleDataSet.claims(file) else cls.read_names(file, folder.encoding)
            if not all(number in words for _, number in numbered):
                continue
            if all(_in_name(words[number], image) for image, number in numbered):
                return cls.through(lists, file, folder)
            if max(map(len, words.values())) > 1:  # and so no dictionary of characters
                doubt = (
                    "the labels are numbers, which may stand for its words; if so, list the words"
                )
                return replace(lists, spare={**lists.spare, doubt: [file]})
        return lists


def _in_name(word: str, image: Path) -> str | None:
    return next((part for part in image.stem.split("_") if part.lower() == word.lower()), None)


def _all_numbers(folder: Folder) -> list[tuple[Path, int]]:
    """Some images of the first list with their numbers, or none if a label is no number."""
    labels = SpacedList.some_labels(folder)
    numbered = all(_NUMBER.fullmatch(label) for _, label in labels)
    return [(image, int(label)) for image, label in labels if numbered]
