"""The VGG Image Annotator's JSON: a project, or its exported annotations."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import Node
from taskkit_plugins.vision.formats.columns import CLASS_COLUMN, TEXT_COLUMN, pick_column
from taskkit_plugins.vision.formats.document import DocumentFormat, Entry, mentions
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import ellipse


class VIADataSet(DocumentFormat):
    """VIA's regions. One attribute holds the class; without any, all are of the class `object`."""

    title, suffixes, holds = "VIA JSON", (".json",), ("boxes", "polygons")

    @classmethod
    def claims(cls, file: Path) -> bool:
        return file.suffix.lower() == ".json" and mentions(file, '"shape_attributes"')

    def load(self) -> list[Entry]:
        document, entries = self.json(), []
        for image in document.get("_via_img_metadata", document).values():
            regions = image["regions"]  # the first version numbers them in a mapping
            regions = list(regions.values()) if isinstance(regions, dict) else regions
            entries.append(Entry(str(image["filename"]), regions))
        self._keys = {
            key: None for e in entries for r in e.labels for key in r["region_attributes"]
        }
        return entries

    @cached_property
    def _class_key(self) -> str | None:
        keys = [key for key in self._keys if not TEXT_COLUMN.fullmatch(key)]
        return pick_column(self.path, keys, CLASS_COLUMN, self.label_column) if keys else None

    def annotations(self, labels: list[Node], image: Path, source: str) -> Annotations:
        found = Annotations()
        for region in labels:
            values = region["region_attributes"]
            name: Any = values.get(self._class_key, "") if self._class_key else "object"
            if isinstance(name, dict):  # check boxes
                name = "+".join(option for option, ticked in name.items() if ticked)
            shape = _shape(str(name), region["shape_attributes"])
            shape.text = next((str(values[k]) for k in values if TEXT_COLUMN.fullmatch(k)), None)
            found.shapes.append(shape)
        return found


def _shape(name: str, form: Node) -> Shape:
    def numbers(*keys: str) -> list[float]:
        return [float(form[key]) for key in keys]

    if form["name"] == "rect":
        left, top, width, height = numbers("x", "y", "width", "height")
        return Shape(name, box=[left, top, left + width, top + height])
    if form["name"] in ("circle", "ellipse"):
        radii = numbers("r", "r") if form["name"] == "circle" else numbers("rx", "ry")
        return ellipse(name, numbers("cx", "cy"), radii, np.degrees(float(form.get("theta", 0))))
    if form["name"] == "polygon":
        return Shape(
            name, polygons=[np.array([form["all_points_x"], form["all_points_y"]], float).T]
        )
    return Shape(name)
