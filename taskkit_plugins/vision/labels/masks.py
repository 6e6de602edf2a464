"""Reading a mask as it is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

from taskkit import BadSample, Sample, UserError, listing
from taskkit_plugins.vision.images import opened
from taskkit_plugins.vision.labels.samples import source_of

Value = int | str
"""What marks a class in a mask: a number, a colour as `#rrggbb`, or a shape's name."""
BACKGROUNDS = ("background", "_background_", "__background__")
"""Names for what no shape covers. The first is the one used."""
IGNORED = "__ignore__"
"""The name of shapes that are void."""


@dataclass
class StoredMask:
    """`codes` are the distinct `pixels`, ascending. The lists after it have an entry for each."""

    name: str
    pixels: np.ndarray
    codes: list[int]
    counts: list[int]
    values: list[Value]
    colours: list[Value]

    @classmethod
    def of(cls, name: str, pixels: np.ndarray) -> "StoredMask":
        """From numbers, or from RGB colours, which count as numbers if all are grey."""
        coloured = pixels.ndim == 3 and bool((pixels[..., 1:] != pixels[..., :1]).any())
        if coloured:
            red, green, blue = np.moveaxis(pixels, 2, 0).astype(np.int32)
            pixels = red << 16 | green << 8 | blue
        elif pixels.ndim == 3:
            pixels = pixels[..., 0]
        if pixels.dtype == np.uint8:
            counts = np.bincount(pixels.ravel())
            codes, counts = np.flatnonzero(counts), counts[counts > 0]
        else:
            codes, counts = np.unique(pixels, return_counts=True)
        numbers: list[Any] = codes.tolist()
        colours: list[Value] = [f"#{n:06x}" if coloured else colour_of([n] * 3) for n in numbers]
        return cls(
            name, pixels, numbers, counts.tolist(), colours if coloured else numbers, colours
        )

    def translate(self, targets: Sequence[int]) -> np.ndarray:
        """A uint8 array with `targets[i]` in place of `codes[i]`."""
        if self.pixels.dtype != np.uint8:
            return np.array(targets, np.uint8)[np.searchsorted(self.codes, self.pixels)]
        table = np.zeros(256, np.uint8)
        table[self.codes] = targets
        return table.take(self.pixels)


def colour_of(rgb: Sequence[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*rgb)


def is_colour(value: Value) -> bool:
    return isinstance(value, str) and len(value) == 7 and value[0] == "#"


def read_mask(sample: Sample) -> StoredMask:
    """The sample's `label`: a file or its bytes, an array of numbers or BGR colours, or a mask."""
    label = sample.get("label")
    if isinstance(label, StoredMask):
        return label
    if isinstance(label, np.ndarray):
        return _from_array("the mask", label[..., 2::-1] if label.ndim == 3 else label)
    if not isinstance(label, Path | str | bytes):
        raise UserError("a segmentation sample needs `label`: its mask, as a path or an array.")
    try:
        return _from_file(label, source_of(sample) if isinstance(label, bytes) else str(label))
    except BadSample as error:
        raise BadSample(error.cause.replace("the image", "the mask"), error.detail) from None


def read_masks(files: Sequence[Path]) -> StoredMask:
    """Join the masks of one image. Each adds its pixels that are not 0."""
    first, *others = (read_mask({"label": file}) for file in files)
    if any(mask.pixels.shape != first.pixels.shape for mask in others):
        raise UserError(f"{listing(files)} differ in size; save them all at their image's.")
    # A one-bit file holds 1 where others hold 255.
    ink = max(first.codes) if len(first.codes) == 2 else 0
    layers = [np.where(mask.pixels > 0, ink or mask.pixels, 0) for mask in others]
    joined = StoredMask.of(
        first.name, np.maximum.reduce([first.pixels, *layers]).astype(first.pixels.dtype)
    )
    return (
        replace(first, pixels=joined.pixels, counts=joined.counts)
        if joined.codes == first.codes
        else joined
    )


def _from_file(file: Path | str | bytes, name: str) -> StoredMask:
    with opened(file) as image:
        if image.format in ("JPEG", "MPO"):
            values = StoredMask.of("", np.asarray(image.convert("RGB"))).values
            raise UserError(
                f"{name} is a JPEG mask, and JPEG alters values (it holds {listing(values, 6)}). "
                "Save the masks as PNG again, from the original annotations."
            )
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "P":
            mask = StoredMask.of(name, np.asarray(image))
            palette = np.resize(image.getpalette() or [0], (256, 3))
            mask.colours = [colour_of(palette[code]) for code in mask.codes]
            return mask
        if len(image.getbands()) == 1:
            return _from_array(name, np.asarray(image))
        pixels = np.asarray(image.convert("RGBA"))
        return StoredMask.of(name, pixels[..., :3] * (pixels[..., 3:] > 0))


def _from_array(name: str, pixels: np.ndarray) -> StoredMask:
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)):
        raise UserError(f"{name} has the shape {list(pixels.shape)}; make it height x width.")
    if pixels.dtype.kind == "f" and (odd := pixels[~(pixels % 1 == 0)]).size:
        raise UserError(f"{name} holds {odd[0]:g}; save it with a whole number for each class.")
    if pixels.dtype.kind in "fb":
        pixels = pixels.astype(np.int32)
    return StoredMask.of(name, pixels)
