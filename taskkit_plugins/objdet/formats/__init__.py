"""The label formats, and telling which of them a folder holds."""

from pathlib import Path
from typing import Literal

from taskkit import Layout
from taskkit_plugins.objdet.formats.coco import find_coco
from taskkit_plugins.objdet.formats.voc import VOCDataSet
from taskkit_plugins.objdet.formats.yolo_text import YOLODataSet
from taskkit_plugins.vision.find_lists import no_labels
from taskkit_plugins.vision.layouts import Finder, choose

LabelFormat = Literal["coco", "voc", "yolo"]
_FINDERS: dict[str, Finder] = {"coco": find_coco, "voc": VOCDataSet.find, "yolo": YOLODataSet.find}


def find_boxes(folder: Path, encoding: str | None, label_format: LabelFormat | None) -> Layout:
    return choose(folder, _FINDERS, label_format, encoding) or no_labels(
        folder,
        label_format or "object detection",
        "images with a Pascal VOC .xml file each, with a YOLO .txt file each (class, centre x, "
        "centre y, width, height), or with a COCO .json file",
    )
