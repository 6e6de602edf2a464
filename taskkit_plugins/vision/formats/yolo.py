"""YOLO's text format: a file per image, with a line of class, centre and size per object."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from taskkit import BadSample, Lines, UserError, read_text
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.labels.annotations import (
    MAX_POINTS,
    Annotations,
    Shape,
    Skeleton,
    limit_boxes,
)

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_LINE = re.compile(rf"\d{{1,9}}(\.0*)?(\s+{_NUMBER}){{4,}}", re.ASCII)
_NAME_LISTS = r"(_?classes|labels|names)\.txt|.*\.(names|labels)"
_MAX_SHARE = 2  # beyond it, coordinates are pixels and not a box that reaches outside
_DEPTH = 3


class _Declared(NamedTuple):
    """What a data set's YAML file, or its list of names, says."""

    names: dict[int, str]
    skeleton: Skeleton | None = None
    point_columns: int = 0


class YOLODataSet(PerImageFormat):
    """Images with a text file each, of coordinates as shares of the image's sides.

    Class names come from a YAML file's `names`, or a list such as `classes.txt` or `obj.names`,
    under `data_dir`. Without one, the numbers are the names. If the YAML file has a `kpt_shape`,
    keypoints follow each box.
    """

    title, suffixes, unlabelled_is_empty = "YOLO text", (".txt",), True
    holds = "boxes", "polygons", "points"
    expected = "a YOLO .txt file per image (class, centre x, centre y, width, height)"

    @staticmethod
    def recognises(head: str) -> bool:
        return any(_LINE.match(line.strip()) for line in head.splitlines())

    @cached_property
    def _declared(self) -> tuple[Path | None, _Declared]:
        folder = Folder(self.root)
        found = {
            file: declared
            for file in folder.named(r".*\.ya?ml", _DEPTH)
            if (declared := _read_yaml(file, self.encoding))
        } or {
            file: _Declared(dict(enumerate(line.strip() for _, line in Lines(file, self.encoding))))
            for file in folder.named(_NAME_LISTS, _DEPTH)
        }
        first = next(iter(found), None)
        for file, declared in found.items():
            if first and declared.names != found[first].names:
                raise UserError(f"{first} and {file} name the classes differently; remove one.")
        return first, found[first] if first else _Declared({})

    @property
    def classes(self) -> list[str]:
        return [name for _, name in sorted(self._declared[1].names.items())]

    @property
    def skeleton(self) -> Skeleton:
        if not (skeleton := self._declared[1].skeleton):
            raise UserError(
                f"{self.root}: no YAML file says how many keypoints a line has. Add data.yaml with "
                "`names` and, for 17 points of x, y and visibility, `kpt_shape: [17, 3]`."
            )
        return skeleton

    def parse(self, text: str, source: str, image: Path) -> Annotations:
        shapes: list[Shape] = []
        sides = np.array(probe(image)[::-1])
        for number, line in enumerate(text.split("\n"), 1):
            if (line := line.strip()) and not line.startswith("#"):
                limit_boxes(len(shapes) + 1, source)
                shapes.append(self._shape(line, sides, f"{source}:{number}"))
        return Annotations(shapes)

    def _shape(self, line: str, sides: np.ndarray, place: str) -> Shape:
        _, skeleton, columns = self._declared[1]
        fields, count = line.split(), len(skeleton.names) if skeleton else 0
        fits = len(fields) == 5 + count * columns if count else len(fields) % 2
        if not (fits and _LINE.fullmatch(line)):
            more = f" and {count} keypoints of {columns} numbers" * bool(count)
            cause = f"a line is not `class x y width height`{more}, with spaces and decimal points"
            raise BadSample(cause, place)
        numbers = np.array(fields[1:], float)
        corners = numbers[: 4 if count else None].reshape(-1, 2)
        points = numbers[4:].reshape(count, columns) if count else corners
        if max(np.abs(corners).max(), np.abs(points[:, :2]).max()) > _MAX_SHARE:
            cause = "coordinates must be shares of the image's sides, from 0 to 1, not pixels"
            raise BadSample(cause, place)
        shape = Shape(self._name(int(float(fields[0])), place))
        if len(corners) == 2:
            centre, half = corners[0], corners[1] / 2
            shape.box = [*(centre - half) * sides, *(centre + half) * sides]
        else:
            shape.polygons = [corners * sides]
        if count:  # without a column for it, a point at 0, 0 or outside is not labelled
            labelled = (points[:, :2] >= 0).all(axis=1) & points[:, :2].any(axis=1)
            seen = points[:, 2] if columns == 3 else 2 * labelled
            shape.points = np.column_stack([points[:, :2] * sides, seen])
        return shape

    def _name(self, number: int, place: str) -> str:
        file, (names, _, _) = self._declared
        if file and number not in names:
            raise UserError(
                f"{place}: class {number} has no name in {file}, which names {len(names)}, "
                "counted from 0. Add the name there, or correct the labels."
            )
        return names.get(number, str(number))


def _read_yaml(file: Path, encoding: str | None) -> _Declared | None:
    text = read_text(file, encoding, max_bytes=1 << 20)
    if not re.search(r"^\s*[\"']?names[\"']?\s*:", text, re.MULTILINE):
        return None
    remedy = "the classes; write them as `names: [cat, dog]`"
    try:  # this loader leaves names such as `no` and `010` as text
        content = yaml.load(text, yaml.BaseLoader)
        if isinstance(names := content["names"], str):
            raise TypeError
        entries = names.items() if isinstance(names, dict) else enumerate(names)
        names = {int(key): name.strip() for key, name in entries}
        remedy = "the keypoints; write `kpt_shape: [17, 3]`, and in `flip_idx` each one's mirror"
        pose = _pose(content) if "kpt_shape" in content else (None, 0)
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise UserError(f"{file}: cannot read {remedy}.") from None
    return _Declared(names, *pose) if names else None


def _pose(content: dict[str, Any]) -> tuple[Skeleton, int]:
    count, columns = map(int, content["kpt_shape"])
    if not 0 < count <= MAX_POINTS or columns not in (2, 3):
        raise ValueError
    names = next(iter(content.get("kpt_names", {}).values()), None) or range(count)
    skeleton = Skeleton.named(list(map(str, names)))
    mirror = list(map(int, content.get("flip_idx") or skeleton.mirror))
    if len(names) != count or [mirror[twin] for twin in mirror] != list(range(count)):
        raise ValueError
    return skeleton._replace(mirror=mirror), columns
