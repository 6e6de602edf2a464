"""Pictures of detections."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from taskkit_plugins.vision.draw import lettering

_MIN_SIDE = 480  # smaller images are enlarged, to leave room for the captions
_HUE_STEP = 0.382  # the golden angle, which keeps any few classes far apart


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, class_ids: Sequence[int], captions: Sequence[str]
) -> np.ndarray:
    """A copy of the BGR image with each box outlined and captioned in its class's colour."""
    zoom = -(-_MIN_SIDE // max(image.shape[:2]))
    picture = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    height, width = picture.shape[:2]
    unit = max(1.0, max(height, width) / 800)
    tags = []
    for box, class_id, caption in zip(boxes, class_ids, captions, strict=True):
        rgb = colorsys.hsv_to_rgb((1 / 3 + class_id * _HUE_STEP) % 1, 0.9, 0.7)
        colour = [round(255 * value) for value in reversed(rgb)]
        left, top, right, bottom = (round(float(edge) * zoom) for edge in box)
        cv2.rectangle(picture, (left, top), (right - 1, bottom - 1), colour, round(2 * unit))
        tags.append((caption, left, top, colour))
    for caption, left, top, colour in reversed(tags):  # over all outlines, and the first on top
        ink = np.pad(_lettering(caption), 6)
        ink = cv2.resize(ink, None, fx=0.4 * unit, fy=0.4 * unit, interpolation=cv2.INTER_AREA)
        ink = ink[:height, :width, None] / 255
        y, x = max(0, top - len(ink)), min(left, width - ink.shape[1])
        picture[y : y + len(ink), x : x + ink.shape[1]] = 255 * ink + colour * (1 - ink)
    return picture


def _lettering(text: str) -> np.ndarray:
    ink = lettering(text)
    x, y, width, height = cv2.boundingRect(ink)
    return ink[y : y + height, x : x + width]
