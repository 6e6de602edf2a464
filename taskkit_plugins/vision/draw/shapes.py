"""Pictures of predictions. Images are BGR arrays, and are never drawn on in place."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from taskkit import UserError

Colour = tuple[int, int, int]
GREEN: Colour = (60, 170, 0)
RED: Colour = (0, 0, 220)


def draw_polygons(image: np.ndarray, polygons: Iterable[Any], colour: Colour = GREEN) -> np.ndarray:
    """The image with each polygon tinted and outlined."""
    outlines = [np.round(polygon).astype(np.int32) for polygon in polygons]
    filled = image.copy()
    for outline in outlines:  # one call for all would leave their overlaps empty
        cv2.fillPoly(filled, [outline], colour)
    picture = cv2.addWeighted(filled, 0.15, image, 0.85, 0)
    thickness = max(1, round(max(image.shape[:2]) / 1000))
    cv2.polylines(picture, outlines, True, colour, thickness, cv2.LINE_AA)
    return picture


def save_picture(picture: np.ndarray, stem: Path) -> Path:
    """Write `stem` plus `.png`, making its folder if need be, and return that path."""
    path = stem.with_name(f"{stem.name}.png")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    except OSError as error:
        raise UserError(
            f"{path}: cannot write ({error.strerror}); choose another folder."
        ) from None
    return path
