"""A predicted mask as a training label, in the values that the training masks had."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from taskkit import Sample
from taskkit_plugins.vision import add_to_list
from taskkit_plugins.vision.draw import PALETTE
from taskkit_plugins.vision.labels import is_colour


def write_mask(
    sample: Sample, mask: np.ndarray, folder: Path, name: str, derived: Mapping[str, Any]
) -> None:
    # A labels file's reader takes punctuation at a line's ends for a separator or a comment.
    names = [n if n == n.strip(",;:#") else f'"{n}"' for n in derived["classes"]]
    values = derived["mask_values"]
    if all(map(is_colour, values)):
        colours = np.array([list(bytes.fromhex(value[1:])) for value in values], np.uint8)
        image = Image.fromarray(colours[mask])
        lines = [f"{n} {r} {g} {b}" for n, (r, g, b) in zip(names, colours, strict=True)]
    else:
        if not all(isinstance(value, int) and 0 <= value < 1 << 16 for value in values):
            values = list(range(len(names)))  # LabelMe's are names
        if max(values) < len(PALETTE):
            image, palette = (
                Image.fromarray(np.array(values, np.uint8)[mask]),
                np.zeros_like(PALETTE),
            )
            palette[values] = PALETTE[: len(values)]
            image.putpalette(palette.tobytes())
        else:
            image = Image.fromarray(np.array(values, np.uint16)[mask])
        lines = [f"{value} {n}" for value, n in zip(values, names, strict=True)]
    if not (folder / "masks").exists():
        (folder / "masks").mkdir()
        (folder / "classes.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")
    image.save(folder / f"masks/{name}.png")
    add_to_list(sample, f"masks/{name}.png", folder, name)
