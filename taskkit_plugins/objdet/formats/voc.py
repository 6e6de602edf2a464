"""Pascal VOC: an XML file per image."""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from taskkit import BadSample
from taskkit_plugins.objdet.formats.paired import PairedDataSet

_EDGES = ("xmin", "ymin", "xmax", "ymax")


class VOCDataSet(PairedDataSet):
    """Images with a VOC XML file each. Coordinates are taken as written."""

    title, suffix, unlabelled_is_empty = "VOC XML", ".xml", False

    @staticmethod
    def recognises(head: str) -> bool:
        return bool(re.search(r"<(\w+:)?annotation[\s/>]", head))

    def parse(self, text: str, source: str, image: Path) -> dict[str, Any]:
        if "<!ENTITY" in text:
            raise BadSample(
                "the XML file defines entities, which are not read; remove them", source
            )
        try:
            root = ElementTree.fromstring(text.lstrip())
        except ElementTree.ParseError as error:
            raise BadSample("the XML file is malformed; repair it", f"{source}, {error}") from None
        if root.tag.rpartition("}")[2] != "annotation":
            raise BadSample("the XML file is no VOC <annotation>; replace it", source)
        label: dict[str, Any] = {"boxes": [], "names": [], "difficult": []}
        for number, entry in enumerate(root.iterfind(".//{*}object"), 1):
            place = f"{source}, object {number}"
            try:
                label["boxes"].append([float(_text(entry, "bndbox", edge)) for edge in _EDGES])
            except ValueError:
                cause = "an object lacks a <bndbox> with the numbers xmin, ymin, xmax and ymax"
                raise BadSample(cause, place) from None
            label["names"].append(_text(entry, "name"))
            label["difficult"].append(_text(entry, "difficult").lower() in ("1", "true", "yes"))
        sides = [_text(root, "size", side) for side in ("height", "width")]
        if all(re.fullmatch(r"[1-9]\d{0,8}", side) for side in sides):
            label["size"] = tuple(map(int, sides))
        return label


def _text(element: ElementTree.Element, *path: str) -> str:
    return element.findtext("/".join("{*}" + tag for tag in path), "").strip()
