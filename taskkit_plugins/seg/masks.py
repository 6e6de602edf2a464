"""Turning a mask's values into class indices."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import NonNegativeInt

from taskkit import Cache, Context, Sample, Shared, UserError, listing
from taskkit_plugins.vision.geometry import TILES
from taskkit_plugins.vision.images import LARGE_PIXELS, cache_key
from taskkit_plugins.vision.labels import VOID, StoredMask, Value, is_colour, read_mask, take_notes
from taskkit_plugins.vision.transforms import size_of

TAUGHT = "taught_mask"
"""The field in which a teacher's class indices wait, as a PNG."""


def as_values(given: Sequence[Value] | Value | None) -> list[Value]:
    """A config's value or list of them, spelled as masks give them."""
    values = [] if given is None else [given] if isinstance(given, int | str) else given
    return [str(value).lower() if is_colour(value) else value for value in values]


class DecodeMask:
    """Turns `label` into `mask`: a uint8 class index for each pixel, or 255 for none."""

    skip_in_prediction, reads_pixels = True, False

    def __init__(
        self,
        mask_values: Shared[list[Value]],
        void_values: Shared[list[Value]],
        listed_classes: Shared[list[str]],
        ignore_index: Shared[list[Value] | Value | None] = VOID,
        cache_disk_mb: Shared[NonNegativeInt] = Cache.DEFAULT_MB,
    ) -> None:
        self._cache = Cache(cache_disk_mb)
        self.values, self.listed = mask_values, listed_classes
        self.table = dict.fromkeys([*void_values, *as_values(ignore_index)], VOID)
        self.table |= {value: index for index, value in enumerate(mask_values)}
        self.by_colour = all(map(is_colour, mask_values))

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        if TAUGHT in sample:
            indices = np.array(Image.open(io.BytesIO(sample[TAUGHT])))
        else:
            take_notes(sample, ctx.problems)
            indices = self._indices(sample, ctx)
        meta = dict(sample["meta"])
        if "window" in meta and TILES not in meta:
            indices = meta["window"].image(indices, VOID, "nearest")
        if (no_data := meta.pop("no_data", None)) is not None and TILES not in meta:
            indices = np.where(no_data, VOID, indices).astype(np.uint8)
        kept = {key: value for key, value in sample.items() if key not in ("label", TAUGHT)}
        return kept | {"mask": indices, "meta": meta}

    def _indices(self, sample: Sample, ctx: Context) -> np.ndarray:
        """Read the mask. Training keeps that of a large image in the disk cache."""
        size, file, key = size_of(sample), sample.get("label"), None
        if ctx.mode == "train" and size[0] * size[1] > LARGE_PIXELS and isinstance(file, Path):
            key = file.is_file() and cache_key(file, "mask", size, self.table, self.by_colour)
        if key and (found := self._cache.get(key, mapped=True)):
            return found["indices"]
        mask = read_mask(sample)
        indices = mask.translate(self.targets(mask, size, sample["meta"]))
        if key:
            self._cache.put(key, {"indices": indices})
        return indices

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
