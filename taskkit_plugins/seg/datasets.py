"""Images with their masks. A dataset's `legend` holds the classes that it declares."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit import Lines, Sample, Shared, UserError, listing
from taskkit_plugins.seg.legend import Legend, legend_from
from taskkit_plugins.vision import shapes
from taskkit_plugins.vision.lists import SimpleDataSet
from taskkit_plugins.vision.paths import is_image, locate, stem_of, tidy, walk

log = logging.getLogger("taskkit")

Paths = Annotated[list[str], Field(min_length=1)] | str
_MASK_TAIL = re.compile(
    r"[_. -](masks?|labels?|gt|seg|segmentation|anno?|lab|[lm]|gt(Fine|Coarse)_labelIds)$", re.I
)
_IMAGE_TAIL = re.compile(r"_(image|img|sat|leftImg8bit)$", re.I)
_OTHER_VIEW = re.compile(r"_gt(Fine|Coarse)_(?!labelIds)")  # Cityscapes' colours and instances
_NUMBER_COLUMNS = re.compile(r"( -?\d{1,9}){2,9}$")


def _paths(given: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([given] if isinstance(given, str) else given)]


def _files_in(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise UserError(f"{folder}: no such folder; relative paths start at {Path.cwd()}.")
    return [name for _, names in walk(folder, 0) for name in names if not _OTHER_VIEW.search(name)]


class MaskList(SimpleDataSet):
    """Lists with a line for each image: its path, a space or a tab, and its mask's path."""

    def __init__(
        self,
        data_dir: str,
        label_file_list: Paths,
        delimiter: Annotated[str, Field(min_length=1)] = " ",
        labels_file: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        super().__init__(data_dir, label_file_list, delimiter, encoding)
        self.root, self.legend = Path(data_dir).expanduser(), legend_from(labels_file, encoding)

    def __getitem__(self, index: int) -> Sample:
        sample = super().__getitem__(index)
        name = tidy(sample["label"])
        if not is_image(name):
            raise UserError(
                f"{sample['meta']['source']}: {name[:80]!r} is not the path of a mask. "
                "Write each line as an image's path, a space and its mask's path."
            )
        sample["meta"]["listed_classes"] = self.legend.names
        return sample | {"label": locate(self.root, name) or self.root / name}


def key_of(name: str) -> str:
    """What pairs files: the stem, without a tail such as `_image`."""
    return _IMAGE_TAIL.sub("", stem_of(name))


def bare(name: str) -> str:
    """A mask's stem without a tail such as `_mask`."""
    return _IMAGE_TAIL.sub("", _MASK_TAIL.sub("", stem_of(name)))


def divide(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """The images and masks of a folder with both: `a.jpg` beside `a_mask.png` or `a.png`."""
    pictures = list(filter(is_image, names))
    stems = Counter(map(key_of, pictures))

    def is_mask(name: str) -> bool:
        if bare(name) != key_of(name) and bare(name) in stems:
            return True
        return stems[key_of(name)] > 1 and name.lower().endswith(".png")

    return [name for name in pictures if not is_mask(name)], list(filter(is_mask, pictures))


def listed_stems(path: Path, encoding: str | None) -> list[str]:
    """The images that a split's list names, in its first column."""
    cells = (re.split(r"[,;\t]", line.strip())[0] for _, line in Lines(path, encoding))
    return [key_of(_NUMBER_COLUMNS.sub("", cell)) for cell in cells if cell]


class MaskFolders:
    """Folders of images, each with a folder of masks of the same stems, or with a tail such as
    `_mask`. The two may be one folder. `stem_list` is a file that names the images to use."""

    def __init__(
        self,
        image_dir: Paths,
        mask_dir: Paths,
        stem_list: str | None = None,
        labels_file: Shared[str | None] = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        if len(_paths(image_dir)) != len(_paths(mask_dir)):
            raise UserError("image_dir and mask_dir need as many folders each.")
        self.legend = legend_from(labels_file, encoding)
        wanted = set(listed_stems(_paths(stem_list)[0], encoding)) if stem_list else None
        self.pairs: list[tuple[Path, Path]] = []
        for images, masks in zip(_paths(image_dir), _paths(mask_dir), strict=True):
            self.pairs += _pair(images, masks, wanted)
        if wanted and (absent := wanted - {key_of(image.name) for image, _ in self.pairs}):
            log.warning(
                f"{stem_list}: {len(absent)} entries have no image with a mask, and are left out: "
                f"{listing(sorted(absent), 3)}."
            )

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        image, mask = self.pairs[index]
        meta = {"source": str(image), "listed_classes": self.legend.names}
        return {"image": image, "label": mask, "meta": meta}

    def groups(self) -> list[str]:
        return [image.stem for image, _ in self.pairs]


def _pair(image_dir: Path, mask_dir: Path, wanted: set[str] | None) -> list[tuple[Path, Path]]:
    if image_dir == mask_dir:
        images, masks = divide(_files_in(image_dir))
    else:
        images, masks = (list(filter(is_image, _files_in(at))) for at in (image_dir, mask_dir))
    stems = set(map(key_of, images))
    mask_stems = [key_of(name) if key_of(name) in stems else bare(name) for name in masks]
    image_of = _by_stem(image_dir, map(key_of, images), images, wanted)
    mask_of = _by_stem(mask_dir, mask_stems, masks, wanted)
    for found, others, fault in (
        (image_of, mask_of, f"images have no mask in {mask_dir}"),
        (mask_of, image_of, f"masks have no image in {image_dir}"),
    ):
        if lone := [path.name for stem, path in found.items() if stem not in others]:
            log.warning(f"{len(lone)} {fault}, and are left out: {listing(lone, 3)}.")
    return [(image, mask_of[stem]) for stem, image in image_of.items() if stem in mask_of]


def _by_stem(
    folder: Path, stems: Iterable[str], names: list[str], wanted: set[str] | None
) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for stem, name in zip(stems, names, strict=True):
        if stem in found:
            raise UserError(f"{found[stem]} and {name} both stand for {stem}; remove one.")
        if wanted is None or stem in wanted:
            found[stem] = folder / name
    return found


class SyntheticShapes(shapes.ShapeDataset):
    """Generated scenes of coloured shapes. Training never sees one twice."""

    legend = Legend("SyntheticShapes", ["background", *shapes.CLASSES])

    def __init__(
        self,
        count: NonNegativeInt = 1000,
        size: Annotated[int, Field(ge=16)] | tuple[PositiveInt, PositiveInt] = 96,
        seed: NonNegativeInt = 0,
    ) -> None:
        self.count, self.seed = count, seed
        self.size = (size, size) if isinstance(size, int) else size

    def draw(self, rng: np.random.Generator) -> Sample:
        scene = shapes.scene(rng, self.size, extent=(0.25, 0.6))
        return {"image": scene.image, "label": scene.mask, "meta": {"source": "a generated scene"}}
