"""A page with its boxes, beside a blank one with what was read in their places."""

import cv2
import numpy as np

from taskkit_plugins.ocr.reader import Word
from taskkit_plugins.vision.draw import GREEN, RED, draw_polygons, lettering
from taskkit_plugins.vision.synth.fonts import EM

_DOUBTFUL = 0.8
_BLACK = (0, 0, 0)


def side_by_side(image: np.ndarray, words: list[Word]) -> np.ndarray:
    """Doubtful words are red on both sides."""
    sheet = np.full_like(image, 255)
    sheet[:, 0] = 128
    sure = [word for word in words if word.confidence >= _DOUBTFUL]
    doubtful = [word for word in words if word.confidence < _DOUBTFUL]
    for group, outline, ink in ((sure, GREEN, _BLACK), (doubtful, RED, RED)):
        image = draw_polygons(image, [word.box for word in group], outline)
        for word in group:
            _write(sheet, word, ink)
    return np.hstack([image, sheet])


def _write(sheet: np.ndarray, word: Word, colour: tuple[int, int, int]) -> None:
    mask, quad = lettering(word.text), word.quad
    along, down = quad[1] - quad[0], quad[3] - quad[0]
    sides = np.linalg.norm([along, down], axis=1)
    if not mask.size or not sides.all():
        return
    size = np.array(mask.shape[::-1])
    scale = min(*(0.95 * sides / size), sides[1] / EM)  # or a full stop would fill its box
    size = np.maximum(size * scale, 1).round()
    mask = cv2.resize(mask, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
    left, top, width, height = cv2.boundingRect(quad.clip(0))
    under = sheet[top : top + height, left : left + width]
    if under.size:
        axes = np.stack([along, down], axis=1) / sides
        start = (quad.mean(axis=0) - axes @ size / 2 - (left, top)).round()
        cover = (
            cv2.warpAffine(mask, np.column_stack([axes, start]), under.shape[1::-1])[..., None]
            / 255
        )
        under[:] = under * (1 - cover) + np.array(colour) * cover
