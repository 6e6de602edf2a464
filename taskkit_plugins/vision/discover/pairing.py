"""Pairing label files with their images."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from taskkit import UserError
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder, head
from taskkit_plugins.vision.discover.paths import by_stem, is_image, stem_of
from taskkit_plugins.vision.discover.splits import split_of

_NOT_PHOTOS = re.compile(r"segment|mask|trimap|label|annot|visuali|preview", re.IGNORECASE)
_TRUTH = re.compile(r"^(poly_|rect_)?gt[_-]|[_.-]gt$", re.IGNORECASE)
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


Pairing = tuple[list[Pair], list[Pair]]
"""The pairs, and those passed over, as another folder of labels covers their images and more."""


def pair_files(
    folder: Folder,
    suffixes: tuple[str, ...],
    recognises: Callable[[str], bool],
    image_dir: str,
    label_dir: str,
) -> Pairing:
    """Pair each label file with its image, and add the other images in those images' folders."""
    labels = [path for path in folder.files(label_dir) if path.name.lower().endswith(suffixes)]
    root, images = folder.root, list(filter(is_image, folder.files(image_dir) if labels else ()))
    stems = by_stem(images)
    notices = folder.files(label_dir, notices=True)  # license.txt may label license.jpg
    labels += [path for path in notices if path.stem in stems and path.name.endswith(suffixes)]
    folders: dict[Path, list[Path]] = {}
    for path in labels:
        folders.setdefault(path.parent, []).append(path)

    def namesakes(name: str) -> list[Path]:
        return stems.get(stem_of(name)) or stems.get(stem_of(_TRUTH.sub("", name)), [])

    found: dict[Path, list[Pair]] = {}
    recognised = False
    for at, files in folders.items():  # each is judged from a few files that are not empty
        named = [file for file in files if namesakes(file.stem)] or files
        heads = list(islice(filter(str.strip, (head(root / file) for file in named)), SAMPLED))
        if heads and not any(map(recognises, heads)):
            continue
        recognised |= bool(heads)
        pairs = found[at] = []
        for file in files:
            if candidates := namesakes(file.stem):
                pairs.append(Pair(closest(root, file, candidates), file))
            elif recognises(beginning := head(root / file)):
                name = _FILENAME.search(beginning)
                pairs.append(Pair(closest(root, file, namesakes(name[1]) if name else []), file))
    return settle(root, found, images) if recognised else ([], [])


def settle(root: Path, found: dict[Path, list[Pair]], images: list[Path]) -> Pairing:
    """Merge the pairs of each folder of labels into one pair per image, labelled or not."""
    covered = {at: {pair.image for pair in pairs if pair.image} for at, pairs in found.items()}
    times = Counter(image for labelled in covered.values() for image in labelled)
    rivals = [at for at in found if any(times[image] > 1 for image in covered[at])]
    outdone = [at for at in rivals if any(covered[at] < covered[other] for other in rivals)]
    pairs = [pair for at in found if at not in outdone for pair in found[at]]
    taken: dict[Path, Path | None] = {}
    for photo, label in pairs:
        if photo and taken.setdefault(photo, label) != label:
            raise UserError(
                f"{root}: {taken[photo]} and {label} both label {photo}. "
                "Remove one, or set label_dir in Train.dataset, without --data."
            )
    used = {image.parent for image in taken}
    rest = [Pair(at, None) for at in images if at.parent in used and at not in taken]
    return pairs + rest, [Pair(None, label) for at in outdone for _, label in found[at]]


def closest(root: Path, label: Path, images: list[Path]) -> Path | None:
    """Choose among a label's namesakes. Splits often reuse names, so never one of another."""
    split = split_of(label.parent)

    def merit(image: Path) -> tuple[bool, bool, bool, bool, int]:
        shared = set(image.parent.parts) & set(label.parent.parts)
        return (
            image.name == label.stem,
            image.parent == label.parent,
            split_of(image.parent) == split,
            not _NOT_PHOTOS.search("/".join(set(image.parent.parts) - shared)),
            len(shared),
        )

    images = [image for image in images if not _in_other_splits(image.parent, label.parent)]
    if len(images) < 2:
        return next(iter(images), None)
    best, second, *_ = sorted(images, key=merit, reverse=True)
    if merit(best) == merit(second):
        raise UserError(
            f"{root / label} could label {best} or {second}. "
            "Remove one, or set image_dir in Train.dataset, without --data."
        )
    return best


@lru_cache(4096)
def _in_other_splits(first: Path, second: Path) -> bool:
    """Whether two folders name different splits, in the parts that they do not share."""
    splits = {
        split_of(Path(*(part for part in one.parts if part not in other.parts)))
        for one, other in ((first, second), (second, first))
    }
    return len(splits - {None}) == 2
