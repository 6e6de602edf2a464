"""COCO's JSON: one file with the images, categories and annotations of a split."""

import json
import mmap
from collections import Counter
from pathlib import Path
from typing import Any

from taskkit import BadSample, Node, Sample, Shared, UserError, counted, read_text
from taskkit_plugins.vision.labels import class_name
from taskkit_plugins.vision.layouts import (
    Reading,
    assign_splits,
    image_root,
    images_missing,
    left_out,
)
from taskkit_plugins.vision.paths import head, locate, tidy, walk

_DEPTH = 4
_CHOOSE = "annotation_file and image_dir of a COCODataSet in Train.dataset and Eval.dataset"


class COCODataSet:
    """Every listed image, with or without objects. Classes are the categories' names."""

    def __init__(
        self, annotation_file: str, image_dir: str, encoding: Shared[str | None] = None
    ) -> None:
        self.path, self.root = Path(annotation_file).expanduser(), Path(image_dir).expanduser()
        document = _load(self.path, encoding)
        categories = self._by_id(document, "categories", "name")
        images = self._by_id(document, "images", "file_name")
        names = {key: class_name(category["name"]) for key, category in categories.items()}
        objects: dict[str, list[tuple[Any, str, bool]]] = {key: [] for key in images}
        for at, entry in enumerate(
            self._entries(document, "annotations", "image_id", "category_id")
        ):
            image, category = _key(entry["image_id"]), _key(entry["category_id"])
            if image not in images or category not in names:
                field = "image_id" if image not in images else "category_id"
                raise UserError(
                    f"{self.path}: annotations[{at}] has the {field} {entry[field]!r}, which the "
                    "file does not list. Add it, or remove the annotation."
                )
            crowd = entry.get("iscrowd") in (1, "1", "true")
            objects[image].append((entry.get("bbox"), names[category], crowd))
        order = sorted(names, key=lambda key: key.zfill(20))
        uses = Counter(_key(entry["category_id"]) for entry in document["annotations"])
        # Some tools list the others' supercategory as a category, which no annotation uses.
        parents = [
            entry.get("supercategory")
            for entry in categories.values()
            if entry.get("supercategory") != entry["name"]
        ]
        order = [key for key in order if uses[key] or categories[key]["name"] not in parents]
        self.classes = list(dict.fromkeys(names[key] for key in order))
        self.category_ids = {
            names[key]: categories[key]["id"] for key in sorted(order, key=lambda key: uses[key])
        }
        self._images = [
            (str(image["file_name"]), _stated_size(image), objects[key])
            for key, image in images.items()
        ]

    def _entries(self, document: Node, section: str, *fields: str) -> list[Node]:
        entries = document.get(section)
        if not isinstance(entries, list):
            raise UserError(f"{self.path}: has no list of {section}, so it is no COCO label file.")
        for at, entry in enumerate(entries):
            if not isinstance(entry, dict) or any(entry.get(field) is None for field in fields):
                raise UserError(f"{self.path}: {section}[{at}] needs {' and '.join(fields)}.")
        return entries

    def _by_id(self, document: Node, section: str, field: str) -> dict[str, Node]:
        found: dict[str, Node] = {}
        for at, entry in enumerate(self._entries(document, section, "id", field)):
            if found.setdefault(_key(entry["id"]), entry)[field] != entry[field]:
                raise UserError(
                    f"{self.path}: {section}[{at}] repeats the id {entry['id']!r}; "
                    "give each its own."
                )
        return found

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> Sample:
        name, size, objects = self._images[index]
        source = f"{self.path.name}: {name}"
        label = {
            "boxes": [_corners(bbox, source) for bbox, _, _ in objects],
            "names": [category for _, category, _ in objects],
            "crowd": [crowd for _, _, crowd in objects],
            "size": size,
        }
        image = _find(self.root, name) or self.root / tidy(name)
        return {"image": image, "label": label, "meta": {"source": source}}

    def groups(self) -> list[str]:
        return [tidy(name) for name, _, _ in self._images]


def _load(path: Path, encoding: str | None) -> Node:
    def without_masks(entry: Node) -> Node:  # they are most of a file's memory
        entry.pop("segmentation", None)
        return entry

    try:
        document = json.loads(read_text(path, encoding), object_hook=without_masks)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({error}). Export the labels again.") from None
    return document if isinstance(document, dict) else {}


def _key(value: Any) -> str:
    """An id, whether it was written as 7, 7.0 or "7"."""
    return str(value).removesuffix(".0")


def _stated_size(image: Node) -> tuple[int, ...] | None:
    sides = [_key(image.get(side)) for side in ("height", "width")]
    return (
        tuple(map(int, sides)) if all(side.isdecimal() and side != "0" for side in sides) else None
    )


def _corners(bbox: Any, source: str) -> list[float]:
    try:
        left, top, width, height = map(float, bbox if isinstance(bbox, list) else ())
    except (TypeError, ValueError, OverflowError):
        cause = "an annotation's bbox is not [left, top, width, height]; correct it"
        raise BadSample(cause, source) from None
    return [left, top, left + width, top + height]


def _find(root: Path, name: str) -> Path | None:
    return locate(root, name) or locate(root, f"/{name}")  # as if from another machine: by its tail


def find_coco(folder: Path, encoding: str | None) -> Reading | None:
    """The layout of the COCO files under `folder`."""
    tree = list(walk(folder, _DEPTH))
    files = [
        parent / name
        for parent, names in tree
        for name in names
        if name.lower().endswith(".json")
        and _mentions(parent / name, "images", "annotations", "categories")
    ]
    # COCO's own download has files for its other tasks beside the instances.
    others = ("num_keypoints", "segments_info")
    files = [file for file in files if not any(_mentions(file, key) for key in others)] or files
    if not files:
        return None
    folders = [parent for parent, _ in tree]
    chosen = assign_splits(folder, files, _CHOOSE)
    splits, counts, missing = {}, {}, []
    for split, file in chosen.items():
        names = COCODataSet(str(file), str(folder), encoding).groups()
        if root := image_root(file, names, folder, folders, _find, _CHOOSE):
            node = {"name": "COCODataSet", "annotation_file": str(file), "image_dir": str(root)}
            splits[split], counts[split] = node, len(names)
        else:
            missing.append(file)
    if not splits:
        raise images_missing(file, names[0], folder, _CHOOSE)
    described = ", ".join(
        f"{chosen[split].relative_to(folder)} ({split}, {counted(count, 'image')})"
        for split, count in counts.items()
    )
    spare = {
        "their images are missing": missing,
        "no split is named": [file for file in files if file not in chosen.values()],
    }
    unused = left_out(folder, spare)
    return Reading(f"COCO JSON: {described}", splits, unused, lambda: sum(counts.values()))


def _mentions(path: Path, *keys: str) -> bool:
    """Whether the file has all these keys. It may be huge, so it is searched and not parsed."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            codec = "utf-16-le" if b"\0" in data[:4] else "utf-8"
            return all(data.find(f'"{key}"'.encode(codec)) >= 0 for key in keys)
    except (OSError, ValueError):  # empty, or too large to map
        return any(f'"{key}"' in head(path) for key in keys)
