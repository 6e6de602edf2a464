"""Which label file belongs to which image, and which of them a split's list names."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from taskkit import Lines, UserError
from taskkit_plugins.vision.layouts import assign_splits, split_of
from taskkit_plugins.vision.paths import is_image, tidy, walk

_SAMPLED = 24
_NOT_PHOTOS = re.compile(r"segment|mask|label|annot|visuali|preview", re.IGNORECASE)
_FILENAME = re.compile(r"<filename>([^<]+)<")


class Pair(NamedTuple):
    """Paths from the data folder. One of the two files may be missing."""

    image: Path | None
    label: Path | None

    @property
    def path(self) -> Path:
        return self.image or self.label or Path()

    @property
    def folder(self) -> Path:
        """The folder that names the pair's split, if one does."""
        folders = [path.parent for path in (self.label, self.image) if path]
        return next(filter(split_of, folders), self.path.parent)


def pair_files(
    root: Path,
    suffix: str,
    recognises: Callable[[str], bool],
    image_dir: str = "",
    label_dir: str = "",
) -> list[Pair]:
    """Each label file with its image, then the other images in those images' folders."""
    images = [path for path in _files(root, image_dir) if is_image(path)]
    by_stem: dict[str, list[Path]] = {}
    for image in images:
        by_stem.setdefault(_stem(image.name), []).append(image)
    folders: dict[Path, list[Path]] = {}
    for path in _files(root, label_dir):
        if path.suffix.lower() == suffix:
            folders.setdefault(path.parent, []).append(path)

    pairs, recognised = [], False
    for files in folders.values():  # each is judged from a few of its files that are not empty
        named = [file for file in files if _stem(file.stem) in by_stem] or files
        heads = list(islice(filter(str.strip, (_head(root / file) for file in named)), _SAMPLED))
        if heads and not any(map(recognises, heads)):
            continue
        recognised |= bool(heads)
        for file in files:
            if found := by_stem.get(_stem(file.stem)):
                pairs.append(Pair(_closest(root, file, found), file))
            elif recognises(head := _head(root / file)):
                found = by_stem.get(_stem(name[1])) if (name := _FILENAME.search(head)) else None
                pairs.append(Pair(_closest(root, file, found) if found else None, file))
    if not recognised:
        return []
    taken: dict[Path, Path | None] = {}
    for photo, label in pairs:
        if photo and taken.setdefault(photo, label) != label:
            raise UserError(
                f"{root}: {taken[photo]} and {label} both label {photo}. "
                "Remove one, or set label_dir in Train.dataset, without --data."
            )
    used = {image.parent for image in taken}
    return pairs + [Pair(at, None) for at in images if at.parent in used and at not in taken]


def _closest(root: Path, label: Path, images: list[Path]) -> Path:
    def merit(image: Path) -> tuple[bool, bool, bool, int]:
        shared = set(image.parent.parts) & set(label.parent.parts)
        return (
            image.name == label.stem,
            image.parent == label.parent,
            not _NOT_PHOTOS.search("/".join(set(image.parent.parts) - shared)),
            len(shared),
        )

    best, *rest = sorted(images, key=merit, reverse=True) if len(images) > 1 else images
    if rest and merit(best) == merit(rest[0]):
        raise UserError(
            f"{root / label} could label {best} or {rest[0]}. "
            "Remove one, or set image_dir in Train.dataset, without --data."
        )
    return best


def listed(pairs: list[Pair], lines: Lines) -> list[Pair]:
    """A pair per line. One that names no image has the line's place for its label."""
    by_name, chosen = _by_name(pairs), []
    for number, line in lines:
        name = _entry(line)
        found = by_name.get(_stem(name), [Pair(None, Path(f"{lines.path.name}:{number}"))])
        folders = {*Path(name).parent.parts, *lines.path.parent.parts}
        shared = [len(folders.intersection(pair.path.parent.parts)) for pair in found]
        if shared.count(max(shared)) > 1:
            raise UserError(
                f"{lines.path}:{number}: {name} could be {found[0].path} or {found[1].path}. "
                "Add its folder to the line."
            )
        chosen.append(found[shared.index(max(shared))])
    return chosen


def image_sets(root: Path, pairs: list[Pair], keys: str) -> dict[str, Path]:
    """The lists that name the images of each split. `keys` settle a tie."""
    by_name, labels, lists = _by_name(pairs), {pair.label for pair in pairs}, []
    for path in _files(root):
        if path.suffix.lower() != ".txt" or path in labels:
            continue
        if split_of(Path(path.name)) or path.stem.lower() == "trainval":
            lines = list(filter(str.strip, _head(root / path).splitlines()))[:_SAMPLED]
            if any(_stem(_entry(line)) in by_name for line in lines):
                lists.append(root / path)
    # VOC has further lists for its other challenges.
    lists = [path for path in lists if path.parent.name == "Main"] or lists
    joined = [path for path in lists if path.stem.lower() == "trainval"]
    named = {path: split_of(Path(path.name)) for path in lists if path not in joined}
    if joined and "train" not in named.values():  # a val list would be a part of it
        tests = [path for path, split in named.items() if split == "test"]
        return assign_splits(root, joined, keys) | ({"test": tests[0]} if tests else {})
    return assign_splits(root, list(named), keys)


def _files(root: Path, inner: str = "") -> Iterator[Path]:
    for parent, names in walk(root / inner):
        here = parent.relative_to(root) if parent.is_relative_to(root) else parent
        yield from (here / name for name in names)


def _stem(name: str) -> str:
    """A file's name without its folders and any image suffix."""
    name = unicodedata.normalize("NFC", tidy(name).rpartition("/")[2])
    return name.rpartition(".")[0] if is_image(name) else name


def _head(path: Path) -> str:
    """The beginning of a file, read leniently: a wrong encoding is reported later."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError:
        return ""
    wide = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return head.decode("utf-16" if wide else "utf-8-sig", "ignore").replace("\0", "")


def _by_name(pairs: list[Pair]) -> dict[str, list[Pair]]:
    found: dict[str, list[Pair]] = {}
    for pair in pairs:
        for name in {_stem(pair.label.stem) if pair.label else None, _stem(pair.path.name)}:
            if name:
                found.setdefault(name, []).append(pair)
    return found


def _entry(line: str) -> str:
    """The image that a line of a list names. Its label file may follow it."""
    return tidy(re.sub(r"(?<=\S)\s+\S+\.xml$", "", line.strip(), flags=re.IGNORECASE))
