"""Telling masks from images, where both are pictures."""

import re
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from taskkit import BadSample
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.pairing import Pair, Pairing, closest, settle
from taskkit_plugins.vision.discover.paths import by_stem, is_image, short_stem, stem_of
from taskkit_plugins.vision.discover.splits import split_of
from taskkit_plugins.vision.images import opened
from taskkit_plugins.vision.labels.samples import spread

_MASK_WORD = re.compile(r"mask|label|annot|seg|truth|(?<![a-z])gt", re.I)
_MASK_TAIL = re.compile(
    r"[_. -](masks?|labels?|gt|seg|segmentation|anno?|lab|[lm]|gt(Fine|Coarse)_labelIds)$", re.I
)
_SIDE_PRODUCT = re.compile(r"object|instance|visuali[sz]|overlay|preview", re.I)
_FURTHER = re.compile(r"(.*[_. -]mask)[_. -]\d{1,2}(\.\w+)", re.I)  # BUSI's second lesion
_OBJECT_WORD = re.compile(rf"{_MASK_WORD.pattern}|instance", re.I)
_NUMBERED = re.compile(r"([_. -](mask|instance|inst|obj))?[_. -]?(?<!\d)\d{1,4}$", re.I)
OTHER_VIEW = re.compile(r"_gt(Fine|Coarse)_(?!labelIds)")  # Cityscapes' colours and instances


def pair_masks(
    folder: Folder, image_dir: str, label_dir: str, side_product: re.Pattern[str] = _SIDE_PRODUCT
) -> Pairing:
    """Pair each mask with its image, and add the other images in those images' folders.

    Folders whose names have `side_product` hold another view of the labels.
    """
    if label_dir and image_dir != label_dir:
        masks, images = _pictures(folder, label_dir), _pictures(folder, image_dir)
        if set(images) < set(masks):  # image_dir is inside label_dir
            masks = sorted(set(masks) - set(images))
        images = sorted(set(images) - set(masks))
    elif label_dir:
        images, masks = _divide(_pictures(folder, label_dir))
    else:
        images, masks = _guess(folder, image_dir, side_product)
    stems = by_stem(images, short_stem)
    found: dict[Path, list[Pair]] = {}
    for mask in masks:
        namesakes = stems.get(short_stem(mask.name)) or stems.get(_bare(mask), [])
        found.setdefault(mask.parent, []).append(Pair(closest(folder.root, mask, namesakes), mask))
    return settle(folder.root, found, images)


def group_masks(folder: Folder, image_dir: str, label_dir: str) -> dict[Path, list[Path]]:
    """Find the masks of images that have a file for each object."""

    def says_mask(file: Path) -> bool:
        return bool(_OBJECT_WORD.search("/".join(file.parent.parts[-2:])))

    pictures = filter(is_image, folder.files(image_dir))
    stems = by_stem(image for image in pictures if not _OBJECT_WORD.search(image.parent.name))
    groups: dict[Path, list[Path]] = {}
    for mask in filter(says_mask, filter(is_image, folder.files(label_dir))):
        owners = [mask.parent.name]
        if _OBJECT_WORD.search(mask.parent.name):
            # A mask that has a namesake is one for its whole image.
            alone = not stems.get(stem_of(mask.name)) and not stems.get(_bare(mask))
            owners = [mask.parent.parent.name, _NUMBERED.sub("", mask.stem)] * alone
        images = (stems.get(stem_of(f"{owner}.png"), []) for owner in owners)
        near = [image for image in next(filter(None, images), []) if image.parent != mask.parent]
        if owner := closest(folder.root, mask, near):
            groups.setdefault(owner, []).append(mask)
    return groups


def _pictures(folder: Folder, inner: str = "") -> list[Path]:
    pictures = [p for p in folder.files(inner) if is_image(p) and not OTHER_VIEW.search(p.name)]
    further = {mask for masks in further_masks(pictures).values() for mask in masks}
    return [picture for picture in pictures if picture not in further]


def further_masks(files: list[Path]) -> dict[Path, list[Path]]:
    """For a mask such as `a_mask.png`, those that add to it: `a_mask_1.png` and so on."""
    found: dict[Path, list[Path]] = {}
    for file in files:
        if numbered := _FURTHER.fullmatch(file.name):
            found.setdefault(file.with_name("".join(numbered.groups())), []).append(file)
    return {first: found[first] for first in files if first in found}


def _bare(mask: Path) -> str:
    """A mask's stem without a tail such as `_mask`."""
    return short_stem(_MASK_TAIL.sub("", stem_of(mask.name)))


def _divide(files: list[Path]) -> tuple[list[Path], list[Path]]:
    """The images and masks of a folder with both: `a.jpg` beside `a_mask.png` or `a.png`."""
    stems = Counter((file.parent, short_stem(file.name)) for file in files)

    def is_mask(file: Path) -> bool:
        if _bare(file) != short_stem(file.name) and (file.parent, _bare(file)) in stems:
            return True
        return stems[file.parent, short_stem(file.name)] > 1 and file.suffix.lower() == ".png"

    return [file for file in files if not is_mask(file)], list(filter(is_mask, files))


def _guess(
    folder: Folder, image_dir: str, side_product: re.Pattern[str]
) -> tuple[list[Path], list[Path]]:
    """The images and the masks, by their names and colours."""
    root = folder.root
    folders = (list(files) for _, files in groupby(_pictures(folder), lambda file: file.parent))
    groups = [_Group(root, part) for files in folders for part in _divide(files) if part]
    groups = [group for group in groups if not side_product.search(group.place.name)] or groups
    fitting = {masks: set(filter(masks.could_label, groups)) for masks in groups}
    wanted = {group for group in groups if (root / group.place).is_relative_to(root / image_dir)}
    photos = {group for fit in fitting.values() for group in fit & wanted if not fitting[group]}
    return (
        [file for group in groups if group in photos for file in group.files],
        [file for group in groups if fitting[group] & photos for file in group.files],
    )


class _Group:
    """The files of one folder that are all images, or all masks."""

    def __init__(self, root: Path, files: list[Path]) -> None:
        self.root, self.files, self.place = root, files, files[0].parent
        self.stems = {short_stem(file.name) for file in files}
        self.keys = self.stems | set(map(_bare, files))
        self.split, self.words = split_of(self.place), len(_MASK_WORD.findall(str(files[0])))

    @cached_property
    def colours(self) -> int:
        """The most that any of a few files has."""
        most = 0
        for file in spread(self.files, 4):
            with suppress(BadSample), opened(self.root / file) as image:
                small = np.asarray(image.resize((64, 64), Image.Resampling.NEAREST))
                most = max(most, len(np.unique(small.reshape(64 * 64, -1), axis=0)))
        return most

    def could_label(self, images: "_Group") -> bool:
        if self is images or self.split and images.split and self.split != images.split:
            return False
        if 2 * len(self.keys & images.stems) < min(len(self.files), len(images.files)):
            return False
        if self.words > images.words:
            return self.colours <= max(images.colours, 256) and not images.plainer_than(self)
        return self.plainer_than(images)

    def plainer_than(self, other: "_Group") -> bool:
        return 0 < self.colours <= min(256, other.colours / 4)
