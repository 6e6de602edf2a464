"""The base of formats in which one file names the images of a whole split."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import ClassVar

from taskkit import Node, UserError, counted
from taskkit_plugins.vision.discover.account import MAX_ACCOUNTED
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder
from taskkit_plugins.vision.discover.paths import locate, stem_of, tidy
from taskkit_plugins.vision.discover.splits import assign_splits, split_of
from taskkit_plugins.vision.formats.base import Format, Reading
from taskkit_plugins.vision.labels.samples import spread

Locator = Callable[[str], Path | None]
"""Finds the image that a label file means by a name."""


class IndexedFormat(Format):
    """Finds each split's file, and the folder where its paths start."""

    depth: ClassVar[int] = 3
    unit: ClassVar[str] = "image"
    keys: ClassVar[str]
    """The config keys that settle what a folder leaves open."""
    partly_downloaded: ClassVar[bool] = False
    """Whether sets come with the files of all splits, and the images of only some."""

    @classmethod
    def files(cls, folder: Folder) -> list[Path]:
        """The files that are in this format."""
        suffixes = "|".join(cls.suffixes).replace(".", r"\.")
        return list(filter(cls.claims, folder.named(f".*({suffixes})", cls.depth)))

    @classmethod
    def names(cls, file: Path, folder: Folder, some: bool = False) -> tuple[list[str], int]:
        """The images that a file names, or just `some`, and the number of its entries."""
        raise NotImplementedError

    @classmethod
    def locator(cls, file: Path, root: Path, names: list[str], folder: Folder) -> Locator:
        """How to find the images of `file`, which include `names`, if its paths start at `root`."""
        raise NotImplementedError

    @classmethod
    def named_files(cls, file: Path, folder: Folder) -> list[str]:
        """Every file that `file` names, as written."""
        return cls.names(file, folder)[0]

    @classmethod
    def node_of(cls, file: Path, root: Path, folder: Folder) -> Node:
        raise NotImplementedError

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        if not (files := cls.files(folder)):
            return None
        parts = cls._parts_of_others(folder, files)
        chosen = assign_splits(folder, [file for file in files if file not in parts], cls.keys)
        splits, described, missing, roots, total, unused = {}, [], {}, {}, 0, []
        for split, file in chosen.items():
            names, count = cls.names(file, folder, some=True)
            if root := cls._image_root(file, names, folder):
                splits[split], roots[file] = cls.node_of(file, root, folder), root
                total += count
                if len(chosen) == 1 and not split_of(file.relative_to(folder.root)):
                    unused = _splits_in_paths(file, names)
                described.append(f"{folder.shown([file])} ({split}, {counted(count, cls.unit)})")
            else:
                missing[file] = file.parent / tidy(names[0])
        for file, tried in missing.items():
            if not (splits and cls.partly_downloaded):
                raise UserError(
                    f"{file}: the images that it lists are missing (tried {tried}, and the other "
                    f"folders under {folder.root}). Fix the paths, or set {cls.keys}."
                )
        spare = {
            "another file labels all of their images, and more": parts,
            "their images are missing": list(missing),
            "no split is named": [file for file in files if file not in [*chosen.values(), *parts]],
        }
        return Reading(
            f"{cls.title}: {', '.join(described)}",
            splits,
            unused=unused,
            labelled=lambda: sum(len(set(cls.names(file, folder)[0])) for file in roots),
            used=(lambda: cls._used(folder, roots)) if total <= MAX_ACCOUNTED else None,
            spare=spare,
        )

    @classmethod
    def _used(cls, folder: Folder, roots: dict[Path, Path]) -> Iterator[str | Path]:
        there = {f"{at}{os.sep}{name}" for at, names in folder.walk() for name in names}
        for file, root in roots.items():
            names = cls.named_files(file, folder)
            find = cls.locator(file, root, names, folder)
            yield file
            for name in names:  # most are there as written, which is quick to tell
                yield path if (path := f"{root}{os.sep}{name}") in there else find(name) or ""

    @classmethod
    def _parts_of_others(cls, folder: Folder, files: list[Path]) -> list[Path]:
        """The files, such as excerpts, that lose to a fuller one beside them for the same split."""
        places = {file: (file.parent, split_of(file.relative_to(folder.root))) for file in files}
        rivals = [file for file in files if list(places.values()).count(places[file]) > 1]
        images = {file: set(map(tidy, cls.names(file, folder)[0])) for file in rivals}
        return [
            file
            for file in rivals
            if any(
                places[file] == places[other] and images[file] < images[other] for other in rivals
            )
        ]

    @classmethod
    def _image_root(cls, file: Path, every: list[str], folder: Folder) -> Path | None:
        """Where the file's paths start: a folder above it, or else any one. None if nowhere."""
        names, top = spread(every, SAMPLED), folder.root
        # Other entries matter only where they share a sampled one's name.
        stems = set(map(stem_of, names))
        alike = [name for name in every if stem_of(name) in stems]

        @cache
        def found(root: Path) -> tuple[Path | None, ...]:
            return tuple(map(cls.locator(file, root, alike, folder), names))

        def hits(root: Path) -> int:
            """A path that holds as written counts double."""
            pairs = zip(names, found(root), strict=True)
            return sum(1 + bool(locate(root, name)) for name, image in pairs if image)

        nearest = max([*file.parents[: len(file.relative_to(top).parts)], top.parent], key=hits)
        if hits(nearest) == 2 * len(names):
            return nearest
        scores = {root: hits(root) for root, _ in folder.walk(depth=cls.depth)}
        best = max(scores.values(), default=0)
        if hits(nearest) >= best:
            return nearest if hits(nearest) else None
        rivals = [root for root, score in scores.items() if score == best]
        split = split_of(file.relative_to(top))
        rivals = [root for root in rivals if split_of(root.relative_to(top)) == split] or rivals
        if len(set(map(found, rivals))) > 1:
            raise UserError(
                f"{file}: its images could be those in any of {folder.shown(rivals)}. "
                f"Add the folder to its paths, or set {cls.keys}."
            )
        return rivals[0]


def _splits_in_paths(file: Path, names: list[str]) -> list[str]:
    """Give a phrase if one file labels the images in the folders of several splits."""
    folders = {tidy(name).rpartition("/")[0] for name in names}
    splits = {split_of(Path(at)) for at in folders}
    if "train" not in splits or splits.isdisjoint(("val", "test")):
        return []
    return [
        f"the division into folders of splits, as {file.name} labels all their images as one set. "
        "To keep them apart, give each split a file of its own"
    ]
