"""Telling training, validation and test data by the names of their files and folders."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from os.path import commonpath
from pathlib import Path
from typing import Literal, TypeVar

from taskkit import UserError
from taskkit_plugins.vision.discover.folder import Folder

T = TypeVar("T")
SplitName = Literal["train", "val", "test"]

_TAIL = "(set|data|list|images|labels|masks|annot)?"
_SPLIT_WORDS = {
    "train": re.compile(f"train(ing)?{_TAIL}"),
    "val": re.compile(f"(val|valid|validation|dev|eval|evaluation){_TAIL}"),
    "test": re.compile(f"test(ing)?{_TAIL}"),
}


@lru_cache(4096)
def split_of(path: Path) -> str | None:
    """The split that a relative path names, as in `TrainingSet/gt.txt`; the last name decides."""
    for name in reversed(path.parts):
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
        named = [split for split, rule in _SPLIT_WORDS.items() if any(map(rule.fullmatch, words))]
        if named:
            return named[0] if len(named) == 1 else None
    return None


def group_splits(named: Mapping[T, str | None]) -> dict[str, list[T]]:
    """Sort things by the split that each names.

    A lone split is the whole set. Things that name none are trained on, unless others name `train`.
    """
    groups: dict[str | None, list[T]] = {}
    for item, split in named.items():
        groups.setdefault(split, []).append(item)
    if len(groups) == 1:
        return {"train": list(named)}
    if None in groups:
        groups.setdefault("train", groups[None])
    return {split: groups[split] for split in _SPLIT_WORDS if split in groups}


def assign_splits(folder: Folder, sources: Sequence[Path], keys: str) -> dict[str, Path]:
    """Give each split its one label file or folder. `keys` are the config keys that settle a tie.

    Two sources may label the same images, so unlike images, they are never joined.
    """
    named = {source: split_of(source.relative_to(folder.root)) for source in sources}
    if len(sources) > 1 and "train" not in named.values() and None in named.values():
        raise UserError(
            f"{folder.root}: cannot tell which of {folder.shown(list(sources))} to train on. "
            f"Put train, val or test in their names, or set {keys}."
        )
    splits = group_splits(named)
    for rivals in (rivals for rivals in splits.values() if len(rivals) > 1):
        homes = sorted(homes_of(folder, rivals))
        remedy = (
            f"Choose one data set, as in --data {homes[0]}" if homes else "Keep one of them there"
        )
        raise UserError(
            f"{folder.root}: {folder.shown(rivals)} could each be the {named[rivals[0]]} split. "
            f"{remedy}, or set {keys}."
        )
    return {split: rivals[0] for split, rivals in splits.items()}


def homes_of(folder: Folder, files: Sequence[Path]) -> dict[Path, list[Path]]:
    """Sort files into the data sets side by side that they belong to, if each has its images."""
    depth, homes = len(Path(commonpath(files)).parts) + 1, dict[Path, list[Path]]()
    for file in files:
        homes.setdefault(Path(*file.parts[:depth]), []).append(file)
    return homes if all(any(folder.images(home)) for home in homes) else {}
