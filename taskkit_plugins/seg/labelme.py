"""LabelMe's files: a JSON document for each image, whose shapes are painted into a mask."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from taskkit import BadSample, UserError, read_text
from taskkit_plugins.seg.masks import StoredMask, Value
from taskkit_plugins.vision.images import MAX_PIXELS, ImageSource, opened, probe
from taskkit_plugins.vision.paths import IMAGE_SUFFIXES, locate, tidy
from taskkit_plugins.vision.regions import MAX_POLYGONS

BACKGROUNDS = ("background", "_background_", "__background__")
_FORM = "the file is not in LabelMe's format; save it again with LabelMe"
_FARTHEST = 1e6


def is_labelme(path: Path) -> bool:
    """Judged from both ends of the file, since an embedded image may fill the middle."""
    try:
        with path.open("rb") as file:
            ends = file.read(1 << 14)
            file.seek(max(0, path.stat().st_size - (1 << 14)))
            ends = (ends + file.read()).replace(b"\0", b"")
    except OSError as error:
        raise UserError(f"{path}: cannot read this file ({error.strerror}).") from None
    return b'"shapes"' in ends


def read_labelme(path: Path, encoding: str | None) -> tuple[ImageSource, StoredMask]:
    """The image, and a mask in which later shapes cover earlier ones."""
    try:
        document = json.loads(read_text(path, encoding))
        image = _image_of(path, document)
        size = document.get("imageHeight"), document.get("imageWidth")
        height, width = map(int, size) if all(size) else probe(image)
        if height * width > MAX_PIXELS or len(document["shapes"]) > MAX_POLYGONS:
            raise UserError(
                f"{path}: over the limit of {MAX_PIXELS // 10**6} million pixels or "
                f"{MAX_POLYGONS} shapes. Cut the image into tiles."
            )
        canvas, names, notes = Image.new("I", (width, height)), [BACKGROUNDS[0]], []
        for shape in document["shapes"]:
            name = "" if shape["label"] is None else str(shape["label"]).strip()
            if not name:
                raise BadSample("a LabelMe shape has no label; name or delete it", str(path))
            name = BACKGROUNDS[0] if name in BACKGROUNDS else name
            names += [name] * (name not in names)
            if not _paint(canvas, shape, names.index(name)):
                notes.append("a LabelMe point, line or empty shape has no area; it is left out")
    except json.JSONDecodeError as error:
        raise BadSample(_FORM, f"{path}:{error.lineno}") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise BadSample(_FORM, str(path)) from None
    mask = StoredMask.of(str(path), np.asarray(canvas, np.uint8 if len(names) < 256 else None))
    values: list[Value] = [names[code] for code in mask.codes]
    mask.values, mask.colours, mask.notes = values, values, notes
    return image, mask


def _image_of(path: Path, document: dict[str, Any]) -> ImageSource:
    """Files get renamed and moved in pairs, so a namesake beside the JSON file comes first."""
    written = tidy(document.get("imagePath") or path.stem)
    names = [path.stem + suffix for suffix in (Path(written).suffix, *sorted(IMAGE_SUFFIXES))]
    for name in (names[0], written, Path(written).name, *names[1:]):
        if found := locate(path.parent, name):
            return found
    embedded = document.get("imageData")
    return base64.b64decode(embedded) if embedded else path.parent / written


def _paint(canvas: Image.Image, shape: dict[str, Any], code: int) -> bool:
    """Whether the shape has an area to paint."""
    kind, pen = shape.get("shape_type") or "polygon", ImageDraw.Draw(canvas)
    points = np.array(shape["points"], float).reshape(len(shape["points"]), 2)
    if not (np.abs(points) < _FARTHEST).all():
        raise ValueError("not a place in an image")
    if kind in ("point", "points", "line", "linestrip") or len(points) < 2:
        return False
    if kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], code)
    elif kind == "rectangle":
        pen.rectangle([*points.min(0), *points.max(0)], code)
    elif kind == "mask":
        with opened(base64.b64decode(shape["mask"])) as patch:
            inside = Image.fromarray(np.asarray(patch.convert("L")) > 0)
        pen.bitmap(tuple(points.min(0).astype(int).tolist()), inside, code)
    elif len(points) > 2:
        pen.polygon(points.ravel().tolist(), code)
    else:
        return False
    return True
