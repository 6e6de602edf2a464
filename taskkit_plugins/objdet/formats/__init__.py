"""The label formats, and telling which of them a folder holds."""

from pathlib import Path
from typing import Literal

from taskkit import Layout, UserError
from taskkit_plugins.objdet.formats.coco import find_coco
from taskkit_plugins.objdet.formats.voc import VOCDataSet
from taskkit_plugins.objdet.formats.yolo_text import YOLODataSet
from taskkit_plugins.vision.layouts import Finder, choose

LabelFormat = Literal["coco", "voc", "yolo"]
_FINDERS: dict[str, Finder] = {"coco": find_coco, "voc": VOCDataSet.find, "yolo": YOLODataSet.find}


def find_boxes(folder: Path, encoding: str | None, label_format: LabelFormat | None) -> Layout:
    """The layout in the format that labels the most images."""
    if layout := choose(folder, _FINDERS, label_format, encoding):
        return layout
    raise UserError(
        f"{folder}: found no {label_format or 'object detection'} labels. It needs images with "
        "a Pascal VOC .xml file each, with a YOLO .txt file each (class, centre x, centre y, "
        "width, height), or with a COCO .json file."
    )
