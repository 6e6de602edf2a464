"""Generated scenes of coloured shapes, for the demos that need no data."""

import colorsys
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field, NonNegativeInt

from taskkit import Sample
from taskkit_plugins.vision.geometry import resize

__all__ = ["ShapeBoxes", "ShapeClasses", "ShapeInstances", "ShapeMasks", "ShapeTags"]


def _outline(corners: int, radii: tuple[float, ...] = (1.0,)) -> np.ndarray:
    angles = np.arange(corners) * 2 * np.pi / corners
    return np.column_stack([np.cos(angles), np.sin(angles)]) * np.resize(radii, corners)[:, None]


# Each class has an outline, and a hue that its colours stay near.
_SHAPES = {
    "circle": (_outline(32), 0.0),
    "square": (_outline(4), 0.33),
    "star": (_outline(10, (1.0, 0.55)), 0.14),
    "triangle": (_outline(3), 0.62),
}
CLASSES = tuple(_SHAPES)
_TRIES = 10
_Side = Annotated[int, Field(ge=16)]
_Size = _Side | tuple[_Side, _Side]


@dataclass(frozen=True)
class Scene:
    image: np.ndarray
    """Height x width x 3, BGR, uint8."""
    classes: np.ndarray
    """Each object's index into `CLASSES`."""
    boxes: np.ndarray
    """Objects x 4, float32: left, top, right, bottom, at the outer edges of its pixels."""
    instances: np.ndarray
    """Height x width, uint8: 0 for the background, and i + 1 on object i."""

    @property
    def mask(self) -> np.ndarray:
        """Height x width, uint8: 0 for the background, else the class index plus 1."""
        return np.array([0, *(self.classes + 1)], np.uint8)[self.instances]


def scene(
    rng: np.random.Generator,
    size: tuple[int, int],
    objects: tuple[int, int] = (1, 4),
    extent: tuple[float, float] = (0.2, 0.5),
) -> Scene:
    """A scene of `size` (height, width), with a number of `objects` in that inclusive range.

    Each spans a share of the shorter side within `extent`, and lies wholly inside. Boxes never
    overlap, so a crowded scene may get fewer objects than were drawn; the first always fits.
    """
    image, instances = _background(rng, size), np.zeros(size, np.uint8)
    classes: list[int] = []
    boxes: list[tuple[int, int, int, int]] = []
    for _ in range(rng.integers(objects[0], objects[1] + 1)):
        index = int(rng.integers(len(CLASSES)))
        outline, hue = _SHAPES[CLASSES[index]]
        for _ in range(_TRIES):
            points = _place(rng, outline, size, rng.uniform(*extent))
            (left, top), (right, bottom) = points.min(0).tolist(), (points.max(0) + 1).tolist()
            if not any(left < r and x < right and top < b and y < bottom for x, y, r, b in boxes):
                classes.append(index)
                boxes.append((left, top, right, bottom))
                rgb = colorsys.hsv_to_rgb((hue + rng.normal(0, 0.025)) % 1, *rng.uniform(0.6, 1, 2))
                cv2.fillPoly(image, [points], [255 * value for value in reversed(rgb)])
                cv2.fillPoly(instances, [points], len(boxes))
                break
    grain = rng.integers(0, rng.integers(2, 20), image.shape, np.uint8)
    image = cv2.subtract(cv2.GaussianBlur(image, (3, 3), 0.6), grain)
    corners = np.array(boxes, np.float32).reshape(-1, 4)
    return Scene(image, np.array(classes, np.int64), corners, instances)


def _place(
    rng: np.random.Generator, outline: np.ndarray, size: tuple[int, int], share: float
) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    points = outline @ np.array([[cos, sin], [-sin, cos]]) * rng.uniform(0.75, 1, 2)
    points -= points.min(0)
    points *= min(share, 1) * (min(size) - 1) / points.max()
    room = np.array(size[::-1]) - 1 - points.max(0)
    return (points + rng.random(2) * room).round().astype(np.int32)


def _background(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """Muted blotches, crossed by a few lines of any colour."""
    cells = rng.integers(2, 7, 2)
    grey = rng.uniform(50, 210) + rng.normal(0, 25, (*cells, 1))
    coarse = (grey + rng.normal(0, 10, (*cells, 3))).clip(0, 255).astype(np.uint8)
    image = resize(coarse, size, "cubic")
    for _ in range(rng.integers(4)):
        start, end = rng.integers(0, size[::-1], (2, 2)).tolist()
        cv2.line(image, start, end, rng.integers(0, 256, 3).tolist(), 1, cv2.LINE_AA)
    return image


class SceneDataset:
    """`count` generated samples, fixed by `seed`. A subclass makes one in `draw`."""

    generated = True
    classes: tuple[str, ...] = CLASSES

    def __init__(
        self, count: NonNegativeInt = 1000, size: _Size = 96, seed: NonNegativeInt = 0
    ) -> None:
        self.count, self.seed = count, seed
        self.size = (size, size) if isinstance(size, int) else size

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        if not 0 <= index < self.count:
            raise IndexError(index)
        sample = self.draw(np.random.default_rng([self.seed, index]))
        return sample | {"meta": {"source": f"generated scene {index}"}}

    def draw(self, rng: np.random.Generator) -> Sample:
        raise NotImplementedError


class ShapeClasses(SceneDataset):
    """One large shape on each image. Training never sees one twice."""

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, objects=(1, 1), extent=(0.45, 0.9))
        return {"image": drawn.image, "label": self.classes[drawn.classes[0]]}


class ShapeTags(SceneDataset):
    """Scenes of up to three shapes, tagged with their kinds. Training never sees one twice."""

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, objects=(0, 3), extent=(0.3, 0.5))
        return {"image": drawn.image, "label": [self.classes[index] for index in drawn.classes]}


class ShapeBoxes(SceneDataset):
    """Scenes of up to five shapes, some of them empty. Training never sees one twice."""

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, objects=(0, 5), extent=(0.15, 0.45))
        names = [self.classes[index] for index in drawn.classes]
        return {"image": drawn.image, "label": {"boxes": drawn.boxes, "names": names}}


class ShapeInstances(SceneDataset):
    """Scenes of up to five shapes, some of them empty. Training never sees one twice."""

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, objects=(0, 5), extent=(0.15, 0.45))
        names = [self.classes[index] for index in drawn.classes]
        masks = [drawn.instances == number + 1 for number in range(len(names))]
        return {"image": drawn.image, "label": {"masks": masks, "names": names}}


class ShapeMasks(SceneDataset):
    """Generated scenes of coloured shapes. Training never sees one twice."""

    classes = ("background", *CLASSES)

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, extent=(0.25, 0.6))
        return {"image": drawn.image, "label": drawn.mask}
