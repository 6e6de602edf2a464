"""Turning shapes into pixels."""

import numpy as np
import pycocotools.mask
from PIL import Image

from taskkit import BadSample
from taskkit_plugins.vision.labels.annotations import Shape, corners_of
from taskkit_plugins.vision.labels.patches import Patch


def paint(canvas: Image.Image, shape: Shape, number: int, source: str) -> None:
    if shape.mask:
        shape.mask(canvas, number)
    else:
        for polygon in shape.polygons or [corners_of(shape.bounds() or ())]:
            _fill(canvas, polygon, number, source)


def patch_of(shape: Shape, canvas: Image.Image, source: str) -> Patch:
    """Give a shape's pixels, by way of a blank `canvas` of its image's size, which stays blank."""
    paint(canvas, shape, 1, source)
    if shape.polygons:  # which spares a search of the whole canvas
        corners = np.concatenate(shape.polygons)
        near = np.concatenate([corners.min(axis=0) - 2, corners.max(axis=0) + 2])
        box = tuple(near.clip(0, canvas.size * 2).astype(int).tolist())
    else:
        box = canvas.getbbox() or (0, 0, 0, 0)
    patch = Patch.around(np.asarray(canvas.crop(box)) > 0, *box[:2])
    canvas.paste(0, box)
    return patch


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
