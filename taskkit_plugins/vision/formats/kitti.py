"""KITTI's objects: a text file per image, with a class and fourteen numbers on each line."""

import re
from pathlib import Path

from taskkit import BadSample
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.annotations import Annotations, Shape


class KITTIDataSet(PerImageFormat):
    """Images with a KITTI file each, of which the class and the box in the image are read."""

    title, suffixes, holds = "KITTI files", (".txt",), ("boxes",)
    signature = r"^[^\S\n]*[^\d\s.-][^\s:]*(?: +-?\d+(?:\.\d*)?){14,15}\s*$"

    def parse(self, source: str, image: Path) -> Annotations:
        found = Annotations()
        for place, line in self.lines_of(source):
            if not re.fullmatch(self.signature, line):
                raise BadSample("a line is not a class and fourteen numbers; correct it", place)
            name, *numbers = line.split()
            if name == "DontCare":
                found.notes.append("a DontCare region has no class, so it counts as background")
            else:
                found.shapes.append(Shape(name, box=list(map(float, numbers[3:7]))))
        return found
