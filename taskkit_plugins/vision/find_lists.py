"""Recognising label lists in a `--data` folder, by their content."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NoReturn

from taskkit import Lines, Node, UserError, counted
from taskkit_plugins.vision.layouts import (
    SAMPLED,
    Reading,
    assign_splits,
    image_root,
    images_missing,
    left_out,
    split_of,
)
from taskkit_plugins.vision.lists import WORD_ENTRY, find_listed
from taskkit_plugins.vision.paths import IMAGE_NAME, head, names_an_image, tidy, walk

LabelKind = Literal["regions", "text", "words"]
"""After a tab, a detection label or any other; `words` is ICDAR's `word_1.png, "text"`."""

_SUFFIXES = (".txt", ".tsv", ".csv", ".list", ".lst")
_ENTRY = re.compile(rf"\s*({IMAGE_NAME})[ \t]+(\S.*)", re.IGNORECASE)
_REGIONS = re.compile(r"\"?\[\s*(\{|\]\"?\s*$)")
_BOX_COLUMNS = re.compile(r"(^|\t)\d+(\t\d+){3}\s*$")  # as in Tiny-ImageNet
_DEPTH = 3
_CHOOSE = "label_file_list and data_dir under Train.dataset and Eval.dataset, without --data"


def find_lists(folder: Path, kind: LabelKind, encoding: str | None = None) -> Reading | None:
    """The lists under `folder` whose labels are of `kind`."""
    folder = folder.resolve()
    tree = list(walk(folder, _DEPTH))
    found = {path: Lines(path, encoding) for path in _candidates(tree) if _kind_of(path) == kind}
    if not found:
        return None
    parts = _parts_of_others(folder, found, kind)
    chosen = assign_splits(folder, [path for path in found if path not in parts], _CHOOSE)
    splits: dict[str, Node] = {}
    for split, path in chosen.items():
        lines = found[path]
        names = _names(kind, (lines[at] for at in range(0, len(lines), len(lines) // SAMPLED + 1)))
        folders, find = [at for at, _ in tree], partial(find_listed, path)
        if not (root := image_root(path, names, folder, folders, find, _CHOOSE)):
            raise images_missing(path, names[0], folder, _CHOOSE)
        name = "QuotedList" if kind == "words" else "SimpleDataSet"
        splits[split] = {"name": name, "data_dir": str(root), "label_file_list": [str(path)]}
    described = ", ".join(
        f"{path.relative_to(folder)} ({split}, {counted(len(found[path]), 'line')})"
        for split, path in chosen.items()
    )
    spare = {
        "another list labels all of their images, and more": parts,
        "no split is named": [path for path in found if path not in [*chosen.values(), *parts]],
    }
    return Reading(
        f"{'ICDAR word' if kind == 'words' else 'label'} lists: {described}",
        splits,
        left_out(folder, spare),
        lambda: sum(len(set(_names(kind, found[path]))) for path in chosen.values()),
    )


def spaced(layout: Reading, encoding: str | None) -> Reading:
    """For lists whose usual form has a space for the tab, so that a missing image's line splits."""
    splits = {}
    for split, node in layout.splits.items():
        lines = Lines(node["label_file_list"][0], encoding)
        tabs = "\t" in lines[len(lines) - 1][1].strip()
        splits[split] = node | {"delimiter": "\t" if tabs else " "}
    return replace(layout, splits=splits)


def no_labels(folder: Path, kind: str, expected: str) -> NoReturn:
    """Refuse a folder, and show any list that is in another form than the `expected` ones."""
    lines = (
        (at, line) for at in _candidates(walk(folder, _DEPTH)) for line in head(at).splitlines()
    )
    near = next(((at, line) for at, line in lines if names_an_image(line)), None)
    hint = f"\n{near[0]} names images, but in another form: {near[1][:120]!r}" if near else ""
    raise UserError(f"{folder}: found no {kind} labels. Expected {expected}.{hint}")


def _candidates(tree: Iterable[tuple[Path, list[str]]]) -> Iterator[Path]:
    return (at / name for at, names in tree for name in names if name.lower().endswith(_SUFFIXES))


def _parts_of_others(folder: Path, found: dict[Path, Lines], kind: LabelKind) -> list[Path]:
    """The lists, such as excerpts, that lose to a fuller one beside them for the same split."""
    places = {path: (path.parent, split_of(path.relative_to(folder))) for path in found}
    rivals = [path for path in found if list(places.values()).count(places[path]) > 1]
    images = {path: set(map(tidy, _names(kind, found[path]))) for path in rivals}
    return [
        path
        for path in rivals
        if any(places[path] == places[other] and images[path] < images[other] for other in rivals)
    ]


def _names(kind: LabelKind, lines: Iterable[tuple[int, str]]) -> list[str]:
    form = WORD_ENTRY if kind == "words" else _ENTRY
    return [entry[1] for _, line in lines if (entry := form.match(line))]


def _is_one_cell(entry: re.Match[str]) -> bool:
    gap = entry.string[entry.end(1)]
    cell = entry[2].strip().rstrip(gap)
    return gap not in cell or cell[0] == cell[-1] == '"'


def _kind_of(path: Path) -> LabelKind | None:
    lines = [line for line in re.split(r"[\r\n]+", head(path, 1 << 16)) if line.strip()][:SAMPLED]
    words = [entry for entry in map(WORD_ENTRY.match, lines) if entry]
    if words and 2 * len(words) >= len(lines):
        # Other tables, such as ICDAR's list of each word's place on its page, have more columns.
        cells = sum(map(_is_one_cell, words))
        return "words" if 2 * cells > len(words) else None
    labels = [entry[2] for entry in map(_ENTRY.match, lines) if entry]
    if 2 * len(labels) < len(lines) or all(map(_BOX_COLUMNS.search, labels)):
        return None
    regions = sum(bool(_REGIONS.match(label)) for label in labels)
    return "regions" if 2 * regions >= len(labels) else "text"
