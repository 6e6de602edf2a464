"""Lists that name the images of a split, such as VOC's `ImageSets/Main/train.txt`."""

import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from taskkit import Lines, UserError, listing
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder, head
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.discover.paths import short_stem, stem_of, tidy
from taskkit_plugins.vision.discover.splits import assign_splits, homes_of, split_of

_MORE_COLUMNS = re.compile(r"(?<=\S)\s+\S+\.xml$|( -?\d{1,9}){2,9}$|[,;\t].*", re.IGNORECASE)


def listed(pairs: list[Pair], lines: Lines) -> list[Pair]:
    """Pick the pair that each line names. A line that names none gets its place as a label."""
    by_name, chosen = _by_name(pairs), []
    is_table = lines.path.suffix.lower() == ".csv"
    for number, line in lines:
        name = _entry(line, by_name)
        if is_table and number == 1 and stem_of(name) not in by_name:
            continue  # the heading
        found = by_name.get(stem_of(name), [Pair(None, Path(f"{lines.path.name}:{number}"))])
        folders = {*Path(name).parent.parts, *lines.path.parent.parts}
        shared = [len(folders.intersection(pair.path.parts[:-1])) for pair in found]
        if shared.count(max(shared)) > 1:
            raise UserError(
                f"{lines.path}:{number}: {name} could be {found[0].path} or {found[1].path}. "
                "Add its folder to the line."
            )
        chosen.append(found[shared.index(max(shared))])
    return list(dict.fromkeys(chosen)) if is_table else chosen  # it may have a row per object


class ImageSets(NamedTuple):
    splits: dict[str, tuple[list[Path], list[Pair]]]
    """Each split's lists, and the pairs that they name."""
    lists: list[Path]
    """Every list of these images' names. The others repeat these, or serve other tasks."""


def find_image_sets(
    folder: Folder, pairs: list[Pair], keys: str, challenge: str = "Main"
) -> ImageSets:
    """Find the lists that divide `pairs` into splits.

    `keys` settle a tie. VOC has a folder of lists for each `challenge`, and a data set for each
    year, which are joined.
    """
    root, labels = folder.root, {pair.label for pair in pairs}
    files = [path for path in folder.named(r".*\.(txt|csv)") if _names_a_split(path)]
    files = sorted(path for path in files if path.relative_to(root) not in labels)
    by_name = _by_name(pairs) if files else {}

    def names_images(path: Path) -> bool:
        lines = list(filter(str.strip, head(path).splitlines()))[:SAMPLED]
        return any(stem_of(_entry(line, by_name)) in by_name for line in lines)

    every = list(filter(names_images, files))
    lists = [path for path in every if path.suffix.lower() == ".txt"] or every
    lists = [path for path in lists if path.parent.name == challenge] or lists
    repeated = len({path.name for path in lists}) < len(lists)
    found = ImageSets(
        {}, [path for path in every if path.suffix.lower() == ".txt" or path in lists]
    )
    for some in (repeated and homes_of(folder, lists).values()) or [lists]:
        for split, path in _choose(folder, some, keys, alone=some is lists).items():
            paths, group = found.splits.setdefault(split, ([], []))
            paths.append(path)
            group += listed(pairs, Lines(path, folder.encoding))
    if lists and not any(_names_a_split(path) == "train" for path in lists):
        used = {pair for _, group in found.splits.values() for pair in group}
        if rest := [pair.path for pair in pairs if pair.label and pair not in used]:
            raise UserError(
                f"{lists[0]} names the images of one split, but no list names those to train on "
                f"({listing(rest, 3)}). Add train.txt beside it, or remove it, or set {keys}."
            )
    return found


def _names_a_split(path: Path) -> str | None:
    return "train" if path.stem.lower() == "trainval" else split_of(Path(path.name))


def _choose(folder: Folder, lists: list[Path], keys: str, alone: bool) -> dict[str, Path]:
    joined = [path for path in lists if path.stem.lower() == "trainval"]
    named = {path: split_of(Path(path.name)) for path in lists if path not in joined}
    if joined and "train" not in named.values():  # a val list would be a part of it
        tests = [path for path, split in named.items() if split == "test"]
        return assign_splits(folder, joined, keys) | ({"test": tests[0]} if tests else {})
    if len(named) == 1 and not alone:
        return {str(split): path for path, split in named.items()}
    return assign_splits(folder, list(named), keys)


def _by_name(pairs: list[Pair]) -> dict[str, list[Pair]]:
    exact: dict[str, list[Pair]] = {}
    short: dict[str, list[Pair]] = {}
    for pair in pairs:
        for name in {
            stem_of(pair.path.name),
            stem_of(pair.label.stem if pair.label else pair.path.name),
        }:
            exact.setdefault(name, []).append(pair)
        short.setdefault(short_stem(pair.path.name), []).append(pair)
    return short | exact


def _entry(line: str, known: Container[str]) -> str:
    """The image that a line names. Its label file, numbers or further cells may follow it."""
    return tidy(line if stem_of(line) in known else _MORE_COLUMNS.sub("", line.strip()))
