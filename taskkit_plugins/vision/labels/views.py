"""What each kind of task takes from `Annotations`, and counts as left out."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pycocotools.mask
from PIL import Image

from taskkit import BadSample
from taskkit_plugins.vision.images import MAX_PIXELS, ImageSource, probe, too_large
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.classes import class_name
from taskkit_plugins.vision.labels.masks import BACKGROUNDS, IGNORED, StoredMask, Value
from taskkit_plugins.vision.labels.regions import DONT_CARE

Part = Literal["boxes", "polygons", "points"]


@dataclass(frozen=True)
class View:
    """How a task reads annotations. It gets every format that holds one of the parts in `uses`."""

    uses: Collection[Part]
    take: Callable[[Annotations, ImageSource, str], Any] = lambda annotations, *_: annotations
    """Makes a sample's `label`, given also its image and source. It notes what it drops."""


def _with_area(annotations: Annotations) -> list[Shape]:
    shapes = [shape for shape in annotations.shapes if shape.box is not None or shape.polygons]
    flat = "a point, line or empty shape has no area; it is left out"
    annotations.notes += [flat] * (len(annotations.shapes) - len(shapes))
    return shapes


def _corners(shape: Shape) -> np.ndarray:
    left, top, right, bottom = shape.bounds()  # type: ignore[misc]
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def _is_upright_rectangle(shape: Shape) -> bool:
    corners = {*map(tuple, np.concatenate(shape.polygons).tolist())}
    return corners == {*map(tuple, _corners(shape).tolist())}


def _objects(annotations: Annotations, image: ImageSource, source: str) -> dict[str, Any]:
    """One box for each object."""
    pieces: dict[object, list[Shape]] = {}
    for at, shape in enumerate(_with_area(annotations)):
        pieces.setdefault(at if shape.group is None else (shape.name, shape.group), []).append(
            shape
        )
        if shape.box is None and not _is_upright_rectangle(shape):
            annotations.notes.append("a shape is a polygon, and the box around it is used")
    objects = [
        group[0] if len(group) == 1 else Shape(group[0].name, polygons=list(map(_corners, group)))
        for group in pieces.values()
    ]
    return {
        "boxes": [shape.bounds() for shape in objects],
        "names": [shape.name for shape in objects],
        "crowd": [shape.crowd for shape in objects],
        "difficult": [shape.difficult for shape in objects],
        "size": annotations.size,
    }


def _regions(annotations: Annotations, image: ImageSource, source: str) -> list[dict[str, Any]]:
    """One outline and text for each shape. Where a format holds no texts, the class stands in."""
    regions = []
    for shape in _with_area(annotations):
        text = shape.name if shape.text is None else shape.text
        if (shape.crowd or shape.difficult) and text not in DONT_CARE:
            text = "###"
        if len(shape.polygons) > 1:
            annotations.notes.append("a shape has several pieces, and the box around them is used")
        outline = shape.polygons[0] if len(shape.polygons) == 1 else _corners(shape)
        regions.append({"transcription": text, "points": outline.tolist()})
    return regions


def _class_map(annotations: Annotations, image: ImageSource, source: str) -> StoredMask:
    """Paint the shapes in order, on `background`. Difficult ones become void."""
    height, width = annotations.size or probe(image)
    if height * width > MAX_PIXELS:
        raise too_large(source)
    canvas, names = Image.new("I", (width, height)), [BACKGROUNDS[0]]
    for shape in _with_area(annotations):
        if not (name := IGNORED if shape.difficult else class_name(shape.name)):
            raise BadSample("a shape has no label; name or delete it", source)
        name = BACKGROUNDS[0] if name in BACKGROUNDS else name
        names += [name] * (name not in names)
        if shape.mask:
            shape.mask(canvas, names.index(name))
            continue
        if not shape.polygons:
            annotations.notes.append("a shape is only a box, so all of the box gets its class")
        for polygon in shape.polygons or [_corners(shape)]:
            _fill(canvas, polygon, names.index(name), source)
    mask = StoredMask.of(source, np.asarray(canvas, np.uint8 if len(names) < 256 else None))
    values: list[Value] = [names[code] for code in mask.codes]
    mask.values = mask.colours = values
    return mask


def _fill(canvas: Image.Image, polygon: np.ndarray, number: int, source: str) -> None:
    """Paint the pixels whose centres are inside, by COCO's rule."""
    if not np.isfinite(polygon).all():
        raise BadSample("a shape has a coordinate that is no number of pixels; correct it", source)
    size = np.array(canvas.size)
    low, high = np.floor(polygon.min(0)).clip(0, size), np.ceil(polygon.max(0)).clip(0, size)
    width, height = (high - low).astype(int).tolist()
    if width and height:
        outline = polygon.clip(-size, 2 * size) - low  # its cost follows the outline's length
        [code] = pycocotools.mask.frPyObjects([outline.ravel().tolist()], height, width)
        inside = Image.fromarray(pycocotools.mask.decode(code) > 0)
        canvas.paste(number, tuple(low.astype(int).tolist()), inside)


OBJECTS = View({"boxes"}, _objects)
TEXT_REGIONS = View({"boxes", "polygons"}, _regions)
CLASS_MAP = View({"boxes", "polygons"}, _class_map)
