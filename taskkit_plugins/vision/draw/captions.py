"""Text as pictures, and pictures with text below them."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import features

from taskkit_plugins.vision.geometry import Affine, resize
from taskkit_plugins.vision.synth.fonts import EM, load_fonts, needs_shaping

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
_ASCENT, _LINE, _MARGIN = 32, 42, 6
_PHOTO_SIDE = 448  # suits the lettering, for a thumbnail as for a full photo


def lettering(text: str, size: float, max_width: float = math.inf) -> np.ndarray:
    """The ink (0 to 255) of a line of text, in a font of `size` pixels or as much as fits.

    Characters that cannot be drawn show as U+FFFD.
    """
    font = max(load_fonts(), key=lambda font: len(font.characters))
    shapes = features.check("raqm")
    shown = (c if font.covers(c) and (shapes or not needs_shaping(c)) else "\ufffd" for c in text)
    mask, baseline = font.ink("".join(shown))
    width = mask.shape[1] + 2 * _MARGIN
    line = Affine(mask.shape).crop(-_MARGIN, baseline - _ASCENT, (_LINE, width)).image(mask)
    return Affine(line.shape).scale(min(size / EM, max_width / width), "area").image(line)


def caption(text: str, size: float, paper: Colour = WHITE, width: float = math.inf) -> np.ndarray:
    """`lettering` on `paper`, in black or white, whichever shows better."""
    cover = lettering(text, size, width)[..., None] / 255
    ink = 0 if np.dot(paper, (0.11, 0.59, 0.3)) > 128 else 255
    return (ink * cover + np.multiply(paper, 1 - cover)).astype(np.uint8)


def grid(pictures: Sequence[np.ndarray], columns: int, gap: int, paper: int = 255) -> np.ndarray:
    """The pictures in rows and columns, each at the top left of its cell."""
    rows = [pictures[at : at + columns] for at in range(0, len(pictures), columns)]
    widths = [max(part.shape[1] for part in pictures[at::columns]) for at in range(len(rows[0]))]
    lefts = np.cumsum([gap, *(width + gap for width in widths)])
    tops = np.cumsum([gap, *(max(map(len, row)) + gap for row in rows)])
    sheet = np.full((tops[-1], lefts[-1], 3), paper, np.uint8)
    for top, row in zip(tops, rows, strict=False):
        for left, part in zip(lefts, row, strict=False):
            sheet[top : top + len(part), left : left + part.shape[1]] = part
    return sheet


def captioned(image: np.ndarray, text: str, height: int | None = None) -> np.ndarray:
    """The image with `text` below it, scaled to `height`, or else to a size that suits a photo."""
    height = height or max(1, _PHOTO_SIDE * len(image) // max(image.shape[:2]))
    size = height, max(1, image.shape[1] * height // len(image))
    return grid([resize(image, size, "area"), caption(text, EM)], 1, _MARGIN)
