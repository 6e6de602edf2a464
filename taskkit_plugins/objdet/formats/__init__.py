"""The label formats, and telling which of them a folder holds."""

from pathlib import Path
from typing import Literal

from taskkit import Layout, UserError
from taskkit_plugins.objdet.formats.coco import find_coco
from taskkit_plugins.objdet.formats.voc import VOCDataSet
from taskkit_plugins.objdet.formats.yolo_text import YOLODataSet

LabelFormat = Literal["coco", "voc", "yolo"]


def find_boxes(folder: Path, label_format: LabelFormat | None, encoding: str | None) -> Layout:
    """The layout in the format that labels the most images."""
    finders = {"coco": find_coco, "voc": VOCDataSet.find, "yolo": YOLODataSet.find}
    found, refusals = {}, []
    for name in [label_format] if label_format else finders:
        try:
            if reading := finders[name](folder, encoding):
                found[name] = reading
        except UserError as error:
            refusals.append(error)
    if refusals:
        others = (
            f" To read its other labels, add -o Global.label_format={min(found)}" if found else ""
        )
        raise UserError(f"{refusals[0]}{others}")
    if not found:
        raise UserError(
            f"{folder}: found no {label_format or 'object detection'} labels. It needs images with "
            "a Pascal VOC .xml file each, with a YOLO .txt file each (class, centre x, centre y, "
            "width, height), or with a COCO .json file."
        )
    most = max(count for _, count in found.values())
    best = [name for name, (_, count) in found.items() if count == most]
    if len(best) > 1:
        raise UserError(
            f"{folder}: its {' and '.join(best)} labels cover {most} images each. "
            f"Choose one, as in -o Global.label_format={best[0]}"
        )
    layout, _ = found.pop(best[0])
    unused = f"; not used, as they cover fewer images: its {' and '.join(found)} labels"
    return Layout(layout.description + (unused if found else ""), layout.splits)
