"""A predicted mask as a palette PNG, and laid over its image."""

import colorsys
import io
from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from taskkit_plugins.vision.synth.fonts import load_fonts

_LISTED = 20


def _palette() -> np.ndarray:
    """Black, then hues a golden angle apart, in three shades."""
    shades = (0.85, 1.0), (0.5, 0.95), (0.95, 0.65)
    colours = [colorsys.hsv_to_rgb(at * 0.381966 % 1, *shades[at // 3 % 3]) for at in range(255)]
    return np.rint(255 * np.array([(0, 0, 0), *colours])).astype(np.uint8)


PALETTE = _palette()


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


def overlay(image: np.ndarray, mask: np.ndarray, areas: Mapping[str, float]) -> np.ndarray:
    """The BGR image tinted by class, with a key at its right."""
    tinted = cv2.addWeighted(image, 0.5, PALETTE[:, ::-1][mask], 0.5, 0)
    entries, row = largest_first(areas)[:_LISTED], max(16, len(image) // 30)
    face = max(load_fonts(), key=lambda font: len(font.characters))
    font = ImageFont.truetype(face.path, row * 3 // 4)
    width = round(max(font.getlength(text) for _, text in entries)) + 2 * row
    key = Image.new("RGB", (width, max(len(image), row * (len(entries) + 1))), "white")
    pen = ImageDraw.Draw(key)
    for line, (index, text) in enumerate(entries, 1):
        y, colour = line * row, tuple(PALETTE[index].tolist())
        pen.rectangle([row // 3, y - row // 3, row, y + row // 3], colour)
        pen.text((row * 4 // 3, y), text, "black", font, anchor="lm")
    below = [(0, key.height - len(image)), (0, 0), (0, 0)]
    return np.hstack([np.pad(tinted, below, constant_values=255), np.asarray(key)[..., ::-1]])
