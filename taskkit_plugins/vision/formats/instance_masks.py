"""Masks that tell objects apart: by a value for each, or by a file for each."""

import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from taskkit import BadSample, Sample
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.mask_pairing import group_masks, pair_masks
from taskkit_plugins.vision.discover.pairing import Pair, Pairing, settle
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.labels import VOID, Patch, StoredMask, limit_boxes, read_mask
from taskkit_plugins.vision.labels.patches import patches_by_value

CLASS = "object"
_SIDE_PRODUCT = re.compile(r"class|semantic|visuali[sz]|overlay|preview", re.IGNORECASE)
_BINARY = (
    "a mask has one value for all its objects, so each connected region is taken as one; those "
    "that touch are joined"
)
_SCATTERED = (
    "a mask's value covers regions that lie far apart, and is taken as one object; if the values "
    "are classes, train a segmenter, or give each object a value of its own"
)
_FEW_PIECES, _LEAST_FILL = 3, 0.2


def _mask_of(file: Path, size: tuple[int, int]) -> StoredMask:
    mask = read_mask({"label": file})
    if mask.pixels.shape != size:
        raise BadSample("a mask is not of its image's size; save both at one size", str(file))
    return mask


def _sample(image: Path, patches: list[Patch], notes: list[str]) -> Sample:
    label = {"masks": patches, "names": [CLASS] * len(patches)}
    return {"image": image, "label": label, "notes": notes, "meta": {"source": str(image)}}


def _is_scattered(patch: Patch) -> bool:
    sparse = patch.inside.mean() < _LEAST_FILL
    return bool(sparse and cv2.connectedComponents(patch.inside.view(np.uint8))[0] > _FEW_PIECES)


class InstanceMasks(PerImageFormat):
    """Images with a mask each, in which 0 is the background and each other value or colour is one
    `object`."""

    title, suffixes, challenge = "masks of instance ids", (".png",), "Segmentation"
    expected = "a folder of images, and one of masks in which each object has its own value"

    @classmethod
    def pair(cls, folder: Folder, image_dir: str, label_dir: str) -> Pairing:
        return pair_masks(folder, image_dir, label_dir, _SIDE_PRODUCT)

    def read(self, source: str, image: Path) -> Sample:
        mask, notes = _mask_of(self.root / source, probe(image)), []
        values, codes = mask.pixels, [code for code in mask.codes if code]
        limit_boxes(len(codes), source)
        if codes[-1:] == [VOID] and mask.colours[-1] == "#e0e0c0":  # Pascal VOC's outlines
            values = np.where(values == VOID, 0, values)
        elif len(codes) == 1:
            count, values = cv2.connectedComponents((values != 0).view(np.uint8))
            limit_boxes(count - 1, source)
            notes += [_BINARY] * (count > 2)
        patches = list(patches_by_value(values).values())
        return _sample(image, patches, notes + [_SCATTERED] * sum(map(_is_scattered, patches)))


class InstanceFiles(PerImageFormat):
    """Images with a mask file for each `object`: `a/masks/*.png`, `masks/a/*.png` or
    `masks/a_1.png` for the image `a`."""

    title, suffixes = "mask files, one for each object", (".png",)
    expected = "for each image, a folder with a PNG mask for each of its objects"

    @classmethod
    def pair(cls, folder: Folder, image_dir: str, label_dir: str) -> Pairing:
        groups = group_masks(folder, image_dir, label_dir)
        pairs = [Pair(image, masks[0]) for image, masks in groups.items()]
        masks = {mask for group in groups.values() for mask in group}
        images = [file for file in folder.files(image_dir) if is_image(file) and file not in masks]
        return settle(folder.root, {Path(): pairs}, images) if pairs else ([], [])

    @classmethod
    def also_read(cls, folder: Folder, pairs: Iterable[Pair]) -> list[Path]:
        groups = group_masks(folder, "", "")
        return [folder.root / mask for pair in pairs for mask in groups.get(pair.path, ())]

    @cached_property
    def _groups(self) -> dict[Path, list[Path]]:
        return {masks[0]: masks for masks in group_masks(Folder(self.root), "", "").values()}

    def masks_of(self, first: Path) -> list[Path]:
        return self._groups[first]

    def read(self, source: str, image: Path) -> Sample:
        files, size, patches, notes = self.masks_of(Path(source)), probe(image), [], []
        limit_boxes(len(files), source)
        for file in files:
            mask = _mask_of(self.root / file, size)
            if (patch := Patch.around(mask.pixels != 0)).inside.size:
                patches.append(patch)
            else:
                notes.append("an object's mask is empty, and is left out")
            if len(mask.codes) > 2:
                notes.append("an object's mask has several values; all but 0 are taken as it")
        return _sample(image, patches, notes)
