"""Pascal VOC: an XML file per image."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from taskkit import BadSample, Sample
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.formats.prelabels import copy_image
from taskkit_plugins.vision.formats.xml import read_xml, text_at
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import UNTURNED

_EDGES = ("xmin", "ymin", "xmax", "ymax")


class VOCDataSet(PerImageFormat):
    """Images with a VOC XML file each. Coordinates are taken as written."""

    title, suffixes = "VOC XML", (".xml",)
    holds, expected = ("boxes",), "a Pascal VOC .xml file per image"
    signature = r"<(\w+:)?annotation[\s/>]"

    def parse(self, source: str, image: Path) -> Annotations:
        root = read_xml(self.root / source, self.encoding, source, self.max_bytes)
        if root.tag.rpartition("}")[2] != "annotation":
            raise BadSample("the XML file is no VOC <annotation>; replace it", source)
        found = Annotations()
        for number, entry in enumerate(root.iterfind(".//{*}object"), 1):
            try:
                box = [float(text_at(entry, "bndbox", edge)) for edge in _EDGES]
            except ValueError:
                cause = "an object lacks a <bndbox> with the numbers xmin, ymin, xmax and ymax"
                raise BadSample(cause, f"{source}, object {number}") from None
            difficult = text_at(entry, "difficult").lower() in ("1", "true", "yes")
            found.shapes.append(Shape(text_at(entry, "name"), box=box, difficult=difficult))
            angles = [text_at(entry, "bndbox", "angle"), text_at(entry, "angle")]
            stated = entry.iterfind("{*}attributes/{*}attribute")  # as CVAT writes them
            angles += [text_at(a, "value") for a in stated if text_at(a, "name") == "rotation"]
            found.notes += [UNTURNED] * bool(re.search("[1-9]", "".join(angles)))
        if not found.shapes and root.find(".//{*}bndbox") is not None:
            raise BadSample("a <bndbox> is in no <object>; put it in one", source)
        height, width = (text_at(root, "size", side) for side in ("height", "width"))
        if all(re.fullmatch(r"[1-9]\d{0,8}", side) for side in (height, width)):
            found.size = int(height), int(width)
        return found


def write_voc(sample: Sample, boxes: Any, names: list[str], folder: Path, stem: str) -> None:
    """Copy the image to `images/`, and write its objects to `annotations/`."""

    def add(parent: ElementTree.Element, tag: str, fields: dict[str, Any]) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag) if tag else parent
        for key, value in fields.items():
            ElementTree.SubElement(element, key).text = str(value)
        return element

    image = folder / copy_image(sample, folder, stem)
    height, width = probe(image)
    root = add(ElementTree.Element("annotation"), "", {"folder": "images", "filename": image.name})
    add(root, "size", {"width": width, "height": height, "depth": 3})
    for box, name in zip(boxes, names, strict=True):
        edges = (f"{edge:.2f}".removesuffix(".00") for edge in box)
        entry = add(root, "object", {"name": name, "difficult": 0})
        add(entry, "bndbox", dict(zip(_EDGES, edges, strict=True)))
    ElementTree.indent(root)
    (folder / "annotations").mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(folder / f"annotations/{stem}.xml", "utf-8", True)
