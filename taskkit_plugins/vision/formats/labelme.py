"""LabelMe's files: a JSON document of named shapes for each image."""

import base64
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from taskkit import BadSample, Sample, UserError, read_text
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.discover.paths import locate, tidy
from taskkit_plugins.vision.formats.base import FAULTS
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.formats.prelabels import copy_image
from taskkit_plugins.vision.images import opened, probe
from taskkit_plugins.vision.images.sources import ImageSource
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, limit_polygons
from taskkit_plugins.vision.labels.patches import Patch

_FORM = "the file is not in LabelMe's format; save it again with LabelMe"
_FARTHEST, _MAX_POINTS = 1e6, 100_000
_TURN = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)


class LabelMeDataSet(PerImageFormat):
    """Images with a LabelMe or X-AnyLabeling file each. A shape's label is its class or text."""

    title, suffixes, names_its_image = "LabelMe files", (".json",), True
    holds, expected = ("boxes", "polygons"), "LabelMe files"
    max_bytes = 256 << 20  # the image may be inside
    signature = r'"(shapes|imageData|imagePath)"\s*:'

    @classmethod
    def also_read(cls, folder: Folder, pairs: Iterable[Pair]) -> Iterator[Path]:
        """The images that files without a namesake name."""
        for file in (folder.root / pair.path for pair in pairs if not pair.image):
            with suppress(UserError, *FAULTS):
                content = json.loads(read_text(file, folder.encoding, max_bytes=cls.max_bytes))
                yield _named_image(file, content | {"imageData": None})  # type: ignore[misc]

    def read(self, source: str, image: Path) -> Sample:
        try:
            content = json.loads(self.text_of(source))
            annotations = annotations_in(content, source)
            found = _named_image(image, content) if image == self.root / source else image
        except json.JSONDecodeError as error:
            raise BadSample(_FORM, f"{source}:{error.lineno}") from None
        except FAULTS:
            raise BadSample(_FORM, source) from None
        return self.sample(found, annotations, source)


def annotations_in(content: Any, source: str) -> Annotations:
    """Read a parsed file. One of another structure raises one of `FAULTS`."""
    if not isinstance(content["shapes"], list):
        raise TypeError
    longest = max((len(shape["points"]) for shape in content["shapes"]), default=0)
    limit_polygons(len(content["shapes"]), longest, source, _MAX_POINTS)
    flags = content["flags"] if isinstance(content.get("flags"), dict) else {}
    height, width = (int(content.get(key) or 0) for key in ("imageHeight", "imageWidth"))
    size = (height, width) if height > 0 and width > 0 else None
    tags = [name for name, ticked in flags.items() if ticked is True]
    return Annotations(list(map(_shape, content["shapes"])), size, tags=tags)


def _named_image(path: Path, content: dict[str, Any]) -> ImageSource:
    """The image that a file names or holds, for one with no namesake among the images."""
    written = tidy(content.get("imagePath") or path.stem)
    if found := locate(path.parent, written) or locate(path.parent, Path(written).name):
        return found
    embedded = content.get("imageData")
    return base64.b64decode(embedded) if embedded else path.parent / written


def _shape(entry: dict[str, Any]) -> Shape:
    kind = (entry.get("shape_type") or "polygon").strip().lower()
    points = np.array(entry["points"], float).reshape(len(entry["points"]), 2)
    if not (np.abs(points) < _FARTHEST).all():
        raise ValueError("not a place in an image")
    fewest = 2 if kind in ("rectangle", "circle", "mask") else 3
    if kind in ("point", "points", "line", "linestrip") or len(points) < fewest:
        return Shape()
    label = "" if entry["label"] is None else str(entry["label"]).strip()
    group = None if entry.get("group_id") is None else str(entry["group_id"])
    # X-AnyLabeling, which adds these keys, keeps the words apart from the class.
    apart = label == "text" or "kie_linking" in entry or "difficult" in entry
    words = (entry.get("description") or entry.get("text")) if apart else None
    untyped = label == "text" and "kie_linking" in entry
    text = str(words) if words else "" if untyped else label
    shape = Shape(label, text, group=group, difficult=entry.get("difficult") is True)
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        shape.polygons = [points[0] + radius * _CIRCLE]
        shape.box = [*(points[0] - radius), *(points[0] + radius)]
    elif kind in ("rectangle", "mask"):
        shape.box = [*points.min(axis=0), *points.max(axis=0)]
    else:
        shape.polygons = [points]
    patch = base64.b64decode(entry["mask"]) if kind == "mask" else b""
    shape.mask = partial(_paint, kind, shape.box or points.ravel().tolist(), patch)
    return shape


def _paint(kind: str, place: Any, patch: bytes, canvas: Image.Image, number: int) -> None:
    """Paint a shape with its outline included, as LabelMe's own export does."""
    pen = ImageDraw.Draw(canvas)
    if kind == "mask":
        with opened(patch) as picture:
            inside = Image.fromarray(np.asarray(picture.convert("L")) > 0)
        pen.bitmap((int(place[0]), int(place[1])), inside, number)
    else:
        {"circle": pen.ellipse, "rectangle": pen.rectangle}.get(kind, pen.polygon)(place, number)


def write_labelme(
    sample: Sample, masks: list[Patch], names: list[str], folder: Path, stem: str
) -> None:
    """Copy the image to `images/`, and write each object's outlines beside it."""
    image = folder / copy_image(sample, folder, stem)
    shapes: list[dict[str, Any]] = []
    for number, (mask, name) in enumerate(zip(masks, names, strict=True)):
        for outline in (pieces := mask.outlines()):
            points = np.resize(outline, (max(3, len(outline)), 2)).tolist()
            group = number if len(pieces) > 1 else None
            shape = {"label": name, "points": points, "group_id": group, "shape_type": "polygon"}
            shapes.append(shape | {"flags": {}})
    height, width = probe(image)
    content: dict[str, Any] = {
        "version": "5.0.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": image.name,
    }
    content |= {"imageData": None, "imageHeight": height, "imageWidth": width}
    image.with_suffix(".json").write_text(json.dumps(content, ensure_ascii=False), "utf-8")
