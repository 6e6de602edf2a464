"""Boxes, polygons, masks and points, drawn over a BGR image."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from taskkit import UserError
from taskkit_plugins.vision.draw.captions import WHITE, Colour, caption, grid
from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.geometry.fields import VOID
from taskkit_plugins.vision.labels import Patch

GREEN: Colour = (60, 170, 0)
RED: Colour = (0, 0, 220)
_LONGEST = 4  # times the short side; lines and captions grow no further with the long one
_SHADES = (0.85, 1.0), (0.5, 0.95), (0.95, 0.65)
_HUES = [colorsys.hsv_to_rgb(at * 0.381966 % 1, *_SHADES[at // 3 % 3]) for at in range(255)]
PALETTE = np.rint(255 * np.array([(0, 0, 0), *_HUES])).astype(np.uint8)
"""256 RGB colours: black, then hues a golden angle apart, in three shades."""


def _colour(index: int) -> Colour:
    return tuple(PALETTE[index, ::-1].tolist())


class Canvas:
    """A copy of a BGR image to draw on. Each method returns the canvas, and `image` is the result.

    An image is enlarged until its long side has `min_side` pixels, to leave room for captions.
    Coordinates are the given image's or, if that is an overview, those of an image of `size`.
    """

    def __init__(
        self, image: np.ndarray, min_side: int = 1, size: Sequence[int] | None = None
    ) -> None:
        zoom = -(-min_side // max(image.shape[:2]))
        self._zoom = zoom * (max(image.shape[:2]) / max(size) if size else 1)
        self.image = resize(image, (len(image) * zoom, image.shape[1] * zoom), "nearest").copy()
        short, long = sorted(self.image.shape[:2])
        self._unit = max(1.0, min(long, _LONGEST * short) / 800)

    def _pixels(self, places: Any) -> np.ndarray:
        return np.round(np.multiply(places, self._zoom)).astype(np.int32)

    def polygons(self, polygons: Iterable[Any], colour: Colour = GREEN) -> "Canvas":
        """Tint and outline each."""
        outlines, filled = [*map(self._pixels, polygons)], self.image.copy()
        for outline in outlines:  # one call for all would leave their overlaps empty
            cv2.fillPoly(filled, [outline], colour)
        self.image = cv2.addWeighted(filled, 0.15, self.image, 0.85, 0)
        cv2.polylines(self.image, outlines, True, colour, round(self._unit), cv2.LINE_AA)
        return self

    def boxes(self, boxes: Any, class_ids: Sequence[int], captions: Sequence[str] = ()) -> "Canvas":
        """Outline and caption each in its class's colour. The first caption ends on top."""
        colours = [_colour(1 + index % 255) for index in class_ids]
        rows = [*zip(self._pixels(boxes).tolist(), colours, strict=True)]
        # In a mosaic, lettering that suits the whole picture would hide its objects.
        widths = [right - left for (left, _, right, _), _ in rows] or [0]
        unit = float(np.clip(np.median(widths) / 100, 1, self._unit))
        for (left, top, right, bottom), colour in rows:
            corners = (left, top), (right - 1, bottom - 1)
            cv2.rectangle(self.image, *corners, colour, round(2 * unit))
        height, width = self.image.shape[:2]
        for ((left, top, _, _), colour), text in reversed([*zip(rows, captions, strict=False)]):
            tag = caption(text, 13 * unit, colour, width)[:height]
            y, x = np.clip((top - len(tag), left), 0, (height - len(tag), width - tag.shape[1]))
            self.image[y : y + len(tag), x : x + tag.shape[1]] = tag
        return self

    def patches(self, patches: Iterable[Patch]) -> "Canvas":
        """Tint and outline each object's pixels, in a colour of its own."""
        filled, outlines = self.image.copy(), []
        for at, patch in enumerate(patches):
            left, top, right, bottom = self._pixels(patch.box).tolist()
            if left < right and top < bottom:
                inside = resize(patch.inside.astype(np.uint8), (bottom - top, right - left)) > 0
                Patch(left, top, inside).paint(filled, colour := _colour(1 + at % 255))
                outlines.append((Patch(left, top, inside).outlines(), colour))
        self.image = cv2.addWeighted(filled, 0.3, self.image, 0.7, 0)
        for pieces, colour in outlines:
            cv2.polylines(self.image, pieces, True, colour, min(2, round(self._unit)))
        return self

    def points(self, points: Any, skeleton: Sequence[Sequence[int]] = ()) -> "Canvas":
        """Mark the points [objects, points, 3] whose third value is above 0, each kind in its own
        colour, and join the pairs of indices in `skeleton`."""
        for own in np.asarray(points):
            places, shown = self._pixels(own[:, :2]).tolist(), own[:, 2] > 0
            for one, other in (pair for pair in skeleton if shown[list(pair)].all()):
                ends = places[one], places[other]
                cv2.line(self.image, *ends, WHITE, round(2 * self._unit), cv2.LINE_AA)
            for at in np.flatnonzero(shown).tolist():
                for radius, colour in (5, (0, 0, 0)), (4, _colour(1 + at % 255)):
                    size = round(radius * self._unit)
                    cv2.circle(self.image, places[at], size, colour, cv2.FILLED, cv2.LINE_AA)
        return self

    def mask(self, mask: np.ndarray, key: Mapping[int, str] | None = None) -> "Canvas":
        """Tint by class, and void in white. `key` captions classes at the right, so draw last."""
        mask = resize(mask, self.image.shape[:2], "nearest")
        colours = PALETTE[:, ::-1][mask]
        colours[mask == VOID] = WHITE
        self.image = cv2.addWeighted(self.image, 0.5, colours, 0.5, 0)
        if key:
            size = max(12, min(len(mask), _LONGEST * mask.shape[1]) / 40)
            lines = [caption(text, size, _colour(at)) for at, text in key.items()]
            self.image = grid([self.image, grid(lines, 1, 4)], 2, 0)
        return self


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
