"""DOTA's oriented boxes: a text file per image, with four corners and a class on each line."""

import re
from pathlib import Path

from taskkit import BadSample
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import points_in


class DOTADataSet(PerImageFormat):
    """Images with a file each, of lines `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`."""

    title, suffixes, holds = "DOTA files", (".txt",), ("boxes", "polygons")
    signature = r"^[^\S\n]*((?:-?\d+(?:\.\d*)? +){8})([^\d\s.-]\S*)(?: +([012]))?\s*$"

    def parse(self, source: str, image: Path) -> Annotations:
        found = Annotations()
        for place, line in self.lines_of(source):
            if row := re.fullmatch(self.signature, line):
                difficult = row[3] in ("1", "2")
                found.shapes.append(
                    Shape(row[2], polygons=[points_in(row[1])], difficult=difficult)
                )
            elif not line.startswith(("imagesource:", "gsd:", "acquisition")):
                raise BadSample("a line is not four corners, a class and 0 or 1; correct it", place)
        return found
