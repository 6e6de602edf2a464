"""COCO's JSON: one file with the images, categories and annotations of a split."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycocotools.mask
from PIL import Image

from taskkit import BadSample, Node, Shared, UserError
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.formats.base import FAULTS
from taskkit_plugins.vision.formats.columns import TEXT_COLUMN
from taskkit_plugins.vision.formats.document import DocumentFormat, Entry, mentions
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, Skeleton
from taskkit_plugins.vision.labels.classes import class_name
from taskkit_plugins.vision.labels.outlines import rectangle

_FIELDS = {"polygons": "segmentation", "points": "keypoints"}


class COCODataSet(DocumentFormat):
    """Every listed image, with or without objects. Classes are the categories' names."""

    title, expected, holds = "COCO JSON", "a COCO .json file", ("boxes", "polygons", "points")
    suffixes, partly_downloaded = (".json",), True
    digest = None  # type: ignore[assignment]  # stored runs know it by the names of its images

    def __init__(
        self, annotation_file: str, image_dir: str, encoding: Shared[str | None] = None
    ) -> None:
        super().__init__(annotation_file, image_dir, encoding=encoding)

    def load(self) -> list[Entry]:
        unused = [field for part, field in _FIELDS.items() if part not in self.view.uses]

        def slim(entry: Node) -> Node:  # outlines are most of a file's memory
            for field in (*unused, "area", "id") if "image_id" in entry else ():
                entry.pop(field, None)
            return entry

        document = self.json(slim)
        document = document if isinstance(document, dict) else {}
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
        return [
            Entry(str(image["file_name"]), (_stated_size(image), objects[key]))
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

    def annotations(self, labels: Any, image: Path, source: str) -> Annotations:
        size, objects = labels
        return Annotations([_shape(category, entry, source) for category, entry in objects], size)

    @property
    def skeleton(self) -> Skeleton:
        posed = [category for category in self._categories if category.get("keypoints")]
        try:
            [names] = {tuple(map(str, category["keypoints"])) for category in posed}
            edges = np.array(posed[0].get("skeleton") or [], int).reshape(-1, 2)
            edges = np.arange(len(names))[edges - edges.min(initial=1)]  # COCO counts from 1
        except FAULTS:
            raise UserError(
                f"{self.path}: its categories must all list the same `keypoints` by name, and any "
                "`skeleton` as pairs of their numbers."
            ) from None
        return Skeleton.named(list(names), edges.tolist())

    @classmethod
    def claims(cls, file: Path) -> bool:
        keys = '"images"', '"annotations"', '"categories"'
        points = '"keypoints"' * ("boxes" not in cls.view.uses and "points" in cls.view.uses)
        return file.suffix.lower() == ".json" and mentions(file, *keys, points)

    @classmethod
    def files(cls, folder: Folder) -> list[Path]:
        # COCO's own download has files for its other tasks beside the instances.
        files, others = super().files(folder), ('"num_keypoints"', '"segments_info"')
        return [file for file in files if not any(mentions(file, key) for key in others)] or files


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
        fault = "rotation is no number of degrees"
        stated = entry | (entry["attributes"] if isinstance(entry.get("attributes"), dict) else {})
        if shape.box and not shape.polygons:  # CVAT gives the box before it was turned
            turned = rectangle(name, shape.box, float(stated.get("rotation") or 0))
            shape.box, shape.polygons = turned.box, turned.polygons
        shape.text = next((str(stated[key]) for key in stated if TEXT_COLUMN.fullmatch(key)), None)
    except FAULTS:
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
    except FAULTS:
        cause = "an annotation's run-length code does not fit its image; export the labels again"
        raise BadSample(cause, source) from None
