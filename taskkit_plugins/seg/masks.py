"""Reading a mask as it is stored, and turning its values into class indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

from taskkit import BadSample, Context, Sample, Shared, UserError, listing
from taskkit_plugins.vision.images import opened
from taskkit_plugins.vision.task import take_notes

Value = int | str
"""What marks a class in a mask: a number, a colour as `#rrggbb`, or a LabelMe name."""
VOID = 255
"""The class index of pixels that neither the loss nor the metric counts."""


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


def as_values(given: Sequence[Value] | Value | None) -> list[Value]:
    """A config's value or list of them, spelled as masks give them."""
    values = [] if given is None else [given] if isinstance(given, int | str) else given
    return [str(value).lower() if is_colour(value) else value for value in values]


def read_mask(sample: Sample) -> StoredMask:
    """The sample's `label`: a file, an array of numbers or BGR colours, or a `StoredMask`."""
    label = sample.get("label")
    if isinstance(label, StoredMask):
        return label
    if isinstance(label, np.ndarray):
        return _from_array("the mask", label[..., 2::-1] if label.ndim == 3 else label)
    if not isinstance(label, Path | str):
        raise UserError("a segmentation sample needs `label`: its mask, as a path or an array.")
    try:
        return _from_file(Path(label))
    except BadSample as error:
        raise BadSample(error.cause.replace("the image", "the mask"), error.detail) from None


def _from_file(path: Path) -> StoredMask:
    with opened(path) as image:
        if image.format in ("JPEG", "MPO"):
            values = StoredMask.of("", np.asarray(image.convert("RGB"))).values
            raise UserError(
                f"{path} is a JPEG mask, and JPEG alters values (it holds {listing(values, 6)}). "
                "Save the masks as PNG again, from the original annotations."
            )
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "P":
            mask = StoredMask.of(str(path), np.asarray(image))
            palette = np.resize(image.getpalette() or [0], (256, 3))
            mask.colours = [colour_of(palette[code]) for code in mask.codes]
            return mask
        if len(image.getbands()) == 1:
            return _from_array(str(path), np.asarray(image))
        pixels = np.asarray(image.convert("RGBA"))
        return StoredMask.of(str(path), pixels[..., :3] * (pixels[..., 3:] > 0))


def _from_array(name: str, pixels: np.ndarray) -> StoredMask:
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)):
        raise UserError(f"{name} has the shape {list(pixels.shape)}; make it height x width.")
    if pixels.dtype.kind == "f" and (odd := pixels[~(pixels % 1 == 0)]).size:
        raise UserError(f"{name} holds {odd[0]:g}; save it with a whole number for each class.")
    if pixels.dtype.kind in "fb":
        pixels = pixels.astype(np.int32)
    return StoredMask.of(name, pixels)


class DecodeMask:
    """Turns `label` into `mask`: a uint8 class index for each pixel, or 255 for none."""

    skip_in_prediction = True

    def __init__(
        self,
        mask_values: Shared[list[Value]],
        void_values: Shared[list[Value]],
        listed_classes: Shared[list[str]],
        ignore_index: Shared[list[Value] | Value | None] = VOID,
    ) -> None:
        self.values, self.listed = mask_values, listed_classes
        self.table = dict.fromkeys([*void_values, *as_values(ignore_index)], VOID)
        self.table |= {value: index for index, value in enumerate(mask_values)}
        self.by_colour = all(map(is_colour, mask_values))

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        mask = read_mask(sample)
        take_notes(sample, ctx.problems)
        targets = self.targets(mask, sample["image"].shape[:2], sample["meta"])
        kept = {key: value for key, value in sample.items() if key != "label"}
        return kept | {"mask": mask.translate(targets)}

    def targets(self, mask: StoredMask, size: tuple[int, int], meta: dict[str, Any]) -> list[int]:
        """The class of each of the mask's values. Refuses what does not fit the image or model."""
        if mask.pixels.shape != size:
            height, width = mask.pixels.shape
            raise UserError(
                f"{mask.name} is {width}x{height}, but its image is {size[1]}x{size[0]} (after any "
                "EXIF rotation). Check that they belong together, and save both at one size."
            )
        listed = meta.get("listed_classes")
        if listed and self.listed and listed != self.listed:
            raise UserError(
                f"this data's labels file lists {listing(listed)}, but the model was trained with "
                f"{listing(self.listed)}. Use data with the same classes, in the same order."
            )
        values = mask.colours if self.by_colour else mask.values
        if unknown := [value for value in values if value not in self.table]:
            raise out_of_range(mask.name, unknown, self.values)
        return [self.table[value] for value in values]


def out_of_range(name: str, unknown: Sequence[Value], known: Sequence[Value]) -> UserError:
    return UserError(
        f"{name} holds the value {listing(unknown, 6)}, but the classes are stored as "
        f"{listing(known)}. Correct the mask, or add the value to Global.ignore_index to leave "
        "such pixels out, or list each class's value in Global.mask_values and train again."
    )
