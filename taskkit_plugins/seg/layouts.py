"""Recognising a `--data` folder: lists of pairs, folders of images and masks, or LabelMe files."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from taskkit import Layout, Lines
from taskkit_plugins.seg.datasets import MaskFolders
from taskkit_plugins.seg.labelme import LabelMeMasks
from taskkit_plugins.seg.legend import find_legend
from taskkit_plugins.vision.find_lists import find_lists, no_labels, spaced
from taskkit_plugins.vision.layouts import Finder, Reading, choose
from taskkit_plugins.vision.paths import is_image

MaskFormat = Literal["list", "folders", "labelme"]


def find_masks(
    folder: Path, encoding: str | None, label_format: MaskFormat | None, labels_file: str | None
) -> Layout:
    finders: dict[str, Finder] = {"list": _lists, "labelme": LabelMeMasks.find}
    if label_format or not _lists(folder, encoding):  # a list's own masks are no rival to it
        finders["folders"] = MaskFolders.find
    layout = choose(folder, finders, label_format, encoding) or no_labels(
        folder,
        label_format or "segmentation",
        "a folder of images and a folder of PNG masks with the same names, a list such as "
        "train.txt with lines of `images/a.jpg masks/a.png`, or LabelMe files",
    )
    if labels_file or not (legend := find_legend(folder, encoding)):
        return layout
    return Layout(
        f"{layout.description}; class names in {legend.relative_to(folder)}",
        {split: node | {"labels_file": str(legend)} for split, node in layout.splits.items()},
        layout.unused,
    )


def _lists(folder: Path, encoding: str | None) -> Reading | None:
    if not (layout := find_lists(folder, "text", encoding)):
        return None
    splits, masks = {}, False
    for split, node in spaced(layout, encoding).splits.items():
        lines = Lines(node["label_file_list"][0], encoding)
        ends = [lines[at][1].strip().rstrip("\"'") for at in (0, len(lines) - 1)]
        masks |= any(map(is_image, ends))
        splits[split] = node | {"name": "MaskList"}
    found = layout.description.replace("label lists", "lists of images and masks")
    return replace(layout, description=found, splits=splits) if masks else None
