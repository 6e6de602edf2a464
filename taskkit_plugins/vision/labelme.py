"""LabelMe's files: a JSON document of named shapes for each image."""

import base64
import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from taskkit import BadSample, Sample
from taskkit_plugins.vision.images import ImageSource
from taskkit_plugins.vision.paired import PairedDataSet
from taskkit_plugins.vision.paths import locate, tidy
from taskkit_plugins.vision.regions import limit_polygons

_FORM = "the file is not in LabelMe's format; save it again with LabelMe"
_FARTHEST, _MAX_POINTS = 1e6, 100_000
_TURN = np.linspace(0, 2 * np.pi, 16, endpoint=False)


class Shape(NamedTuple):
    label: str
    kind: str
    """`polygon`; `rectangle` or `mask`, by two corners; `circle`, by its centre and a point."""
    points: np.ndarray
    mask: bytes


class Document(NamedTuple):
    image: ImageSource
    size: tuple[int, int] | None
    """The height and width that the file states."""
    shapes: list[Shape]
    """Those with an area."""
    notes: list[str]


class LabelMeFiles(PairedDataSet):
    """Images with a LabelMe file each. A task says what their shapes become."""

    title, suffixes, names_its_image = "LabelMe files", (".json",), True
    max_bytes = 256 << 20  # the image may be inside

    @staticmethod
    def recognises(head: str) -> bool:
        return bool(re.search(r'"(shapes|imageData|imagePath)"\s*:', head))

    def fields(self, document: Document, source: str) -> Sample:
        raise NotImplementedError

    def parse(self, text: str, source: str, image: Path | None) -> Sample:
        try:
            content = json.loads(text)
            if not isinstance(content["shapes"], list):
                raise TypeError
            longest = max((len(shape["points"]) for shape in content["shapes"]), default=0)
            limit_polygons(len(content["shapes"]), longest, source, _MAX_POINTS)
            shapes = [shape for shape in map(_shape, content["shapes"]) if shape]
            height, width = (int(content.get(key) or 0) for key in ("imageHeight", "imageWidth"))
            found = image or _named_image(self.root / source, content)
        except json.JSONDecodeError as error:
            raise BadSample(_FORM, f"{source}:{error.lineno}") from None
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
            raise BadSample(_FORM, source) from None
        flat = ["a LabelMe point, line or empty shape has no area; it is left out"]
        size = (height, width) if height > 0 and width > 0 else None
        document = Document(found, size, shapes, flat * (len(content["shapes"]) - len(shapes)))
        return {"image": found, **self.fields(document, source)}


def _named_image(path: Path, content: dict[str, Any]) -> ImageSource:
    """For a file with no namesake among the images."""
    written = tidy(content.get("imagePath") or path.stem)
    if found := locate(path.parent, written) or locate(path.parent, Path(written).name):
        return found
    embedded = content.get("imageData")
    return base64.b64decode(embedded) if embedded else path.parent / written


def _shape(entry: dict[str, Any]) -> Shape | None:
    kind = entry.get("shape_type") or "polygon"
    points = np.array(entry["points"], float).reshape(len(entry["points"]), 2)
    if not (np.abs(points) < _FARTHEST).all():
        raise ValueError("not a place in an image")
    if kind in ("point", "points", "line", "linestrip"):
        return None
    kind = kind if kind in ("rectangle", "circle", "mask") else "polygon"
    if len(points) < (3 if kind == "polygon" else 2):
        return None
    label = "" if entry["label"] is None else str(entry["label"]).strip()
    return Shape(label, kind, points, base64.b64decode(entry["mask"]) if kind == "mask" else b"")


class LabelMeText(LabelMeFiles):
    """LabelMe files whose shapes are text regions, each labelled with its text."""

    def fields(self, document: Document, source: str) -> Sample:
        label = [
            {"transcription": s.label, "points": _outline(s).tolist()} for s in document.shapes
        ]
        return {"label": label, "notes": document.notes}


def _outline(shape: Shape) -> np.ndarray:
    if shape.kind == "polygon":
        return shape.points
    if shape.kind == "circle":
        radius = np.linalg.norm(shape.points[1] - shape.points[0])
        return shape.points[0] + radius * np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)
    (left, top), (right, bottom) = shape.points.min(axis=0), shape.points.max(axis=0)
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
