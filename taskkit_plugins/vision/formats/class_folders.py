"""A folder of images per class."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from taskkit import BadSample, Lines, Node, Sample, Shared, UserError, counted, listing
from taskkit_plugins.vision.discover.choice import Format, Reading, left_out
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.image_sets import find_image_sets, listed
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.discover.splits import assign_splits, split_of
from taskkit_plugins.vision.formats.lists import SpacedList
from taskkit_plugins.vision.labels.classes import class_name

log = logging.getLogger("taskkit")

_TABLES = r".*\.(csv|json|tsv|txt|xlsx)"
_NO_CLASS = re.compile(r"(jpeg)?images|imgs?", re.IGNORECASE)
_KEYS = "data_dir and image_set of a ClassFolders in Train.dataset and Eval.dataset"


class ClassFolders(Format):
    """The images at any depth under each subfolder of `data_dir`, labelled with its name: all of
    them, or those that the file `image_set` lists."""

    title, expected = "class folders", "a folder per class (cat/1.jpg, or train/cat/1.jpg)"

    def __init__(
        self, data_dir: str, image_set: str | None = None, encoding: Shared[str | None] = None
    ) -> None:
        self._root = Path(data_dir).expanduser()
        if not self._root.is_dir():
            raise UserError(f"{self._root} is not a folder. Name one with a subfolder per class.")
        self._files: list[str] = []
        unused: list[str] = []
        folder = Folder(self._root)
        for child in folder.subfolders(self._root):  # one by one, as two may link to one place
            files = [file.as_posix() for file in folder.files(child.name)]
            self._files += filter(is_image, files)
            unused += [file for file in files if not is_image(file)] if files else [child.name]
        unused += [image.name for image in folder.images(depth=0)]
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

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        """Find class folders, unless lists sort the images in the same way.

        Beside lists, folders may be mere storage, so more images never make them win.
        """
        folders = _find(folder)
        if not folders or folder.label_format or not (lists := SpacedList.find(folder)):
            return folders
        root = Path(next(iter(folders.splits.values()))["data_dir"])
        links = {
            (image.relative_to(root).parts[0], label)
            for image, label in SpacedList.some_labels(folder)
            if image.is_relative_to(root)
        }
        if len(links) == len(dict(links)) == len(set(dict(links).values())):
            return None
        return replace(folders, labelled=lambda: min(folders.labelled(), lists.labelled()))


def _pairs(files: Iterable[str | Path]) -> list[Pair]:
    """An image's path is its label, too."""
    return [Pair(path, path) for path in map(Path, files)]


def _find(folder: Folder) -> Reading | None:
    """Find class folders, split by folders above them or by lists of names, or not at all."""
    home, top = folder.root, _unwrapped(folder, folder.root)
    children = _with_images(folder, top)
    named = [child for child in children if split_of(Path(child.name))]
    # A folder called train that holds images itself is a class, as among vehicles.
    sources = [child for child in named if _with_images(folder, child)]
    if len(named) == 1 and len(children) > 1 and any(folder.images(named[0], depth=0)):
        sources = []
    if not children or (len(named) == len(children) and not sources):
        return None
    sources = [at for at in sources if _has_classes(folder, _unwrapped(folder, at))] or sources
    chosen = assign_splits(folder, sources, _KEYS) if sources else {"train": top}
    roots = {split: _unwrapped(folder, source) for split, source in chosen.items()}
    if not all(_has_classes(folder, root) for root in roots.values()):
        return None
    splits: dict[str, Node] = {}
    described, images = [], []
    for split, root in roots.items():
        _refuse_copies(folder, classes := _with_images(folder, root))
        splits[split] = ClassFolders.node(data_dir=str(root))
        described.append(f"{root.relative_to(home)}/ ({split}, {len(classes)} classes)")
        images += [image for at in classes for image in folder.files(at) if is_image(image)]
    sets = {} if sources else find_image_sets(folder, _pairs(images), _KEYS)
    whole = splits.get("train", {})
    for split, (path, pairs) in sets.items():
        splits[split] = whole | {"image_set": str(path.absolute())}
        size = counted(len(pairs), "image")
        described.append(f"split by {path.relative_to(home)} ({split}, {size})")
    used = {pair.image for _, pairs in sets.values() for pair in pairs}
    tables = [
        file
        for file in folder.named(_TABLES, len(top.relative_to(home).parts) + 1)
        if (file.parent == top or split_of(Path(file.name)))
        and file.stem not in [path.stem for path, _ in sets.values()]
    ]
    spare = {
        "no splits with class folders": [at for at in children if sources and at not in sources],
        "in no split": [home / image for image in images if sets and image not in used],
        "no lists with lines of `path label`": tables,
    }
    description = f"class folders in {', '.join(described)}"
    return Reading(description, splits, left_out(folder, spare), lambda: len(used or images))


def _has_classes(folder: Folder, at: Path) -> bool:
    """Whether no subfolder is called `images`, which is unlabelled or has another task's labels."""
    return not any(_NO_CLASS.fullmatch(child.name) for child in _with_images(folder, at))


def _refuse_copies(folder: Folder, classes: list[Path]) -> None:
    """Refuse a second copy of all the class folders in one among them, as some archives hold."""
    names = {child.name for child in classes}
    for child in classes if len(classes) > 2 else ():
        if {inner.name for inner in _with_images(folder, child)} == names - {child.name}:
            raise UserError(
                f"{child} holds the same class folders as {child.parent}, so it is a copy of the "
                f"data and no class. Remove it, or use --data {child}."
            )


def _with_images(folder: Folder, at: Path) -> list[Path]:
    return [child for child in folder.subfolders(at) if any(folder.images(child))]


def _unwrapped(folder: Folder, at: Path) -> Path:
    """Step into the extra folders that archives often wrap their content in."""
    while len(inside := _with_images(folder, at)) == 1 and not any(folder.images(inside[0], 0)):
        at = inside[0]
    return at
