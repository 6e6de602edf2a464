"""Label Studio's JSON export: a list of tasks, each with an image and its annotations."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from taskkit import BadSample, Node
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.paths import locate, names_an_image
from taskkit_plugins.vision.formats.document import DocumentFormat, Entry, mentions
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import ellipse, rectangle

_UPLOADED = re.compile(r"^[0-9a-f]{8}-")  # what an upload puts before a file's name


class LabelStudioDataSet(DocumentFormat):
    """The annotated tasks of Label Studio's JSON. Predictions and cancelled work are not labels."""

    title, suffixes, holds = "Label Studio JSON", (".json",), ("boxes", "polygons", "tags")

    @classmethod
    def claims(cls, file: Path) -> bool:
        words = '"annotations"', '"result"', '"data"', '"choices"' * ("tags" in cls.view.uses)
        return file.suffix.lower() == ".json" and mentions(file, *words)

    @classmethod
    def search(cls, root: Path, name: str, folder: Folder) -> Path | None:
        bare = _UPLOADED.sub("", Path(name).name)
        namesakes = folder.by_stem(root).get(bare, [])
        return locate(root, bare) or (namesakes[0] if len(namesakes) == 1 else None)

    def load(self) -> list[Entry]:
        entries = []
        for task in self.json():
            if done := [work for work in task["annotations"] if not work.get("was_cancelled")]:
                data = task["data"]
                address = next(filter(names_an_image, map(str, data.values())), None)
                address = str(address or data["image"])  # it may have no suffix
                name = unquote(address.partition("?d=")[2] or address.partition("?")[0])
                entries.append(Entry(re.sub(r"^\w+://", "/", name), done))
        return entries

    def annotations(self, labels: list[Node], image: Path, source: str) -> Annotations:
        found = Annotations()
        if len(labels) > 1:
            found.notes.append("an image was annotated more than once; the last is used")
        regions: dict[object, Node] = {}  # a region's outline, class and text share an id
        for at, result in enumerate(labels[-1]["result"]):
            if "value" in result:
                regions.setdefault(result.get("id", at), {}).update(result["value"])
        placed = [result for result in labels[-1]["result"] if _is_placed(result.get("value", {}))]
        if len({result.get("to_name") for result in placed}) > 1:
            raise BadSample("a task has regions on several images; give each its own task", source)
        height, width = probe(image)
        for value in regions.values():
            if "rle" in value:
                raise BadSample("a brush mask is not read; export the masks as PNG", source)
            if _is_placed(value) or "text" in value and not placed:
                found.shapes.append(_shape(value, np.array([width, height]) / 100))
            elif "text" in value:
                found.notes.append("a text is about the whole image, and no region; it is left out")
            else:
                found.tags += value.get("choices", [])
        return found


def _is_placed(value: Node) -> bool:
    return "x" in value or "points" in value


def _shape(value: Node, unit: np.ndarray) -> Shape:
    """Coordinates are percentages. A text without any is that of the whole image."""
    names = [name for key in value if key.endswith("labels") for name in value[key]]
    name = "+".join(names or value.get("choices", [])) or "object"
    degrees = float(value.get("rotation", 0))

    def pixels(across: str, down: str, default: float = 0) -> np.ndarray:
        return np.array([value.get(across, default), value.get(down, default)], float) * unit

    corner = pixels("x", "y")
    if "points" in value:
        shape = Shape(name, polygons=[np.array(value["points"], float).reshape(-1, 2) * unit])
    elif "radiusX" in value:
        shape = ellipse(name, [*corner], [*pixels("radiusX", "radiusY")], degrees)
    elif "height" in value or "x" not in value:
        far = corner + pixels("width", "height", 100)
        shape = rectangle(name, [*corner, *far], degrees, pivot=[*corner])
    else:
        shape = Shape(name)  # a keypoint
    shape.text = " ".join(value["text"]) if "text" in value else None
    return shape
