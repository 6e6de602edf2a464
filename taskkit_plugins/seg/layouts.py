"""Recognising a `--data` folder: lists of pairs, folders of images and masks, or LabelMe files."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from taskkit import BadSample, Layout, Lines, Node, UserError, listing
from taskkit_plugins.seg.datasets import bare, divide, key_of, listed_stems
from taskkit_plugins.seg.labelme import LabelMe
from taskkit_plugins.seg.legend import find_legend
from taskkit_plugins.vision.find_lists import find_lists, near_miss, spaced
from taskkit_plugins.vision.images import opened
from taskkit_plugins.vision.layouts import assign_splits, group_splits, split_of
from taskkit_plugins.vision.paths import is_image, walk

Tree = list[tuple[Path, list[str]]]

_DEPTH = 5
_JOINED = "trainval.txt"
_MASK_WORD = re.compile(r"mask|label|annot|seg|truth|(?<![a-z])gt", re.IGNORECASE)
_SIDE_PRODUCT = re.compile(r"object|instance|visuali[sz]|overlay|preview", re.IGNORECASE)
_CHOOSE = (
    "a MaskFolders dataset with image_dir, mask_dir and stem_list under Train.dataset and "
    "Eval.dataset, without --data"
)


def find_masks(folder: Path, labels_file: str | None, encoding: str | None) -> Layout:
    tree = list(walk(folder, _DEPTH))
    layout = (
        _lists(folder, encoding)
        or _folders(folder, tree, encoding)
        or LabelMe.find(folder, encoding)
    )
    if layout is None:
        raise UserError(
            f"{folder}: found no segmentation labels. Give it a folder of images and a folder of "
            "PNG masks with the same names, or a list such as train.txt with lines "
            "`images/a.jpg masks/a.png`, or LabelMe's JSON files." + near_miss(folder)
        )
    legend = None if labels_file else find_legend(folder, encoding)
    if legend is None:
        return layout
    return Layout(
        f"{layout.description}; class names in {legend.relative_to(folder)}",
        {split: node | {"labels_file": str(legend)} for split, node in layout.splits.items()},
        layout.unused,
    )


def _lists(folder: Path, encoding: str | None) -> Layout | None:
    layout = find_lists(folder, "text", encoding)
    if layout is None:
        return None
    splits, masks = {}, False
    for split, node in spaced(layout, encoding).splits.items():
        lines = Lines(node["label_file_list"][0], encoding)
        ends = [lines[at][1].strip().rstrip("\"'") for at in (0, len(lines) - 1)]
        masks |= any(map(is_image, ends))
        splits[split] = node | {"name": "MaskList"}
    found = layout.description.replace("label lists", "lists of images and masks")
    return Layout(found, splits, layout.unused) if masks else None


class _Pictures:
    """The files of one folder that are all images, or all masks."""

    def __init__(self, root: Path, folder: Path, names: list[str]) -> None:
        self.folder, self.names, self.place = folder, names, folder.relative_to(root)
        self.stems = set(map(key_of, names))
        self.keys = self.stems | set(map(bare, names))
        self.split = split_of(Path(_MASK_WORD.sub("_", str(self.place))))  # as in `trainannot`
        self.words = len(_MASK_WORD.findall(str(self.place / names[0])))

    @cached_property
    def colours(self) -> int:
        """The most that any of a few files has."""
        most = 0
        for name in self.names[:: len(self.names) // 4 + 1]:
            with suppress(BadSample), opened(self.folder / name) as image:
                small = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST))
                most = max(most, len(np.unique(small.reshape(64 * 64, -1), axis=0)))
        return most

    def could_label(self, images: "_Pictures") -> bool:
        if self is images or self.split and images.split and self.split != images.split:
            return False
        if 2 * len(self.keys & images.stems) < min(len(self.names), len(images.names)):
            return False
        if self.words > images.words:
            return self.colours <= max(images.colours, 256) and not images.plainer_than(self)
        return self.plainer_than(images)

    def plainer_than(self, other: "_Pictures") -> bool:
        return 0 < self.colours <= min(256, other.colours / 4)


def _folders(folder: Path, tree: Tree, encoding: str | None) -> Layout | None:
    sets = [_Pictures(folder, at, part) for at, names in tree for part in divide(names) if part]
    sets = [found for found in sets if not _SIDE_PRODUCT.search(found.place.name)] or sets
    fitting = {masks: [images for images in sets if masks.could_label(images)] for masks in sets}
    pairs: dict[_Pictures, _Pictures] = {}
    for masks, candidates in fitting.items():
        if candidates := [images for images in candidates if not fitting[images]]:
            images = _nearest(folder, masks, candidates)
            if images in pairs:
                raise _tie(folder, [pairs[images], masks], f"the masks of {images.place}")
            pairs[images] = masks
    if not pairs:
        return None

    def node(chosen: Iterable[_Pictures]) -> Node:
        return {
            "name": "MaskFolders",
            "image_dir": [str(images.folder) for images in chosen],
            "mask_dir": [str(pairs[images].folder) for images in chosen],
        }

    groups, unused = group_splits({im: im.split or masks.split for im, masks in pairs.items()})
    description = "images and masks paired by name: " + ", ".join(
        f"{listing([f'{im.place} with {pairs[im].place}' for im in group], 2)} ({split})"
        for split, group in groups.items()
    )
    if len(groups) == 1 and (lists := _stem_lists(folder, tree, pairs.values(), encoding)):
        shown = ", ".join(f"{path.relative_to(folder)} ({split})" for split, path in lists.items())
        named = {stem for path in lists.values() for stem in listed_stems(path, encoding)}
        rest = sorted(set().union(*(im.stems & masks.keys for im, masks in pairs.items())) - named)
        return Layout(
            f"{description.removesuffix(' (train)')}, split by {shown}",
            {split: node(pairs) | {"stem_list": str(path)} for split, path in lists.items()},
            [f"{len(rest)} images in no split: {listing(rest, 3)}"] if rest else [],
        )
    spare = listing([images.place for images in unused], 5)
    splits = {split: node(group) for split, group in groups.items()}
    return Layout(description, splits, [f"no split is named: {spare}"] if unused else [])


def _nearest(folder: Path, masks: _Pictures, candidates: list[_Pictures]) -> _Pictures:
    """Files are often numbered alike in every folder, so the path counts before the names."""

    def closeness(images: _Pictures) -> tuple[int, int]:
        common = set(images.place.parts) & set(masks.place.parts)
        return len(common) + (images.split == masks.split), len(masks.keys & images.stems)

    best = max(map(closeness, candidates))
    rivals = [images for images in candidates if closeness(images) == best]
    if len(rivals) > 1:
        raise _tie(folder, rivals, f"the images for {masks.place}")
    return rivals[0]


def _tie(folder: Path, rivals: Sequence[_Pictures], role: str) -> UserError:
    return UserError(
        f"{folder}: {listing([str(rival.place) for rival in rivals], 5)} could each be {role}. "
        f"Keep one of them there, or set {_CHOOSE}."
    )


def _stem_lists(
    folder: Path, tree: Tree, masks: Iterable[_Pictures], encoding: str | None
) -> dict[str, Path]:
    """Lists such as VOC's ImageSets, which name the images of each split."""
    keys = set().union(*(found.keys for found in masks))
    shares = {}
    for parent, names in tree:
        for name in names:
            names_split = split_of(Path(name)) or name.lower() == _JOINED
            if names_split and name.lower().endswith((".txt", ".csv")):
                stems = listed_stems(parent / name, encoding)
                shares[parent / name] = sum(stem in keys for stem in stems) / max(1, len(stems))
    if not shares or max(shares.values()) < 0.5:
        return {}
    home = max(shares, key=lambda path: (shares[path], "seg" in path.parent.name.lower())).parent
    lists = [path for path, share in shares.items() if path.parent == home and share >= 0.5]
    named = {path: split_of(Path(path.name)) for path in lists}
    joined = [path for path in lists if path.name.lower() == _JOINED]
    if "train" in named.values():
        return assign_splits(folder, [path for path in lists if path not in joined], _CHOOSE)
    if joined:  # a val list would be a part of it
        tests = [path for path in lists if named[path] == "test"]
        return {"train": joined[0]} | ({"test": tests[0]} if tests else {})
    raise UserError(
        f"{lists[0]} names the images of one split, but no list names those to train on. "
        f"Add train.txt beside it, or remove it, or set {_CHOOSE}."
    )
