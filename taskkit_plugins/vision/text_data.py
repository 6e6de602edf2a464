"""Finding pages with their text regions, or images of words, for the tasks that read text."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from taskkit import Layout
from taskkit_plugins.vision.find_lists import find_lists, no_labels
from taskkit_plugins.vision.icdar import ICDARDataSet
from taskkit_plugins.vision.labelme import LabelMeText
from taskkit_plugins.vision.layouts import Finder, choose
from taskkit_plugins.vision.lmdb import find_databases

PageFormat = Literal["regions", "icdar", "labelme"]
TextFormat = Literal["list", "words", "lmdb", PageFormat]

_HERE = "taskkit_plugins.vision"
PAGE_DATASETS = {
    "ICDARDataSet": f"{_HERE}.icdar:ICDARDataSet",
    "LabelMeText": f"{_HERE}.labelme:LabelMeText",
    "SyntheticPages": f"{_HERE}.synth.pages:SyntheticPages",
}
TEXT_DATASETS = PAGE_DATASETS | {
    "LMDBDataSet": f"{_HERE}.lmdb:LMDBDataSet",
    "QuotedList": f"{_HERE}.lists:QuotedList",
    "SyntheticText": f"{_HERE}.synth.text:SyntheticText",
    "TextCrops": f"{_HERE}.crops:TextCrops",
}
_PAGES: dict[str, Finder] = {
    "regions": lambda folder, encoding: find_lists(folder, "regions", encoding),
    "icdar": ICDARDataSet.find,
    "labelme": LabelMeText.find,
}
_WORDS: dict[str, Finder] = {
    "list": lambda folder, encoding: find_lists(folder, "text", encoding),
    "words": lambda folder, encoding: find_lists(folder, "words", encoding),
    "lmdb": lambda folder, encoding: find_databases(folder),
}


def find_pages(
    folder: Path, encoding: str | None = None, label_format: PageFormat | None = None
) -> Layout:
    """Detection data in any layout."""
    return choose(folder, _PAGES, label_format, encoding) or no_labels(
        folder,
        label_format or "text detection",
        'a list with lines of `path<TAB>[{"transcription": "text", "points": [[x, y], ...]}, ...]`'
        ", a .txt or .csv per image with lines of `x1,y1,x2,y2,x3,y3,x4,y4,text`, or LabelMe files",
    )


def find_text_data(
    folder: Path, encoding: str | None = None, label_format: str | None = None
) -> Layout:
    """Recognition data in any layout; failing that, a detection set to crop."""
    if layout := choose(folder, _WORDS, label_format, encoding):
        return layout
    pages = choose(folder, _PAGES, label_format, encoding) or no_labels(
        folder,
        label_format or "text",
        'a list with lines of `path<TAB>text` or `word_1.png, "text"`, an LMDB database, or a text '
        "detection set. For another separator, give Train.dataset a SimpleDataSet's delimiter",
    )
    crops = {name: {"name": "TextCrops", "pages": node} for name, node in pages.splits.items()}
    description = f"{pages.description}; cropped by their polygons"
    return replace(pages, description=description, splits=crops)
