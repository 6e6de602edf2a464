"""Writing a data set, for `Task.write_label`: copies of images, and lines of a label list."""

import shutil
from pathlib import Path

import cv2

from taskkit import Sample
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.images import decode


def copy_image(sample: Sample, folder: Path, name: str) -> str:
    """Put the image, unchanged if it is a file, under `folder`. Returns its path from there."""
    source = sample["image"]
    (folder / "images").mkdir(exist_ok=True)
    if isinstance(source, Path) and is_image(source):
        path = f"images/{name}{source.suffix}"
        shutil.copyfile(source, folder / path)
    else:
        path = f"images/{name}.png"
        (folder / path).write_bytes(cv2.imencode(".png", decode(source))[1].tobytes())
    return path


def add_to_list(sample: Sample, label: str, folder: Path, name: str) -> None:
    """Copy the image, and add its line to `train.txt`."""
    cells = [copy_image(sample, folder, name), label]
    # Bare, these would read as no label, a third column, or a spreadsheet's quoting.
    if not label.strip() or "\t" in label or label.strip().startswith('"') and '""' in label:
        cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
    with (folder / "train.txt").open("a", encoding="utf-8", newline="\n") as file:
        file.write("\t".join(cells) + "\n")
