"""The formats that read into `Annotations`, and those that are only recognised."""

import re
from pathlib import Path
from pkgutil import resolve_name

from taskkit_plugins.vision.discover.folder import head
from taskkit_plugins.vision.formats.base import Format
from taskkit_plugins.vision.labels.views import View
from taskkit_plugins.vision.videos import VIDEO

# By their names for `Global.label_format`.
_PLACES = {
    "boxes": "columns:BoxTable",
    "coco": "coco:COCODataSet",
    "columns": "columns:LabelTable",
    "cvat": "cvat:CVATDataSet",
    "dota": "dota:DOTADataSet",
    "icdar": "icdar:ICDARDataSet",
    "kitti": "kitti:KITTIDataSet",
    "labelme": "labelme:LabelMeDataSet",
    "labelstudio": "label_studio:LabelStudioDataSet",
    "page": "page:PageXMLDataSet",
    "regions": "region_list:RegionList",
    "shards-cls": "shards:ClassShards",
    "shards-json": "shards:ShapeShards",
    "shards-txt": "shards:TextShards",
    "supervisely": "supervisely:SuperviselyDataSet",
    "totaltext": "total_text:TotalTextDataSet",
    "transcripts": "transcripts:Transcripts",
    "via": "via:VIADataSet",
    "voc": "voc:VOCDataSet",
    "yolo": "yolo:YOLODataSet",
}
ANNOTATED: dict[str, type[Format]] = {
    name: resolve_name(f"{__package__}.{place}") for name, place in _PLACES.items()
}

_OTHER_BOXES = (
    r"(?i)\A(?!.*x_?(max|2)\b)"  # a heading with a box's size, or none above an image and a box
    r"(.*\b(bbox|x_?(min|1)?\W+y_?(min|1)?\W+w(idth)?)\b|.*\.(jpe?g|png)\W?([ ,]\d+){4})"
)
_JSON_MIN = r'(?s)\A(?!.*"result").*"original_width"'
_BOX_COLUMNS = "make it a CSV file with the columns image, xmin, ymin, xmax, ymax and label"

# A pattern for the file's suffix, one for its beginning, what it is, and the remedy.
_UNREAD = [
    (r"\.csv", r"(?i)\A.*(encoded_?pixels|\brle)", "Kaggle's run-length table", "save PNG masks"),
    (r"\.csv", r"region_shape_attributes", "VIA's CSV", "export it as JSON"),
    (r"\.(csv|tsv|txt)", _OTHER_BOXES, "a list of boxes in a form of its own", _BOX_COLUMNS),
    (r"\.xml", r"<track\b", "CVAT for video", "export it as CVAT for images"),
    (r"\.xml", r"<alto\b", "ALTO XML", "export it as PAGE XML"),
    (r"\.json", _JSON_MIN, "Label Studio's JSON-MIN", "export it as JSON"),
    (r"\.(xlsx?|ods)", "", "a spreadsheet", "save it as CSV"),
    (r"\.(zip|tar|t?gz|bz2|xz|7z|rar)", "", "an archive", "unpack it"),
    (r"\.(hei[cf]|jxl|svg|psd|dcm|nii|exr|pdf)", "", "another kind of picture", "save it as PNG"),
    (VIDEO, "", "a video", "save its frames as images"),
]


def formats_for(view: View) -> dict[str, type[Format]]:
    """Every format that holds what `view` uses, as a dataset whose labels are that view."""
    return {
        name: kind.variant(view=view)
        for name, kind in ANNOTATED.items()
        if set(kind.holds).intersection(view.uses)
    }


def unread_kind(file: Path) -> str | None:
    """Say what a file is, and what to do with it, if it is of a known kind that no format reads."""
    for suffix, signature, kind, remedy in _UNREAD:
        if re.fullmatch(suffix, file.suffix.lower()) and re.search(signature, head(file, 1 << 16)):
            return f"looks like {kind}, which is not read ({remedy})"
    return None
