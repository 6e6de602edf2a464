"""A folder per class, and recognising it or label lists in a `--data` folder."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from taskkit import Layout, Node, Sample, UserError, listing
from taskkit_plugins.vision.find_lists import find_lists, near_miss, spaced
from taskkit_plugins.vision.labels import class_name
from taskkit_plugins.vision.layouts import assign_splits, split_of
from taskkit_plugins.vision.paths import is_image, is_junk, walk

log = logging.getLogger("taskkit")

_TABLES = (".csv", ".json", ".tsv", ".txt", ".xlsx")
_NO_CLASS = re.compile(r"(jpeg)?images|imgs?", re.IGNORECASE)
_KEYS = "Train.dataset and Eval.dataset to {name: ClassFolders, data_dir}, without --data"


class ClassFolders:
    """The images at any depth under each subfolder of `data_dir`, labelled with its name."""

    def __init__(self, data_dir: str) -> None:
        self._root = Path(data_dir).expanduser()
        if not self._root.is_dir():
            raise UserError(f"{self._root} is not a folder. Name one with a subfolder per class.")
        self._files: list[str] = []
        unused: list[str] = []
        for folder in _subfolders(self._root):
            files = [
                (parent / name).relative_to(self._root).as_posix()
                for parent, names in walk(folder)  # one by one, as two may link to one place
                for name in names
            ]
            self._files += filter(is_image, files)
            unused += [file for file in files if not is_image(file)] if files else [folder.name]
        unused += _loose_images(self._root)
        if unused:
            log.warning(
                f"{self._root}: not used, as they are not images inside a class folder: "
                f"{listing(unused, 3)}"
            )

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Sample:
        file = self._files[index]
        source = f"{self._root.name}/{file}"
        return {"image": self._root / file, "label": file.split("/")[0], "meta": {"source": source}}

    def groups(self) -> list[str]:
        return [class_name(file) for file in self._files]


def find_class_data(folder: Path, encoding: str | None) -> Layout:
    lists = find_lists(folder, "text", encoding)
    layout = spaced(lists, encoding) if lists else find_folders(folder)
    if layout is None and (table := find_lists(folder, "words", encoding)):
        layout = replace(table, description=table.description.replace("ICDAR word", "label"))
    if layout is None:
        raise UserError(
            f"{folder}: found no classes. Put the images in a folder per class (cat/1.jpg, or "
            "train/cat/1.jpg), or add a list such as train.txt with lines of `path label`."
            + near_miss(folder)
        )
    return layout


def find_folders(folder: Path) -> Layout | None:
    """Class folders, with or without split folders above them."""
    top = _unwrapped(folder)
    children = _with_images(top)
    named = [child for child in children if split_of(Path(child.name))]
    # A folder called train that holds images itself is a class, as among vehicles.
    sources = [child for child in named if _with_images(child)]
    if len(named) == 1 and len(children) > 1 and _loose_images(named[0]):
        sources = []
    if not children or (len(named) == len(children) and not sources):
        return None
    chosen = assign_splits(top, sources, _KEYS) if sources else {"train": top}
    splits: dict[str, Node] = {}
    described = []
    for split, source in chosen.items():
        root = _unwrapped(source)
        classes = _with_images(root)
        if any(_NO_CLASS.fullmatch(child.name) for child in classes):
            return None  # images beside masks or annotations: another task's data
        _refuse_copies(classes)
        splits[split] = {"name": "ClassFolders", "data_dir": str(root)}
        described.append(f"{root.relative_to(folder)}/ ({split}, {len(classes)} classes)")
    spare = [child.name for child in children if sources and child not in sources]
    unused = [f"no splits with class folders: {listing(spare)}"] if spare else []
    tables = [
        (parent / name).relative_to(folder)
        for parent, names in walk(folder, len(top.relative_to(folder).parts))
        for name in names
        if name.lower().endswith(_TABLES) and (parent == top or split_of(Path(name)))
    ]
    if tables:
        unused.append(f"no lists with lines of `path label`: {listing(tables)}")
    return Layout(f"class folders in {', '.join(described)}", splits, unused)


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
    return [
        child
        for child in _subfolders(folder)
        if any(is_image(name) for _, names in walk(child) for name in names)
    ]


def _unwrapped(folder: Path) -> Path:
    """Archives often wrap their content in one more folder."""
    while len(inside := _with_images(folder)) == 1 and not _loose_images(inside[0]):
        folder = inside[0]
    return folder
