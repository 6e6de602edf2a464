"""LabelMe's shapes, painted into a mask."""

import numpy as np
from PIL import Image, ImageDraw

from taskkit import BadSample, Sample
from taskkit_plugins.seg.datasets import PairedMasks
from taskkit_plugins.seg.masks import StoredMask, Value
from taskkit_plugins.vision.images import MAX_PIXELS, opened, probe, too_large
from taskkit_plugins.vision.labelme import Document, LabelMeFiles, Shape
from taskkit_plugins.vision.labels import class_name

BACKGROUNDS = ("background", "_background_", "__background__")


class LabelMeMasks(PairedMasks, LabelMeFiles):
    """LabelMe's files. Later shapes cover earlier ones, and what none covers is `background`."""

    def fields(self, document: Document, source: str) -> Sample:
        height, width = document.size or probe(document.image)
        if height * width > MAX_PIXELS:
            raise too_large(source)
        canvas, names = Image.new("I", (width, height)), [BACKGROUNDS[0]]
        for shape in document.shapes:
            if not (name := class_name(shape.label)):
                raise BadSample("a LabelMe shape has no label; name or delete it", source)
            name = BACKGROUNDS[0] if name in BACKGROUNDS else name
            names += [name] * (name not in names)
            _paint(ImageDraw.Draw(canvas), shape, names.index(name))
        mask = StoredMask.of(source, np.asarray(canvas, np.uint8 if len(names) < 256 else None))
        values: list[Value] = [names[code] for code in mask.codes]
        mask.values = mask.colours = values
        return {"label": mask, "notes": document.notes}


def _paint(pen: ImageDraw.ImageDraw, shape: Shape, code: int) -> None:
    points = shape.points
    if shape.kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        pen.ellipse([*(points[0] - radius), *(points[0] + radius)], code)
    elif shape.kind == "rectangle":
        pen.rectangle([*points.min(0), *points.max(0)], code)
    elif shape.kind == "mask":
        with opened(shape.mask) as patch:
            inside = Image.fromarray(np.asarray(patch.convert("L")) > 0)
        pen.bitmap(tuple(points.min(0).astype(int).tolist()), inside, code)
    else:
        pen.polygon(points.ravel().tolist(), code)
