"""Finding pages with their text regions, or images of words, for the tasks that read text."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from taskkit import Dataset, Layout, Sample
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.formats import ClassFolders, Formats, QuotedList, formats_for
from taskkit_plugins.vision.formats.base import Reading, format_of
from taskkit_plugins.vision.formats.lists import SimpleDataSet, SpacedList
from taskkit_plugins.vision.formats.lmdb import LMDBDataSet
from taskkit_plugins.vision.formats.numbered import WordNumbers
from taskkit_plugins.vision.labels import source_of, spaced, variety
from taskkit_plugins.vision.labels.regions import read_regions
from taskkit_plugins.vision.labels.views import TEXT, TEXT_REGIONS
from taskkit_plugins.vision.text.crops import TextCrops

ANGLES = ("0", "90", "180", "270")
"""The classes that a text direction classifier may have."""

_pages = formats_for(TEXT_REGIONS)
_pages["labelme"] = _pages["labelme"].variant("LabelMeText")
# A list's labels are this view already, so they are passed on as written.
_pages["regions"] = SimpleDataSet.variant(kind="regions", expected=_pages["regions"].expected)
_WORDS = {"list": WordNumbers, "words": QuotedList, "lmdb": LMDBDataSet}
_TRANSCRIBED = "regions", "icdar", "labelme"
_FOR_TEXT, _FOR_OBJECTS = ("icdar", "page", "totaltext"), ("coco", "dota", "kitti", "voc", "yolo")
_VARIED = 0.2

PAGES = Formats("text detection", _pages, _TRANSCRIBED)
TEXTS = Formats("text", _pages | formats_for(TEXT) | _WORDS, list(_WORDS), _TRANSCRIBED)
TEXT_DATASETS: dict[str, Any] = TEXTS.datasets | {
    "SyntheticPages": "taskkit_plugins.vision.synth.pages:SyntheticPages",
    "SyntheticText": "taskkit_plugins.vision.synth.text:SyntheticText",
    "TextCrops": TextCrops,
}


def find_text_data(
    folder: Path, encoding: str | None = None, label_format: str | None = None
) -> Layout:
    """Find recognition data in any layout, or failing that, a detection set to crop."""
    layout = TEXTS.find(folder, encoding, label_format)
    return cropped(layout) if layout.label_format in _pages else layout


def are_transcribed(layout: Layout, pages: Dataset) -> bool:
    """Tell whether the regions of some pages hold texts, and not the names of a few classes."""

    def texts(sample: Sample) -> list[str]:
        label = sample["label"]
        named = not isinstance(label, str) and any("untranscribed" in entry for entry in label)
        return [] if named else read_regions(label, source_of(sample))[1]

    found = [text for page in spaced(pages, 20, texts) for text in page]
    return bool(found) and (format_of(layout) in _FOR_TEXT or variety(found) > _VARIED)


def why_text(layout: Layout, train: Callable[[], Dataset]) -> str | None:
    """Say what makes the result of `find_text_data` a set of texts to read, if anything does."""
    if format_of(layout) in _FOR_OBJECTS:  # which would take long to crop
        return None
    if isinstance(dataset := train(), TextCrops):
        transcribed = are_transcribed(layout, dataset.pages)
        return "regions of pages have texts to read" if transcribed else None
    varied = variety(spaced(dataset, 5000, lambda sample: str(sample["label"]))) > _VARIED
    return "each image has a text, and the texts vary" if varied else None


def cropped(pages: Reading, **keys: Any) -> Layout:
    """Turn a layout in one of the formats of `PAGES` into one of its regions' crops."""
    crops = {
        name: {"name": "TextCrops", "pages": node, **keys} for name, node in pages.splits.items()
    }
    description = f"{pages.description}; cropped by their polygons"
    return replace(pages, description=description, splits=crops)


def find_angles(root: Path, angles: list[str], encoding: str | None) -> Layout | None:
    """Find images that are labelled with these angles, in a list or by their folders."""
    folder = Folder(root.resolve(), encoding)
    if lists := SimpleDataSet.find(folder):
        labels = Counter(label for _, label in SpacedList.some_labels(folder))
        # A few labels that are not the angles, such as 0 and 1, are a mistake and not words.
        if len(labels) <= len(angles) or 2 * sum(labels[a] for a in angles) >= labels.total():
            return TEXTS.accounted(folder, lists)
    elif folders := ClassFolders.find(folder):
        top = Path(next(iter(folders.splits.values()))["data_dir"])
        if any((top / angle).is_dir() for angle in angles):
            return TEXTS.accounted(folder, folders)
    return None
