"""What all layouts share: naming splits, finding a label file's images, choosing a format."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from os.path import commonpath
from pathlib import Path
from typing import TypeVar

from taskkit import Layout, UserError, listing
from taskkit_plugins.vision.paths import holds_images, locate, tidy

T = TypeVar("T")

SAMPLED = 24
"""How many lines or files a guess about the rest is made from."""
_TAIL = "(set|data|list|images|labels|masks|annot)?"
_SPLIT_WORDS = {
    "train": re.compile(f"train(ing)?{_TAIL}"),
    "val": re.compile(f"(val|valid|validation|dev|eval|evaluation){_TAIL}"),
    "test": re.compile(f"test(ing)?{_TAIL}"),
}


@dataclass(frozen=True)
class Reading(Layout):
    """A layout in one format. `labelled` counts its images, when formats compete."""

    labelled: Callable[[], int] = int


Finder = Callable[[Path, str | None], Reading | None]
"""Looks in a folder, given `Global.encoding`."""


def choose(
    folder: Path, finders: Mapping[str, Finder], label_format: str | None, encoding: str | None
) -> Layout | None:
    """The layout in `label_format`, or else in the format that labels the most images."""
    found, refusals = {}, []
    for name, find in finders.items():
        try:
            if label_format in (None, name) and (reading := find(folder, encoding)):
                found[name] = reading
        except UserError as error:
            refusals.append(error)
    if refusals:
        way = f" To read its other labels, add -o Global.label_format={min(found)}" if found else ""
        raise UserError(f"{refusals[0]}{way}")
    if len(found) < 2:
        return next(iter(found.values()), None)
    counts = {name: reading.labelled() for name, reading in found.items()}
    best = [name for name, count in counts.items() if count == max(counts.values())]
    if len(best) > 1:
        readings = "".join(f"\n  {name}: {found[name].description}" for name in best)
        raise UserError(
            f"{folder}: its {' and '.join(best)} labels cover {counts[best[0]]} images each."
            f"{readings}\nChoose one, as in -o Global.label_format={best[0]}"
        )
    layout = found.pop(best[0])
    others = f"the {' and '.join(found)} labels cover fewer images; Global.label_format chooses"
    return replace(layout, unused=[*layout.unused, others])


@lru_cache(4096)
def split_of(path: Path) -> str | None:
    """The split that a relative path names, as in `TrainingSet/gt.txt`; the last name decides."""
    for name in reversed(path.parts):
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
        named = [split for split, rule in _SPLIT_WORDS.items() if any(map(rule.fullmatch, words))]
        if named:
            return named[0] if len(named) == 1 else None
    return None


def group_splits(named: Mapping[T, str | None]) -> tuple[dict[str, list[T]], list[T]]:
    """For things that cannot overlap, such as images: those of each split, and those left over.

    A lone split is the whole set. Things in no split are trained on, unless others are.
    """
    groups: dict[str, list[T]] = {}
    for item, split in named.items():
        groups.setdefault(split or "", []).append(item)
    if len(groups) == 1:
        return {"train": list(named)}, []
    unnamed = groups.pop("", [])
    if unnamed and "train" not in groups:
        groups["train"], unnamed = unnamed, []
    return {split: groups[split] for split in _SPLIT_WORDS if split in groups}, unnamed


def assign_splits(folder: Path, sources: Sequence[Path], keys: str) -> dict[str, Path]:
    """For label files, which may overlap: the one of each split. A lone one is the whole set.

    Sources that name no split are left out beside a training one. `keys` are the config keys
    that settle a tie.
    """
    named = {source: split_of(source.relative_to(folder)) for source in sources}
    if len(sources) > 1 and "train" not in named.values() and None in named.values():
        raise UserError(
            f"{folder}: cannot tell which of {within(folder, sources)} to train on. "
            f"Put train, val or test in their names, or set {keys}."
        )
    splits, _ = group_splits(named)
    for rivals in splits.values():
        if len(rivals) > 1:
            raise UserError(
                f"{folder}: {within(folder, rivals)} could each be the {named[rivals[0]]} split. "
                f"{_choose_among(rivals)}, or set {keys}."
            )
    return {split: rivals[0] for split, rivals in splits.items()}


def _choose_among(rivals: list[Path]) -> str:
    """Rivals may belong to whole data sets side by side, such as the years of a VOCdevkit."""
    depth = len(Path(commonpath(rivals)).parts) + 1
    homes = sorted({Path(*rival.parts[:depth]) for rival in rivals})
    if all(map(holds_images, homes)):
        return f"Choose one data set, as in --data {homes[0]}"
    return "Keep one of them there"


def left_out(folder: Path, reasons: Mapping[str, Sequence[Path]]) -> list[str]:
    """The phrases for `Layout.unused`, from the files that each reason leaves out."""
    return [f"{why}: {within(folder, paths)}" for why, paths in reasons.items() if paths]


def within(folder: Path, paths: Sequence[Path]) -> str:
    """The first few paths for a message, from `folder` on."""
    return listing([path.relative_to(folder) for path in paths], 5)


def image_root(
    file: Path,
    names: Sequence[str],
    folder: Path,
    folders: Sequence[Path],
    find: Callable[[Path, str], Path | None],
    keys: str,
) -> Path | None:
    """Where the paths in a label file start: a folder above it, or else one of `folders`.

    `find(root, name)` is how the format looks for an image. None if it finds none anywhere.
    """
    names = names[:: len(names) // SAMPLED + 1]

    def hits(root: Path) -> int:
        """A path that holds as written counts double."""
        return sum(2 if locate(root, name) else bool(find(root, name)) for name in names)

    above = [*file.parents[: len(file.relative_to(folder).parts)], folder.parent]
    nearest = max(above, key=hits)
    if hits(nearest) == 2 * len(names):
        return nearest
    scores = {root: hits(root) for root in folders}
    best = max(scores.values(), default=0)
    if hits(nearest) >= best:
        return nearest if hits(nearest) else None
    rivals = [root for root, score in scores.items() if score == best]
    split = split_of(file.relative_to(folder))
    rivals = [root for root in rivals if split_of(root.relative_to(folder)) == split] or rivals
    if len({tuple(find(root, name) for name in names) for root in rivals}) > 1:
        raise UserError(
            f"{file}: its images could be those in any of {within(folder, rivals)}. "
            f"Add the folder to its paths, or set {keys}."
        )
    return rivals[0]


def images_missing(file: Path, name: str, folder: Path, keys: str) -> UserError:
    return UserError(
        f"{file}: the images that it lists are missing (tried {file.parent / tidy(name)}, and the "
        f"other folders under {folder}). Fix the paths, or set {keys}."
    )
