"""A predicted mask as a palette PNG, and in words."""

import io
from collections.abc import Mapping

import numpy as np
from PIL import Image

from taskkit_plugins.vision.draw import PALETTE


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
