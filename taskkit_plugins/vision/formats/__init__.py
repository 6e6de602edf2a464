"""The label formats. Each is a dataset that can recognise its own files."""

from pkgutil import resolve_name

from taskkit_plugins.vision.discover.choice import Format, Formats
from taskkit_plugins.vision.formats.class_folders import ClassFolders
from taskkit_plugins.vision.formats.legend import Legend, find_legend, legend_from
from taskkit_plugins.vision.formats.lists import QuotedList, SimpleDataSet, SpacedList
from taskkit_plugins.vision.formats.masks import LabelMeMasks, MaskFolders, MaskList
from taskkit_plugins.vision.formats.voc import write_voc
from taskkit_plugins.vision.labels import View

__all__ = ["Formats", "formats_for", "write_voc", "Legend", "find_legend", "legend_from"]
__all__ += ["ClassFolders", "SpacedList", "QuotedList", "SimpleDataSet"]
__all__ += ["LabelMeMasks", "MaskFolders", "MaskList"]

# The formats that read into `Annotations`, by their names for `Global.label_format`.
_ANNOTATED = {
    "coco": "coco:COCODataSet",
    "icdar": "icdar:ICDARDataSet",
    "labelme": "labelme:LabelMeDataSet",
    "regions": "region_list:RegionList",
    "voc": "voc:VOCDataSet",
    "yolo": "yolo:YOLODataSet",
}


def formats_for(view: View) -> dict[str, type[Format]]:
    """Every format that holds what `view` uses, as a dataset whose labels are that view."""
    kinds = {name: resolve_name(f"{__name__}.{place}") for name, place in _ANNOTATED.items()}
    return {
        name: kind.variant(view=view)
        for name, kind in kinds.items()
        if set(kind.holds).intersection(view.uses)
    }
