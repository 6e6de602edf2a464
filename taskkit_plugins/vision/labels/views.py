"""What each kind of task takes from `Annotations`, and counts as left out."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from PIL import Image

from taskkit import BadSample, listing
from taskkit_plugins.vision.geometry import order_quads
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.images.files import MAX_PIXELS, too_large
from taskkit_plugins.vision.images.sources import ImageSource
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, corners_of, limit_boxes
from taskkit_plugins.vision.labels.class_checks import SEVERAL_TAGS
from taskkit_plugins.vision.labels.classes import class_name
from taskkit_plugins.vision.labels.masks import BACKGROUNDS, IGNORED, StoredMask, Value
from taskkit_plugins.vision.labels.painting import paint, patch_of
from taskkit_plugins.vision.labels.patches import Patch
from taskkit_plugins.vision.labels.regions import DONT_CARE

Part = Literal["boxes", "polygons", "points", "tags", "text"]
_NO_PIXEL = "a shape covers no pixel of its image; it is left out"


@dataclass(frozen=True)
class View:
    """How a task reads annotations. It gets every format that holds one of the parts in `uses`."""

    uses: Collection[Part]
    take: Callable[[Annotations, ImageSource, str], Any] = lambda annotations, *_: annotations
    """Makes a sample's `label`, given also its image and source. It notes what it drops."""


def _with_area(annotations: Annotations) -> list[Shape]:
    for shape in annotations.shapes:
        shape.polygons = [piece for piece in shape.polygons if len(piece) > 2 or shape.ordered]
    shapes = [shape for shape in annotations.shapes if shape.box is not None or shape.polygons]
    flat = "a point, line or empty shape has no area; it is left out"
    annotations.notes += [flat] * (len(annotations.shapes) - len(shapes))
    annotations.notes += ["a tag of the whole image is left out"] * len(annotations.tags)
    return shapes


def _corners(shape: Shape) -> np.ndarray:
    return corners_of(shape.bounds() or ())


def _is_upright_rectangle(shape: Shape) -> bool:
    corners = {*map(tuple, np.concatenate(shape.polygons).tolist())}
    return corners == {*map(tuple, _corners(shape).tolist())}


def _grouped(annotations: Annotations) -> list[list[Shape]]:
    """The pieces of each object."""
    pieces: dict[object, list[Shape]] = defaultdict(list)
    for at, shape in enumerate(_with_area(annotations)):
        pieces[at if shape.group is None else (shape.name, shape.group)].append(shape)
    return list(pieces.values())


def _box_label(objects: list[Shape], annotations: Annotations) -> dict[str, Any]:
    return {
        "boxes": [shape.bounds() for shape in objects],
        "names": [shape.name for shape in objects],
        "crowd": [shape.crowd for shape in objects],
        "difficult": [shape.difficult for shape in objects],
        "size": annotations.size,
    }


def _objects(annotations: Annotations, image: ImageSource, source: str) -> dict[str, Any]:
    """One box for each object."""
    groups = _grouped(annotations)
    for shape in chain.from_iterable(groups):
        if shape.box is None and not _is_upright_rectangle(shape):
            annotations.notes.append("a shape is a polygon, and the box around it is used")
    objects = [
        group[0] if len(group) == 1 else Shape(group[0].name, polygons=list(map(_corners, group)))
        for group in groups
    ]
    return _box_label(objects, annotations)


def _regions(annotations: Annotations, image: ImageSource, source: str) -> list[dict[str, Any]]:
    """One outline and text for each shape. Where a format holds no texts, the class stands in."""
    regions = []
    for shape in _with_area(annotations):
        text = shape.name if shape.text is None else shape.text
        if flagged := (shape.crowd or shape.difficult) and text not in DONT_CARE:
            text = "###"
        if len(shape.polygons) > 1:
            annotations.notes.append("a shape has several pieces, and the box around them is used")
        outline = shape.polygons[0] if len(shape.polygons) == 1 else _corners(shape)
        if len(outline) == 4 and not shape.ordered and np.isfinite(outline).all():
            # It may start at any corner.
            outline = order_quads(outline[None])[0]
        named = {"untranscribed": True} if shape.text is None else {}
        named |= {"flagged": True} if flagged else {}
        regions.append({"transcription": text, "points": outline.tolist(), **named})
    return regions


def _canvas_size(annotations: Annotations, image: ImageSource, source: str) -> tuple[int, int]:
    """The width and height to paint the shapes at."""
    height, width = annotations.size or probe(image)
    if height * width > MAX_PIXELS:
        raise too_large(source)
    return width, height


def _class_map(annotations: Annotations, image: ImageSource, source: str) -> StoredMask:
    """Paint the shapes in order, on `background`. Difficult ones become void."""
    size = _canvas_size(annotations, image, source)
    shapes, names, codes = _with_area(annotations), [BACKGROUNDS[0]], [0]
    canvas = Image.new("I", size)
    for number, shape in enumerate(shapes, 1):
        if not (name := IGNORED if shape.difficult else class_name(shape.name)):
            raise BadSample("a shape has no label; name or delete it", source)
        name = BACKGROUNDS[0] if name in BACKGROUNDS else name
        names += [name] * (name not in names)
        codes.append(names.index(name))
        if shape.difficult and shape.text not in DONT_CARE:
            cause = f"a {shape.name} is marked difficult, so it is void; clear the flag to learn it"
            annotations.notes.append(cause)
        if not (shape.mask or shape.polygons):
            annotations.notes.append("a shape is only a box, so all of the box gets its class")
        paint(canvas, shape, number, source)
    numbers = np.asarray(canvas)
    pixels = np.array(codes, np.uint8 if len(names) < 256 else np.int32)[numbers]
    counts = np.bincount(numbers.ravel(), minlength=len(codes))
    for number in (number for number in range(1, len(codes)) if not counts[number]):
        paint(alone := Image.new("I", size), shapes[number - 1], 1, source)
        if not len(under := pixels[np.asarray(alone) > 0]):
            annotations.notes.append(_NO_PIXEL)
        elif not (under == codes[number]).any():
            cause = "a shape is wholly covered by later ones, and is lost; put it after them"
            annotations.notes.append(cause)
    mask = StoredMask.of(source, pixels)
    values: list[Value] = [names[code] for code in mask.codes]
    mask.values = mask.colours = values
    return mask


def _instances(annotations: Annotations, image: ImageSource, source: str) -> dict[str, Any]:
    """One mask for each object."""
    canvas, objects = Image.new("L", _canvas_size(annotations, image, source)), []
    limit_boxes(len(groups := _grouped(annotations)), source)
    for group in groups:
        only_boxes = sum(not shape.polygons and not shape.mask for shape in group)
        annotations.notes += ["a shape is only a box, so all of the box is its mask"] * only_boxes
        mask = Patch.union([patch_of(shape, canvas, source) for shape in group])
        if mask.inside.size:
            stated = group[0].box if len(group) == 1 else None
            objects.append((replace(group[0], box=stated or mask.box), mask))
        else:
            annotations.notes.append(_NO_PIXEL)
    label = _box_label([shape for shape, _ in objects], annotations)
    return label | {"masks": [mask for _, mask in objects]}


def _tags(annotations: Annotations, image: ImageSource, source: str) -> list[str]:
    left_out = "a shape is left out; only the image's tag is used"
    annotations.notes += [left_out] * len(annotations.shapes)
    return annotations.tags


def _class(annotations: Annotations, image: ImageSource, source: str) -> str:
    """The image's one tag."""
    if len(tags := list(dict.fromkeys(_tags(annotations, image, source)))) > 1:
        cause = f"an image has several classes, and a classifier learns one. {SEVERAL_TAGS}"
        raise BadSample(cause, f"{source} ({listing(tags)})")
    return "".join(tags)


TAGS = View({"tags"}, _tags)
CLASS = View({"tags"}, _class)
TEXT = View({"text"}, lambda annotations, *_: annotations.text)
OBJECTS = View({"boxes"}, _objects)
TEXT_REGIONS = View({"boxes", "polygons"}, _regions)
CLASS_MAP = View({"boxes", "polygons"}, _class_map)
INSTANCES = View({"polygons"}, _instances)
