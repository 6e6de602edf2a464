"""Label lists: a line per image, with its path, a tab and its label."""

import re
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field

from taskkit import Lines, Node, Sample, Shared
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder
from taskkit_plugins.vision.discover.paths import IMAGE_NAME, tidy
from taskkit_plugins.vision.formats.base import place_of
from taskkit_plugins.vision.formats.indexed import IndexedFormat, Locator
from taskkit_plugins.vision.formats.list_lines import (
    WORD_ENTRY,
    LabelList,
    WordList,
    find_beside,
    find_listed,
    is_one_cell,
    unquoted,
)
from taskkit_plugins.vision.labels.classes import class_name
from taskkit_plugins.vision.labels.samples import spaced, spread

ENTRY = re.compile(rf"\s*({IMAGE_NAME})[ \t]+(\S.*)", re.IGNORECASE)
_ENTRY_OR_BLANK = re.compile(rf"\s*({IMAGE_NAME})(?:[ \t]+(?=\S)| *\t)(.*)", re.IGNORECASE)
_NAME = re.compile(rf"\s*({IMAGE_NAME})(?![^ \t,;])", re.IGNORECASE)
_REGIONS = re.compile(r"\"?\[\s*(\{|\]\"?\s*$)")
_CROP_NUMBER = re.compile(r"_crop_\d+(?=\.\w+$)")  # PPOCRLabel's crops of one page
_NUMBERS = re.compile(r"(?!\d{1,3}(,\d{3})+\s*$)-?\d[\d.]*([ ,]+-?\d[\d.]*){3,}[ ,]*")
_LABELS_SAMPLED = 200


class SimpleDataSet(IndexedFormat):
    """The images of one or more label lists. Labels are passed on as written."""

    title, unit, suffixes = "label lists", "line", (".txt", ".tsv", ".csv", ".list", ".lst")
    expected = "a list with lines of `path<TAB>text` (for another separator, set its delimiter)"
    keys = "label_file_list and data_dir under Train.dataset and Eval.dataset, without --data"
    kind: ClassVar[str] = "text"
    """What follows the path in the lists that `find` takes: `regions`, `words` or other `text`."""
    blank_labels: ClassVar[bool] = False
    """Whether an image's label may be nothing, or `[]`."""
    list_type, separators = LabelList, ""

    def __init__(
        self,
        data_dir: str,
        label_file_list: Annotated[list[str], Field(min_length=1)] | str,
        delimiter: Annotated[str, Field(min_length=1)] = "\t",
        encoding: Shared[str | None] = None,
    ) -> None:
        files = [label_file_list] if isinstance(label_file_list, str) else label_file_list
        root = Path(data_dir).expanduser()
        self._lists = [
            self.list_type(
                Lines(Path(file).expanduser(), encoding, self.separators), root, delimiter
            )
            for file in files
        ]
        self.part_sizes = [len(part) for part in self._lists]
        self._starts = [0, *accumulate(self.part_sizes)]
        names = [Path(file).name for file in files]
        self._names = names if len(set(names)) == len(names) else files

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> Sample:
        at, row = place_of(index, self._starts)
        part = self._lists[at]
        number, name, label = part.entry(row)
        return {
            "image": part.find(name) or part.root / tidy(name),
            "label": label,
            "meta": {"source": f"{self._names[at]}:{number}"},
        }

    def digest(self) -> str:
        return " ".join(part.lines.digest() for part in self._lists)

    def groups(self) -> list[str]:
        """Each sample's page, so that an image listed twice is not on both sides of a split."""
        return [
            _CROP_NUMBER.sub("", tidy(part.entry(index)[1]))
            for part in self._lists
            for index in range(len(part))
        ]

    @classmethod
    def recognises(cls, head: str) -> bool:
        return _kind_of(head, cls.blank_labels) == cls.kind

    @classmethod
    def names(cls, file: Path, folder: Folder, some: bool = False) -> tuple[list[str], int]:
        form = WORD_ENTRY if cls.kind == "words" else _ENTRY_OR_BLANK if cls.blank_labels else ENTRY
        lines = Lines(file, folder.encoding)
        rows = spread(range(len(lines)), SAMPLED) if some else range(len(lines))
        return [entry[1] for at in rows if (entry := form.match(lines[at][1]))], len(lines)

    @classmethod
    def named_files(cls, file: Path, folder: Folder) -> list[str]:
        entries = (_NAME.match(line) for _, line in Lines(file, folder.encoding))
        return [entry[1] for entry in entries if entry]

    @classmethod
    def locator(cls, file: Path, root: Path, names: list[str], folder: Folder) -> Locator:
        return partial(find_listed, file, root)

    @classmethod
    def _image_root(cls, file: Path, every: list[str], folder: Folder) -> Path | None:
        """In a copy of PPOCRLabel's folder, the paths as written lead to the original's images."""
        named = {tidy(name).partition("/")[0] for name in every}
        moved = len(named) == 1 and file.parent.name not in named
        if moved and any(find_beside(file, name) for name in every):
            return file.parent
        return super()._image_root(file, every, folder)

    @classmethod
    def node_of(cls, file: Path, root: Path, folder: Folder) -> Node:
        return cls.node(data_dir=str(root), label_file_list=[str(file)])


class SpacedList(SimpleDataSet):
    """The images of one or more label lists. Labels are passed on as written."""

    expected = "a list such as train.txt with lines of `path label`"

    @classmethod
    def node_of(cls, file: Path, root: Path, folder: Folder) -> Node:
        """Name a space as the delimiter if it is one, so that a missing image's line splits."""
        lines = Lines(file, folder.encoding)
        rows = spread(range(len(lines))[::-1], SAMPLED)
        tabs = any("\t" in lines[at][1].strip() for at in rows)
        return super().node_of(file, root, folder) | {"delimiter": "\t" if tabs else " "}

    @classmethod
    def some_labels(cls, folder: Folder) -> list[tuple[Path, str]]:
        """Some images of the folder's first list, with their labels."""
        if not (lists := cls.find(folder)):
            return []
        node = next(iter(lists.splits.values()))
        lines = cls(node["data_dir"], node["label_file_list"], node["delimiter"], folder.encoding)
        samples = spaced(lines, _LABELS_SAMPLED)
        return [(s["image"], name) for s in samples if (name := class_name(s["label"]))]


class QuotedList(SimpleDataSet):
    """The images of ICDAR's word lists, whose lines are `word_1.png, "text"`."""

    title, kind = "ICDAR word lists", "words"
    expected = 'a list with lines of `word_1.png, "text"`'
    list_type, separators = WordList, ",;"


def _are_numbers(entries: list[re.Match[str]]) -> bool:
    """Whether spaces set boxes, landmarks or attributes after the paths, and no texts.

    The numbers of cards and telephones differ from those: they are grouped alike on every line.
    """
    rows = [entry[2] for entry in entries if "\t" not in entry[0] and _NUMBERS.fullmatch(entry[2])]
    groupings = {re.sub(r"\d", "0", row.strip()) for row in rows}
    return 2 * len(rows) > len(entries) and len(groupings) > 1


def _kind_of(head: str, blank_labels: bool) -> str | None:
    lines = [line for line in re.split(r"[\r\n]+", head) if line.strip()][:SAMPLED]
    words = [entry for entry in map(WORD_ENTRY.match, lines) if entry]
    if words and 2 * len(words) >= len(lines):
        # Other tables, such as ICDAR's list of each word's place on its page, have more columns.
        cells = sum(map(is_one_cell, words))
        return "words" if 2 * cells > len(words) else None
    entries = list(filter(None, map((_ENTRY_OR_BLANK if blank_labels else ENTRY).match, lines)))
    labels = [entry[2] for entry in entries]
    if not labels or 2 * len(labels) < len(lines):
        return None
    if _are_numbers(entries):
        return None
    regions = sum(bool(_REGIONS.match(text)) for text in labels if "{" in text or not blank_labels)
    if 2 * regions >= len(labels):
        return "regions"
    is_table = all("\t" in label.strip() and unquoted(label, True) == label for label in labels)
    return None if is_table else "text"
