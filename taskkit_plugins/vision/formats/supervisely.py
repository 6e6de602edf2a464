"""Supervisely's projects: a JSON file per image, with its objects."""

import base64
import json
import zlib
from pathlib import Path

import numpy as np

from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.images import opened
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import patch


class SuperviselyDataSet(PerImageFormat):
    """Images with a Supervisely file each, of rectangles, polygons and bitmaps."""

    title, suffixes, holds = "Supervisely files", (".json",), ("boxes", "polygons")
    signature = r'"classTitle"|"objects":\s*\[\s*\]'

    def parse(self, source: str, image: Path) -> Annotations:
        content, found = json.loads(self.text_of(source)), Annotations()
        found.size = int(content["size"]["height"]), int(content["size"]["width"])
        tags = content.get("tags") or []
        found.tags = [str(tag["name"] if isinstance(tag, dict) else tag) for tag in tags]
        for entry in content["objects"]:
            shape, kind = Shape(str(entry["classTitle"])), entry["geometryType"]
            if kind == "bitmap":
                packed = base64.b64decode(entry["bitmap"]["data"])
                with opened(zlib.decompressobj().decompress(packed, self.max_bytes)) as picture:
                    inside = np.asarray(picture.convert("L")) > 0
                left, top = map(int, entry["bitmap"]["origin"])
                shape = patch(shape.name, left, top, inside)
            elif kind == "rectangle":  # by its first and its last pixel
                corners = np.array(entry["points"]["exterior"], float).reshape(2, 2)
                shape.box = [*corners.min(axis=0), *corners.max(axis=0) + 1]
            elif kind == "polygon":
                shape.polygons = [np.array(entry["points"]["exterior"], float).reshape(-1, 2)]
                found.notes += ["a polygon's hole is filled"] * len(entry["points"]["interior"])
            found.shapes.append(shape)
        return found
