"""Making shapes from the ways in which labelling tools describe them."""

import re
from collections.abc import Sequence

import numpy as np
from PIL import Image

from taskkit_plugins.vision.labels.annotations import Shape, corners_of

UNTURNED = "a box has an angle, which is not applied; export turned boxes as polygons"
_TURN = np.linspace(0, 2 * np.pi, 32, endpoint=False)


def _turned(points: np.ndarray, degrees: float, pivot: Sequence[float]) -> np.ndarray:
    """Turn clockwise on the screen. Rounding keeps the sides upright after a right angle."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return ((points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot).round(6)


def rectangle(
    name: str, box: Sequence[float], degrees: float = 0, pivot: Sequence[float] | None = None
) -> Shape:
    """A box, turned clockwise about `pivot`, or else about its centre."""
    if not degrees % 360:
        return Shape(name, box=box)
    corners = corners_of(box)
    return Shape(name, polygons=[_turned(corners, degrees, pivot or corners.mean(axis=0))])


def ellipse(
    name: str, centre: Sequence[float], radii: Sequence[float], degrees: float = 0
) -> Shape:
    outline = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1) * radii + centre
    shape = Shape(name, polygons=[_turned(outline, degrees, centre)])
    shape.box = shape.bounds()
    return shape


def patch(name: str, left: int, top: int, inside: np.ndarray) -> Shape:
    """The true pixels of a small array, with its corner at `left` and `top`."""
    box = [left, top, left + inside.shape[1], top + inside.shape[0]]
    bitmap = Image.fromarray(inside)
    return Shape(name, box=box, mask=lambda canvas, ink: canvas.paste(ink, (left, top), bitmap))


def points_in(text: str) -> np.ndarray:
    """The points of `x,y x,y ...`, whatever separates the numbers."""
    return np.array(re.split(r"[\s,;]+", text.strip()), float).reshape(-1, 2)
