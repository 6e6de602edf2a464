"""A folder of images per class."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from taskkit import (
    BadSample,
    Lines,
    Node,
    Sample,
    Shared,
    UserError,
    counted,
    listing,
    log,
    read_text,
)
from taskkit_plugins.vision.discover.account import NAMED_LATER
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.image_sets import find_image_sets, listed
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.discover.paths import is_image, stem_of
from taskkit_plugins.vision.discover.splits import assign_splits, split_of
from taskkit_plugins.vision.formats.base import Format, Reading
from taskkit_plugins.vision.formats.columns import LabelTable
from taskkit_plugins.vision.formats.lists import SpacedList
from taskkit_plugins.vision.formats.rows import read_rows
from taskkit_plugins.vision.labels.classes import class_name
from taskkit_plugins.vision.labels.views import CLASS

_TABLES = r".*\.(csv|jsonl?|tsv|txt|xml)"
_NO_CLASS = re.compile(r"(jpeg)?images|imgs?", re.IGNORECASE)
_LABELS = re.compile(r"ground[ _-]?truths?|gt|masks|annotations?|labels", re.IGNORECASE)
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
            if re.search("[\udc80-\udcff]", child.name):
                log.warning(
                    f"{child}: this name is not UTF-8, and is read as Latin-1: "
                    f"{class_name(child.name)}. If that is wrong, rename the folder."
                )
            if _LABELS.fullmatch(child.name) and any(map(is_image, files)):
                log.warning(
                    f"{child} is learned as a class, but is named like a folder of masks. If it "
                    "holds masks, move it away, or train a segmentation config."
                )
            if not files or any(map(is_image, files)):  # or it holds something else altogether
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
        return [class_name(file.encode(errors="replace").decode()) for file in self._files]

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
    if len(children) == 1 and not sources and folder.named(_TABLES):  # it only stores the images
        return None
    splits: dict[str, Node] = {}
    described, images, classed = [], [], []
    for split, root in roots.items():
        _refuse_copies(folder, classes := _with_images(folder, root))
        splits[split] = ClassFolders.node(data_dir=str(root))
        described.append(f"{root.relative_to(home)}/ ({split}, {counted(len(classes), 'class')})")
        classed += classes
        images += [image for at in classes for image in folder.files(at) if is_image(image)]
    sets = find_image_sets(folder, _pairs([] if sources else images), _KEYS)
    whole, read = splits.get("train", {}), [*sets.lists]
    for split, ([path, *more], pairs) in sets.splits.items():
        if more:
            raise UserError(f"{path} and {more[0]} each list the {split} split; keep one.")
        splits[split] = whole | {"image_set": str(path.absolute())}
        size = counted(len(pairs), "image")
        described.append(f"split by {path.relative_to(home)} ({split}, {size})")
    used = {pair.path for _, pairs in sets.splits.values() for pair in pairs} or set(images)
    rest = [at for at in children if sources and at not in sources]
    for at in rest if "train" in roots else ():
        classes = _with_images(folder, roots["train"])
        split = split_of(Path(at.name)) or ""
        if split and split not in splits and (table := _table_in(folder, at, classes)):
            splits[split], file, labelled = table
            described.append(
                f"{file.relative_to(home)} ({split}, {counted(len(labelled), 'image')})"
            )
            read += [file, *labelled]
    spare = {
        NAMED_LATER: [
            *classed,
            *(image for root in roots.values() for image in folder.images(root, depth=0)),
        ],
        "in no folder of a class and a split": rest,
        "in no split": [home / image for image in images if image not in used],
    }
    return Reading(
        f"class folders in {', '.join(described)}",
        splits,
        unused=[] if sources or sets.splits else _splits_among(folder, classed),
        labelled=lambda: len(used),
        used=lambda: [*read, *(home / image for image in used)],
        spare=spare,
    )


def _splits_among(folder: Folder, classes: list[Path]) -> list[str]:
    """Give a phrase if most class folders are named for splits, or hold folders that are."""
    inner = [child for at in classes for child in _with_images(folder, at)]
    for folders, fate in (classes, "are learned as classes"), (inner, "are all trained on"):
        named = {at: split for at in folders if (split := split_of(Path(at.name)))}
        if len(set(named.values())) > 1 and 2 * len(named) >= len(folders):
            return [
                f"the division into {folder.shown(list(named))}, as these folders {fate}. "
                "To keep them apart, arrange the images as train/CLASS/ and test/CLASS/"
            ]
    return []


def _table_in(
    folder: Folder, at: Path, classes: list[Path]
) -> tuple[Node, Path, list[Path]] | None:
    """Find a table that sorts the images of a split into these classes, as Tiny-ImageNet's does.

    Returns the split's dataset, the table and its images.
    """
    names, images = {child.name for child in classes}, folder.by_stem(at)
    [(_, files)] = folder.walk(at, 0)
    for file in (at / name for name in files if name.endswith((".txt", ".csv"))):
        with suppress(UserError, ValueError, IndexError):
            rows = read_rows(file, read_text(file, folder.encoding))
            [column] = [key for key in rows[0] if {row.get(key) for row in rows} <= names]
            keys = {"annotation_file": str(file), "image_dir": str(at), "label_column": column}
            listed = LabelTable.variant(view=CLASS)(**keys, encoding=folder.encoding).groups()
            found = [image for name in listed for image in images.get(stem_of(name), [])]
            return LabelTable.node(**keys), file, found
    return None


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
