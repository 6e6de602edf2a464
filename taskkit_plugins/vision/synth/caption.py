"""Text under a picture."""

import cv2
import numpy as np
from PIL import features

from taskkit_plugins.vision.synth.fonts import load_fonts, needs_shaping

_HEIGHT, _MARGIN = 48, 6


def lettering(text: str) -> np.ndarray:
    """The ink of a line of text. Characters that cannot be drawn show as U+FFFD."""
    font = max(load_fonts(), key=lambda font: len(font.characters))
    shapes = features.check("raqm")
    shown = (c if font.covers(c) and (shapes or not needs_shaping(c)) else "\ufffd" for c in text)
    return font.ink("".join(shown)).mask


def captioned(image: np.ndarray, text: str) -> np.ndarray:
    """A line image with `text` below it."""
    mask = lettering(text)
    width = max(1, image.shape[1] * _HEIGHT // len(image))
    size = _HEIGHT + len(mask) + 3 * _MARGIN, max(width, mask.shape[1]) + 2 * _MARGIN, 3
    picture = np.full(size, 255, np.uint8)
    inside = picture[_MARGIN:-_MARGIN, _MARGIN:]
    inside[:_HEIGHT, :width] = cv2.resize(image, (width, _HEIGHT), interpolation=cv2.INTER_AREA)
    inside[_HEIGHT + _MARGIN :, : mask.shape[1]] = 255 - mask[..., None]
    return picture
