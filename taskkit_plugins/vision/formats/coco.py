"""COCO's JSON: one file with the images, categories and annotations of a split."""

import json
import mmap
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycocotools.mask
from PIL import Image

from taskkit import BadSample, Node, Sample, Shared, UserError, read_text
from taskkit_plugins.vision.discover.folder import Folder, head
from taskkit_plugins.vision.discover.paths import locate, tidy
from taskkit_plugins.vision.formats.indexed import IndexedFormat
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, Skeleton
from taskkit_plugins.vision.labels.classes import class_name
from taskkit_plugins.vision.labels.views import View

_FIELDS = {"polygons": "segmentation", "points": "keypoints"}
_FAULTS = TypeError, ValueError, OverflowError, LookupError


class COCODataSet(IndexedFormat):
    """Every listed image, with or without objects. Classes are the categories' names."""

    title, expected, holds = "COCO JSON", "a COCO .json file", ("boxes", "polygons", "points")
    keys = "annotation_file and image_dir of a COCODataSet in Train.dataset and Eval.dataset"
    depth, partly_downloaded = 4, True

    def __init__(
        self, annotation_file: str, image_dir: str, encoding: Shared[str | None] = None
    ) -> None:
        self.path, self.root = Path(annotation_file).expanduser(), Path(image_dir).expanduser()
        unused = [field for part, field in _FIELDS.items() if part not in self.view.uses]
        document = _load(self.path, encoding, unused)
        categories = self._by_id(document, "categories", "name")
        images = self._by_id(document, "images", "file_name")
        names = {key: class_name(category["name"]) for key, category in categories.items()}
        objects: dict[str, list[tuple[str, Node]]] = {key: [] for key in images}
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
            objects[image].append((names[category], entry))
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
        self._categories = [categories[key] for key in order]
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
        shapes = [_shape(category, entry, source) for category, entry in objects]
        image = self.locate(self.path, self.root, name) or self.root / tidy(name)
        return self.sample(image, Annotations(shapes, size), source)

    def groups(self) -> list[str]:
        return [tidy(name) for name, _, _ in self._images]

    @property
    def skeleton(self) -> Skeleton:
        posed = [category for category in self._categories if category.get("keypoints")]
        try:
            [names] = {tuple(map(str, category["keypoints"])) for category in posed}
            edges = np.array(posed[0].get("skeleton") or [], int).reshape(-1, 2)
            edges = np.arange(len(names))[edges - edges.min(initial=1)]  # COCO counts from 1
        except _FAULTS:
            raise UserError(
                f"{self.path}: its categories must all list the same `keypoints` by name, and any "
                "`skeleton` as pairs of their numbers."
            ) from None
        return Skeleton.named(list(names), edges.tolist())

    @classmethod
    def files(cls, folder: Folder) -> list[Path]:
        files = folder.named(r".*\.json", cls.depth)
        files = [file for file in files if _mentions(file, "images", "annotations", "categories")]
        if "boxes" not in cls.view.uses and "points" in cls.view.uses:
            return [file for file in files if _mentions(file, "keypoints")]
        # COCO's own download has files for its other tasks beside the instances.
        others = ("num_keypoints", "segments_info")
        return [file for file in files if not any(_mentions(file, key) for key in others)] or files

    @classmethod
    def names(cls, file: Path, folder: Folder, some: bool = False) -> tuple[list[str], int]:
        names = cls.variant(view=View({"boxes"}))(str(file), "", folder.encoding).groups()
        return names, len(names)

    @classmethod
    def locate(cls, file: Path, root: Path, name: str) -> Path | None:
        return locate(root, name) or locate(root, f"/{name}")  # as if from another machine

    @classmethod
    def node_of(cls, file: Path, root: Path, folder: Folder) -> Node:
        return cls.node(annotation_file=str(file), image_dir=str(root))


def _load(path: Path, encoding: str | None, unused: list[str]) -> Node:
    def slim(entry: Node) -> Node:  # outlines are most of a file's memory
        for field in (*unused, "area", "id") if "image_id" in entry else ():
            entry.pop(field, None)
        return entry

    try:
        document = json.loads(read_text(path, encoding), object_hook=slim)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: not valid JSON ({error}). Export the labels again.") from None
    return document if isinstance(document, dict) else {}


def _key(value: Any) -> str:
    """An id, whether it was written as 7, 7.0 or "7"."""
    return str(value).removesuffix(".0")


def _stated_size(image: Node) -> tuple[int, int] | None:
    height, width = (_key(image.get(side)) for side in ("height", "width"))
    stated = all(side.isdecimal() and side != "0" for side in (height, width))
    return (int(height), int(width)) if stated else None


def _shape(name: str, entry: Node, source: str) -> Shape:
    shape = Shape(name, crowd=entry.get("iscrowd") in (1, "1", "true"))
    bbox, outline = entry.get("bbox"), entry.get("segmentation") or []
    try:
        fault = "segmentation is neither polygons of x and y nor a run-length code"
        if isinstance(outline, dict):
            shape.mask = partial(_paint_runs, outline, source)
        else:
            pieces = (np.array(piece, float).reshape(-1, 2) for piece in outline)
            shape.polygons = [piece for piece in pieces if len(piece) > 2]
        fault = "keypoints are not a list of x, y and visibility"
        if entry.get("keypoints"):
            shape.points = np.array(entry["keypoints"], float).reshape(-1, 3)
        fault = "bbox is not [left, top, width, height]"
        if bbox or not shape.polygons:
            left, top, width, height = map(float, bbox if isinstance(bbox, list) else ())
            shape.box = [left, top, left + width, top + height]
    except _FAULTS:
        raise BadSample(f"an annotation's {fault}; correct it", source) from None
    return shape


def _paint_runs(code: Node, source: str, canvas: Image.Image, number: int) -> None:
    width, height = canvas.size
    try:
        if code["size"] != [height, width]:
            raise ValueError
        if isinstance(code["counts"], list):
            code = pycocotools.mask.frPyObjects(code, height, width)
        canvas.paste(number, (0, 0), Image.fromarray(pycocotools.mask.decode(code) > 0))
    except _FAULTS:
        cause = "an annotation's run-length code does not fit its image; export the labels again"
        raise BadSample(cause, source) from None


def _mentions(path: Path, *keys: str) -> bool:
    """Whether the file has all these keys. It may be huge, so it is searched and not parsed."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            codec = "utf-16-le" if b"\0" in data[:4] else "utf-8"
            return all(data.find(f'"{key}"'.encode(codec)) >= 0 for key in keys)
    except (OSError, ValueError):  # empty, or too large to map
        return any(f'"{key}"' in head(path) for key in keys)
