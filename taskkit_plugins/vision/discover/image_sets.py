"""Lists that name the images of a split, such as VOC's `ImageSets/Main/train.txt`."""

import re
from collections.abc import Container
from pathlib import Path

from taskkit import Lines, UserError, listing
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder, head
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.discover.paths import short_stem, stem_of, tidy
from taskkit_plugins.vision.discover.splits import assign_splits, split_of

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


def find_image_sets(
    folder: Folder, pairs: list[Pair], keys: str, challenge: str = "Main"
) -> dict[str, tuple[Path, list[Pair]]]:
    """Find each split's list, and the pairs that it names.

    `keys` settle a tie. VOC has a folder of lists for each `challenge`.
    """
    root, encoding = folder.root, folder.encoding
    files = [path.relative_to(root) for path in folder.named(r".*\.(txt|csv)")]
    files = [path for path in files if split_of(Path(path.name)) or path.stem.lower() == "trainval"]
    if not files:
        return {}
    by_name, lists = _by_name(pairs), []
    for path in sorted(set(files) - {pair.label for pair in pairs}):
        lines = list(filter(str.strip, head(root / path).splitlines()))[:SAMPLED]
        if any(stem_of(_entry(line, by_name)) in by_name for line in lines):
            lists.append(root / path)
    lists = [path for path in lists if path.suffix.lower() == ".txt"] or lists
    lists = [path for path in lists if path.parent.name == challenge] or lists
    joined = [path for path in lists if path.stem.lower() == "trainval"]
    named = {path: split_of(Path(path.name)) for path in lists if path not in joined}
    if joined and "train" not in named.values():  # a val list would be a part of it
        tests = [path for path, split in named.items() if split == "test"]
        chosen = assign_splits(folder, joined, keys) | ({"test": tests[0]} if tests else {})
    else:
        chosen = assign_splits(folder, list(named), keys)
    sets = {split: (path, listed(pairs, Lines(path, encoding))) for split, path in chosen.items()}
    if named and not joined and "train" not in named.values():
        used = {pair for _, group in sets.values() for pair in group}
        if rest := [pair.path for pair in pairs if pair.label and pair not in used]:
            raise UserError(
                f"{lists[0]} names the images of one split, but no list names those to train on "
                f"({listing(rest, 3)}). Add train.txt beside it, or remove it, or set {keys}."
            )
    return sets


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
