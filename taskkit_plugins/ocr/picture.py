"""Draw what was read, where it was read."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from taskkit_plugins.vision.draw import GREEN, RED, Canvas, lettering
from taskkit_plugins.vision.geometry import Affine

_DOUBTFUL = 0.5
_BLACK = (0, 0, 0)


def side_by_side(image: np.ndarray, regions: Sequence[Any]) -> np.ndarray:
    """The page with its boxes, beside a blank one with what was read. Doubtful text is red."""
    sheet = np.full_like(image, 255)
    sheet[:, 0] = 128
    sure = [region for region in regions if region.confidence >= _DOUBTFUL]
    doubtful = [region for region in regions if region.confidence < _DOUBTFUL]
    for group, outline, ink in ((sure, GREEN, _BLACK), (doubtful, RED, RED)):
        image = Canvas(image).polygons([region.box for region in group], outline).image
        for region in group:
            _write(sheet, region, ink)
    return np.hstack([image, sheet])


def _write(sheet: np.ndarray, region: Any, colour: tuple[int, int, int]) -> None:
    quad = region.quad
    axes = np.stack([quad[1] - quad[0], quad[3] - quad[0]], axis=1)
    sides = np.linalg.norm(axes, axis=0)
    left, top, width, height = cv2.boundingRect(quad.clip(0))
    under = sheet[top : top + height, left : left + width]
    if under.size and sides.all():
        ink, axes = lettering(region.text, 0.9 * sides[1], sides[0]), axes / sides
        start = (quad.mean(axis=0) - axes @ ink.shape[::-1] / 2 - (left, top)).round()
        place = Affine(ink.shape).then(np.column_stack([axes, start]).tolist(), under.shape[:2])
        cover = place.image(ink)[..., None] / 255
        under[:] = under * (1 - cover) + np.array(colour) * cover
