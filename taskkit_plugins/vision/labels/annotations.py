"""The one form of an image's labels, whichever format they were read from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from taskkit import UserError

MAX_BOXES, MAX_POLYGONS, MAX_POINTS = 10_000, 20_000, 500

Painter = Callable[[Image.Image, int], None]
"""Gives a shape's pixels a number, on a canvas of the image's size."""


@dataclass(slots=True)
class Shape:
    """One labelled thing, with whichever parts its format states.

    Coordinates are pixels, counted at their edges: the first pixel spans 0 to 1.
    """

    name: str = ""
    """Its class."""
    text: str | None = None
    """What it says, if the format holds transcriptions."""
    box: Sequence[float] | None = None
    """Left, top, right and bottom."""
    polygons: Sequence[np.ndarray] = ()
    """The outline of each of its pieces, as rows of x and y."""
    mask: Painter | None = None
    """Its exact pixels, which outrank `polygons` and `box`."""
    points: np.ndarray | None = None
    """Rows of x, y and visibility: 0 for not labelled, 1 for hidden and 2 for visible."""
    group: str | None = None
    """Shapes of one class and group are pieces of one object."""
    crowd: bool = False
    difficult: bool = False
    ordered: bool = False
    """Whether its outline starts at the top left corner of its text, as that is read."""

    def bounds(self) -> Sequence[float] | None:
        """The stated box, or else the box around the polygons. None if it has neither."""
        if self.box is not None or not len(self.polygons):
            return self.box
        corners = np.concatenate(self.polygons)
        return [*corners.min(axis=0), *corners.max(axis=0)]


@dataclass(slots=True)
class Annotations:
    """The labels of one image."""

    shapes: list[Shape] = field(default_factory=list)
    size: tuple[int, int] | None = None
    """The height and width that the label file states."""
    notes: list[str] = field(default_factory=list)
    """A phrase for each thing that a reader or a view repaired or left out. They are counted."""
    tags: list[str] = field(default_factory=list)
    """The classes of the whole image."""
    text: str | None = None
    """What the whole image says."""

    def __str__(self) -> str:
        """For a report: a line for each shape, with its class and its points or else its box."""
        places = (one.bounds() if one.points is None else one.points for one in self.shapes)
        rows = (np.array([] if at is None else at, float).round(1).tolist() for at in places)
        return "\n".join(f"{s.name} {r}".strip() for s, r in zip(self.shapes, rows, strict=True))


class Skeleton(NamedTuple):
    """What a data set says about its keypoints."""

    names: list[str]
    mirror: list[int]
    """For each point, the one that it becomes in a mirror."""
    edges: list[list[int]]
    """Pairs of points to join in pictures."""

    @classmethod
    def named(cls, names: list[str], edges: Sequence[list[int]] = ()) -> "Skeleton":
        """Pair each point whose name says `left` with its namesake that says `right`."""
        lower = [name.lower() for name in names]
        twins = [
            name.replace("left", "right") if "left" in name else name.replace("right", "left")
            for name in lower
        ]
        mirror = [
            lower.index(twin) if twin != lower[at] and twin in lower else at
            for at, twin in enumerate(twins)
        ]
        return cls(names, mirror, list(edges))


def corners_of(box: Sequence[float]) -> np.ndarray:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def limit_boxes(count: int, source: str) -> None:
    if count > MAX_BOXES:
        raise UserError(f"{source}: over the limit of {MAX_BOXES} boxes. Cut the image into tiles.")


def limit_polygons(count: int, points: int, source: str, max_points: int = MAX_POINTS) -> None:
    if count > MAX_POLYGONS or points > max_points:
        raise UserError(
            f"{source and source + ': '}the label is over the limit of {MAX_POLYGONS} polygons "
            f"of {max_points} points. Cut the image into tiles, or simplify its polygons."
        )
