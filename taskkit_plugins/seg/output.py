"""A predicted mask as a palette PNG, in words, and as a training label."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from taskkit import Derived, Sample, listing
from taskkit_plugins.vision import add_to_list
from taskkit_plugins.vision.draw import PALETTE
from taskkit_plugins.vision.labels import VOID, is_colour


def palette_png(mask: np.ndarray) -> bytes:
    """A PNG whose indices are the classes."""
    image, file = Image.fromarray(mask), io.BytesIO()
    image.putpalette(PALETTE.tobytes())
    image.save(file, "PNG")
    return file.getvalue()


def largest_first(areas: Mapping[str, float]) -> list[tuple[int, str]]:
    """The index and a caption of each class that has pixels."""
    ranked = sorted(enumerate(areas.items()), key=lambda entry: -entry[1][1])
    return [(index, f"{name} {share:.1%}") for index, (name, share) in ranked if share]


def in_words(areas: Mapping[str, float]) -> str:
    return listing([text for _, text in largest_first(areas)], 6)


def write_mask(sample: Sample, mask: np.ndarray, folder: Path, name: str, derived: Derived) -> None:
    """Write a label in the values that the training masks had."""
    # A labels file's reader takes punctuation at a line's ends for a separator or a comment.
    names = [n if n == n.strip(",;:#") else f'"{n}"' for n in derived["classes"]]
    values = derived["mask_values"]
    mask = np.where(mask == VOID, 0, mask)  # a pixel without data is void again when it is read
    if all(map(is_colour, values)):
        colours = np.array([list(bytes.fromhex(value[1:])) for value in values], np.uint8)
        image = Image.fromarray(colours[mask])
        lines = [f"{n} {r} {g} {b}" for n, (r, g, b) in zip(names, colours, strict=True)]
    else:
        if not all(isinstance(value, int) and 0 <= value < 1 << 16 for value in values):
            values = list(range(len(names)))  # LabelMe's are names
        fits = max(values) < len(PALETTE)
        image = Image.fromarray(np.array(values, np.uint8 if fits else np.uint16)[mask])
        if fits:
            palette = np.zeros_like(PALETTE)
            palette[values] = PALETTE[: len(values)]
            image.putpalette(palette.tobytes())
        lines = [f"{value} {n}" for value, n in zip(values, names, strict=True)]
    if not (folder / "masks").exists():
        (folder / "masks").mkdir()
        (folder / "classes.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")
    image.save(folder / f"masks/{name}.png")
    add_to_list(sample, f"masks/{name}.png", folder, name)
