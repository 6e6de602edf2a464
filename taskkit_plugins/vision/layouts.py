"""Recognising what a `--data` folder holds: label lists by their content, splits by their names."""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from taskkit import Layout, Lines, Node, UserError
from taskkit_plugins.vision.lists import LabelList
from taskkit_plugins.vision.paths import IMAGE_SUFFIXES, tidy, walk

LabelKind = Literal["regions", "text"]

_SPLIT_WORDS = {
    "train": re.compile(r"train(ing)?(set|data|list)?"),
    "val": re.compile(r"(val|valid|validation|dev|eval|evaluation)(set|data|list)?"),
    "test": re.compile(r"test(ing)?(set|data|list)?"),
}
_LIST_SUFFIXES = (".txt", ".tsv", ".list", ".lst")
_SUFFIX = "|".join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))
_ENTRY = re.compile(rf"\s*([^\t]{{1,1024}}?\.(?:{_SUFFIX})[\"']?)[ \t]+(\S.*)", re.IGNORECASE)
_REGIONS = re.compile(r"\"?\[\s*(\{|\]\"?\s*$)")
_DEPTH = 3
_SAMPLED = 24
_CHOOSE = "label_file_list and data_dir under Train.dataset and Eval.dataset, without --data"


def split_of(path: Path) -> str | None:
    """The split that a relative path names, as in `TrainingSet/gt.txt`; the last name decides."""
    for name in reversed(path.parts):
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
        named = [split for split, rule in _SPLIT_WORDS.items() if any(map(rule.fullmatch, words))]
        if named:
            return named[0] if len(named) == 1 else None
    return None


def assign_splits(folder: Path, sources: Sequence[Path], keys: str) -> dict[str, Path]:
    """Which of the label files or folders is which split. A lone one is the whole set.

    Sources that name no split are left out beside a training one. `keys` are the config keys
    that settle a tie.
    """
    if len(sources) == 1:
        return {"train": sources[0]}
    named: dict[str | None, list[Path]] = {}
    for source in sources:
        named.setdefault(split_of(source.relative_to(folder)), []).append(source)
    if "train" not in named and None in named:
        raise UserError(
            f"{folder}: cannot tell which of {_names(folder, sources)} to train on. "
            f"Put train, val or test in their names, or set {keys}."
        )
    splits = {split: named[split] for split in _SPLIT_WORDS if split in named}
    for split, rivals in splits.items():
        if len(rivals) > 1:
            raise UserError(
                f"{folder}: {_names(folder, rivals)} could each be the {split} split. "
                f"Keep one of them there, or set {keys}."
            )
    return {split: rivals[0] for split, rivals in splits.items()}


def find_lists(folder: Path, kind: LabelKind, encoding: str | None = None) -> Layout | None:
    """The `path<TAB>label` lists under `folder` whose labels are of `kind`, as SimpleDataSets."""
    folder = folder.resolve()
    tree = list(walk(folder, _DEPTH))
    found = {}
    for parent, names in tree:
        for name in names:
            if name.lower().endswith(_LIST_SUFFIXES) and _kind_of(parent / name) == kind:
                found[parent / name] = Lines(parent / name, encoding)
    if not found:
        return None
    chosen = assign_splits(folder, list(found), _CHOOSE)
    folders = [parent for parent, _ in tree]
    splits: dict[str, Node] = {
        split: {
            "name": "SimpleDataSet",
            "data_dir": str(_root_of(found[path], folder, folders)),
            "label_file_list": [str(path)],
        }
        for split, path in chosen.items()
    }
    description = "label lists: " + ", ".join(
        f"{path.relative_to(folder)} ({split}, {len(found[path])} lines)"
        for split, path in chosen.items()
    )
    if unused := [path for path in found if path not in chosen.values()]:
        description += f"; not used, as no split is named: {_names(folder, unused)}"
    return Layout(description, splits)


def _names(folder: Path, paths: Sequence[Path]) -> str:
    shown = ", ".join(str(path.relative_to(folder)) for path in paths[:5])
    return shown + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")


def _entries(lines: Iterable[str]) -> Iterator[re.Match[str]]:
    return filter(None, map(_ENTRY.match, lines))


def _kind_of(path: Path) -> LabelKind | None:
    """Judged from the file's beginning, read leniently: a wrong encoding is reported later."""
    try:
        with path.open("rb") as file:
            head = file.read(1 << 16)
    except OSError as error:
        raise UserError(
            f"{path}: cannot read this file ({error.strerror}); fix or remove it."
        ) from None
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = head.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\0", "")
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip()][:_SAMPLED]
    labels = [entry[2] for entry in _entries(lines)]
    if not labels or 2 * len(labels) < len(lines):
        return None
    regions = sum(bool(_REGIONS.match(label)) for label in labels)
    return "regions" if 2 * regions >= len(labels) else "text"


def _root_of(lines: Lines, folder: Path, folders: list[Path]) -> Path:
    """The folder from which most of the list's paths lead to files."""
    picked = (lines[index][1] for index in range(0, len(lines), len(lines) // _SAMPLED + 1))
    names = [entry[1] for entry in _entries(picked)]

    def hits(root: Path) -> int:
        return sum(LabelList(lines, root).find(name) is not None for name in names)

    above = [*lines.path.parents[: len(lines.path.relative_to(folder).parts)], folder.parent]
    nearest = max(above, key=hits)
    if not names or hits(nearest) == len(names):
        return nearest
    scores = {root: hits(root) for root in folders}
    best = max(scores.values())
    if hits(nearest) >= max(best, 1):
        return nearest
    if not best:
        raise UserError(
            f"{lines.path}: the images that it lists are missing (tried "
            f"{lines.path.parent / tidy(names[0])}, and the other folders under {folder}). "
            f"Fix the paths, or set {_CHOOSE}."
        )
    rivals = [root for root, score in scores.items() if score == best]
    split = split_of(lines.path.relative_to(folder))
    rivals = [root for root in rivals if split_of(root.relative_to(folder)) == split] or rivals
    if len(rivals) > 1:
        raise UserError(
            f"{lines.path}: its images could be those in any of {_names(folder, rivals)}. "
            f"Add the folder to its paths, or set {_CHOOSE}."
        )
    return rivals[0]
