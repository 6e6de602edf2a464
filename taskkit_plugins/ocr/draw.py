"""A page with its boxes, beside a blank one with what was read in their places."""

import cv2
import numpy as np

from taskkit_plugins.ocr.reader import Word
from taskkit_plugins.vision.draw import GREEN, RED, Canvas, lettering
from taskkit_plugins.vision.geometry import Affine

_DOUBTFUL = 0.8
_BLACK = (0, 0, 0)


def side_by_side(image: np.ndarray, words: list[Word]) -> np.ndarray:
    """Doubtful words are red on both sides."""
    sheet = np.full_like(image, 255)
    sheet[:, 0] = 128
    sure = [word for word in words if word.confidence >= _DOUBTFUL]
    doubtful = [word for word in words if word.confidence < _DOUBTFUL]
    for group, outline, ink in ((sure, GREEN, _BLACK), (doubtful, RED, RED)):
        image = Canvas(image).polygons([word.box for word in group], outline).image
        for word in group:
            _write(sheet, word, ink)
    return np.hstack([image, sheet])


def _write(sheet: np.ndarray, word: Word, colour: tuple[int, int, int]) -> None:
    quad = word.quad
    axes = np.stack([quad[1] - quad[0], quad[3] - quad[0]], axis=1)
    sides = np.linalg.norm(axes, axis=0)
    left, top, width, height = cv2.boundingRect(quad.clip(0))
    under = sheet[top : top + height, left : left + width]
    if under.size and sides.all():
        ink, axes = lettering(word.text, 0.9 * sides[1], sides[0]), axes / sides
        start = (quad.mean(axis=0) - axes @ ink.shape[::-1] / 2 - (left, top)).round()
        place = Affine(ink.shape).then(np.column_stack([axes, start]).tolist(), under.shape[:2])
        cover = place.image(ink)[..., None] / 255
        under[:] = under * (1 - cover) + np.array(colour) * cover
