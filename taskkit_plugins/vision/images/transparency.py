"""Laying a transparent image on a ground against which it can be seen."""

import cv2
import numpy as np

_LIGHT, _DARK = 208, 48


def on_ground(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Blend 8-bit BGR with white, or with black or grey if white would hide its outline."""
    if alpha.min() == 255:
        return colours
    cover = cv2.merge([alpha] * 3)
    ground = _ground(cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY), alpha)
    if ground == 255:
        return 255 - cv2.multiply(255 - colours, cover, scale=1 / 255)
    behind = cv2.multiply(np.full_like(cover, ground), 255 - cover, scale=1 / 255)
    return cv2.add(cv2.multiply(colours, cover, scale=1 / 255), behind)


def _ground(grey: np.ndarray, alpha: np.ndarray) -> int:
    outline = alpha - cv2.erode(alpha, np.ones((3, 3), np.uint8))
    total = outline.sum()
    if outline[grey >= _LIGHT].sum() <= total / 4:
        return 255
    if alpha.mean() > 127 and grey[alpha > 127].min() < _LIGHT:  # such as a page with cut corners
        return 255
    return 128 if outline[grey <= _DARK].sum() > total / 20 else 0
