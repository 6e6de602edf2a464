"""Text under a picture."""

import cv2
import numpy as np
from PIL import features

from taskkit_plugins.vision.synth.fonts import load_fonts, needs_shaping

_MARGIN = 6


def lettering(text: str) -> np.ndarray:
    """The ink of a line of text. Characters that cannot be drawn show as U+FFFD."""
    font = max(load_fonts(), key=lambda font: len(font.characters))
    shapes = features.check("raqm")
    shown = (c if font.covers(c) and (shapes or not needs_shaping(c)) else "\ufffd" for c in text)
    return font.ink("".join(shown)).mask


def captioned(image: np.ndarray, text: str, height: int = 48) -> np.ndarray:
    """The image, scaled to `height`, with `text` below it. The default suits a line of text."""
    mask = lettering(text)
    width = max(1, image.shape[1] * height // len(image))
    size = height + len(mask) + 3 * _MARGIN, max(width, mask.shape[1]) + 2 * _MARGIN, 3
    picture = np.full(size, 255, np.uint8)
    inside = picture[_MARGIN:-_MARGIN, _MARGIN:]
    inside[:height, :width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    inside[height + _MARGIN :, : mask.shape[1]] = 255 - mask[..., None]
    return picture
