"""A folder per class, and recognising it or label lists in a `--data` folder."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from taskkit import BadSample, Layout, Lines, Node, Sample, Shared, UserError, counted, listing
from taskkit_plugins.cls.labels import label_of
from taskkit_plugins.vision.find_lists import find_lists, no_labels, spaced
from taskkit_plugins.vision.image_sets import find_image_sets, listed
from taskkit_plugins.vision.labels import class_name, readable
from taskkit_plugins.vision.layouts import (
    Finder,
    Reading,
    assign_splits,
    choose,
    left_out,
    split_of,
)
from taskkit_plugins.vision.lists import SimpleDataSet
from taskkit_plugins.vision.pairs import Pair
from taskkit_plugins.vision.paths import (
    files_under,
    holds_images,
    images_under,
    is_image,
    is_junk,
    walk,
)
from taskkit_plugins.vision.text_data import TextFormat

log = logging.getLogger("taskkit")

ClassFormat = Literal["folders", "table", TextFormat]

_SAMPLED = 200
_TABLES = (".csv", ".json", ".tsv", ".txt", ".xlsx")
_NO_CLASS = re.compile(r"(jpeg)?images|imgs?", re.IGNORECASE)
_KEYS = "data_dir and image_set of a ClassFolders in Train.dataset and Eval.dataset"


class ClassFolders:
    """The images at any depth under each subfolder of `data_dir`, labelled with its name: all of
    them, or those that the file `image_set` lists."""

    def __init__(
        self, data_dir: str, image_set: str | None = None, encoding: Shared[str | None] = None
    ) -> None:
        self._root = Path(data_dir).expanduser()
        if not self._root.is_dir():
            raise UserError(f"{self._root} is not a folder. Name one with a subfolder per class.")
        self._files: list[str] = []
        unused: list[str] = []
        for folder in _subfolders(self._root):
            # One by one, as two may link to one place.
            files = [file.as_posix() for file in files_under(self._root, folder.name)]
            self._files += filter(is_image, files)
            unused += [file for file in files if not is_image(file)] if files else [folder.name]
        unused += _loose_images(self._root)
        if unused:
            log.warning(
                f"{self._root}: not used, as they are not images inside a class folder: "
                f"{listing(unused, 3)}"
            )
        if image_set:
            pairs = listed(_pairs(self._files), Lines(self._root / image_set, encoding))
            self._files = [pair.path.as_posix() for pair in pairs]

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Sample:
        file = self._files[index]
        if "/" not in file:  # the place of a line in `image_set`
            raise BadSample("no image of this name is in the data folder; add it", file)
        source = f"{self._root.name}/{file}"
        return {"image": self._root / file, "label": file.split("/")[0], "meta": {"source": source}}

    def groups(self) -> list[str]:
        return [class_name(file) for file in self._files]


def _pairs(files: Iterable[str | Path]) -> list[Pair]:
    """An image's path is its label, too."""
    return [Pair(path, path) for path in map(Path, files)]


def find_class_data(folder: Path, encoding: str | None, label_format: ClassFormat | None) -> Layout:
    finders: dict[str, Finder] = {"list": _lists, "table": _table, "folders": find_folders}
    if label_format is None and (lists := _lists(folder, encoding)):
        finders |= {"list": lambda *_: lists, "folders": partial(_rival_folders, lists)}
    return choose(folder, finders, label_format, encoding) or no_labels(
        folder,
        label_format or "class",
        "a folder per class (cat/1.jpg, or train/cat/1.jpg), a list such as train.txt with lines "
        "of `path label`, or a CSV file of just the two columns `path,label`",
    )


def _lists(folder: Path, encoding: str | None) -> Reading | None:
    lists = find_lists(folder, "text", encoding)
    return lists and spaced(lists, encoding)


def _table(folder: Path, encoding: str | None) -> Reading | None:
    table = find_lists(folder, "words", encoding)
    return table and replace(table, description=table.description.replace("ICDAR word", "label"))


def listed_labels(lists: Reading, encoding: str | None) -> list[tuple[Path, str]]:
    """Some of the first list's images, with their labels."""
    node = next(iter(spaced(lists, encoding).splits.values()))
    lines = SimpleDataSet(node["data_dir"], node["label_file_list"], node["delimiter"], encoding)
    some = range(0, len(lines), len(lines) // _SAMPLED + 1)
    return list(readable(lines, some, lambda sample: (sample["image"], label_of(sample))))


def _rival_folders(lists: Reading, folder: Path, encoding: str | None) -> Reading | None:
    """Folders that sort the listed images as the lists do are no rival. Others may be mere
    storage, so more images never make them win."""
    if not (folders := find_folders(folder, encoding)):
        return None
    root = Path(next(iter(folders.splits.values()))["data_dir"]).resolve()
    links = {
        (image.relative_to(root).parts[0], label)
        for image, label in listed_labels(lists, encoding)
        if image.is_relative_to(root)
    }
    if len(links) == len(dict(links)) == len(set(dict(links).values())):
        return None
    return replace(folders, labelled=lambda: min(folders.labelled(), lists.labelled()))


def find_folders(folder: Path, encoding: str | None) -> Reading | None:
    """Class folders, split by folders above them or by lists of names, or not at all."""
    top = _unwrapped(folder)
    children = _with_images(top)
    named = [child for child in children if split_of(Path(child.name))]
    # A folder called train that holds images itself is a class, as among vehicles.
    sources = [child for child in named if _with_images(child)]
    if len(named) == 1 and len(children) > 1 and _loose_images(named[0]):
        sources = []
    if not children or (len(named) == len(children) and not sources):
        return None
    sources = [source for source in sources if _has_classes(_unwrapped(source))] or sources
    chosen = assign_splits(top, sources, _KEYS) if sources else {"train": top}
    roots = {split: _unwrapped(source) for split, source in chosen.items()}
    if not all(map(_has_classes, roots.values())):
        return None
    splits: dict[str, Node] = {}
    described = []
    for split, root in roots.items():
        _refuse_copies(classes := _with_images(root))
        splits[split] = {"name": "ClassFolders", "data_dir": str(root)}
        described.append(f"{root.relative_to(folder)}/ ({split}, {len(classes)} classes)")
    images = [] if sources else [image.relative_to(folder) for image in _classified(roots["train"])]
    sets = find_image_sets(folder, _pairs(images), encoding, _KEYS) if images else {}
    whole = splits.get("train", {})
    for split, (path, pairs) in sets.items():
        splits[split] = whole | {"image_set": str(path.absolute())}
        size = counted(len(pairs), "image")
        described.append(f"split by {path.relative_to(folder)} ({split}, {size})")
    used = {pair.image for _, pairs in sets.values() for pair in pairs}
    tables = [
        parent / name
        for parent, names in walk(folder, len(top.relative_to(folder).parts) + 1)
        for name in names
        if name.lower().endswith(_TABLES)
        and (parent == top or split_of(Path(name)))
        and Path(name).stem not in [path.stem for path, _ in sets.values()]
    ]
    spare = {
        "no splits with class folders": [at for at in children if sources and at not in sources],
        "in no split": [folder / image for image in images if sets and image not in used],
        "no lists with lines of `path label`": tables,
    }
    description = f"class folders in {', '.join(described)}"

    def labelled() -> int:
        return len(used) or sum(len(_classified(root)) for root in roots.values())

    return Reading(description, splits, left_out(folder, spare), labelled)


def _classified(root: Path) -> list[Path]:
    return [image for child in _with_images(root) for image in images_under(child)]


def _has_classes(folder: Path) -> bool:
    """A folder called `images` is unlabelled, or lies beside the labels of another task."""
    return not any(_NO_CLASS.fullmatch(child.name) for child in _with_images(folder))


def _refuse_copies(classes: list[Path]) -> None:
    """Some archives hold all the class folders a second time, in a folder among them."""
    names = {child.name for child in classes}
    for child in classes if len(classes) > 2 else ():
        if {inner.name for inner in _with_images(child)} == names - {child.name}:
            raise UserError(
                f"{child} holds the same class folders as {child.parent}, so it is a copy of the "
                f"data and no class. Remove it, or use --data {child}."
            )


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_junk(path.name))


def _loose_images(folder: Path) -> list[str]:
    return [name for _, names in walk(folder, depth=0) for name in names if is_image(name)]


def _with_images(folder: Path) -> list[Path]:
    return list(filter(holds_images, _subfolders(folder)))


def _unwrapped(folder: Path) -> Path:
    """Archives often wrap their content in one more folder."""
    while len(inside := _with_images(folder)) == 1 and not _loose_images(inside[0]):
        folder = inside[0]
    return folder
