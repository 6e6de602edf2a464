"""CVAT for images: one XML file with the shapes and tags of every image."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from taskkit import BadSample, UserError
from taskkit_plugins.vision.formats.columns import TEXT_COLUMN
from taskkit_plugins.vision.formats.document import DocumentFormat, Entry, mentions
from taskkit_plugins.vision.formats.xml import read_xml
from taskkit_plugins.vision.images.files import MAX_PIXELS
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import ellipse, patch, points_in, rectangle


class CVATDataSet(DocumentFormat):
    """CVAT's own XML for images. An attribute named `text` holds a shape's text."""

    title, suffixes, holds = "CVAT XML", (".xml",), ("boxes", "polygons", "tags")

    @classmethod
    def claims(cls, file: Path) -> bool:
        words = "<annotations", "<image ", "<tag " if "tags" in cls.view.uses else ""
        return file.suffix.lower() == ".xml" and mentions(file, *words)

    def load(self) -> list[Entry]:
        try:
            root = read_xml(self.path, self.encoding, str(self.path), 1 << 29)
        except BadSample as error:
            raise UserError(f"{error}.") from None
        # A project's images are in a folder for each subset.
        subsets = [(image, image.get("subset", "")) for image in root.iter("image")]
        return [Entry(f"{s}/" * bool(s) + image.attrib["name"], image, s) for image, s in subsets]

    def annotations(self, labels: Element, image: Path, source: str) -> Annotations:
        height, width = (int(labels.get(side, 0)) for side in ("height", "width"))
        drawn = sorted(labels, key=lambda element: int(element.get("z_order", 0)))
        shapes = [_shape(element) for element in drawn if element.tag != "tag"]
        tags = [element.attrib["label"] for element in labels.iter("tag")]
        return Annotations(shapes, (height, width) if height and width else None, tags=tags)


def _shape(element: Element) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(element.attrib[key]) for key in keys]

    shape, degrees = Shape(element.attrib["label"]), float(element.get("rotation", 0))
    if element.tag == "box":
        shape = rectangle(shape.name, numbers("xtl", "ytl", "xbr", "ybr"), degrees)
    elif element.tag == "ellipse":
        shape = ellipse(shape.name, numbers("cx", "cy"), numbers("rx", "ry"), degrees)
    elif element.tag == "polygon":
        shape.polygons = [points_in(element.attrib["points"])]
    elif element.tag == "mask":  # runs of off and on, along the rows
        left, top, width, height = map(int, numbers("left", "top", "width", "height"))
        runs = list(map(int, element.attrib["rle"].split(",")))
        if not sum(runs) == width * height <= MAX_PIXELS:
            raise ValueError
        inside = np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(height, width)
        shape = patch(shape.name, left, top, inside)
    for attribute in element.iter("attribute"):
        if TEXT_COLUMN.fullmatch(attribute.get("name", "")):
            shape.text = attribute.text or ""
        elif attribute.get("name") == "difficult":
            shape.difficult = attribute.text in ("true", "1")
    shape.group = None if element.get("group_id", "0") == "0" else element.get("group_id")
    return shape
