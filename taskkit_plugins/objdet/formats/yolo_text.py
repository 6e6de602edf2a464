"""YOLO's text format: a file per image, with a line of class, centre and size per object."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np
import yaml

from taskkit import BadSample, Lines, Sample, UserError, read_text
from taskkit_plugins.objdet.labels import limit_boxes
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.paired import PairedDataSet
from taskkit_plugins.vision.paths import walk

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_LINE = re.compile(rf"\d{{1,9}}(\.0*)?(\s+{_NUMBER}){{4,}}", re.ASCII)
_NAME_LISTS = re.compile(r"(_?classes|labels|names)\.txt|.*\.(names|labels)", re.IGNORECASE)
_MAX_SHARE = 2  # beyond it, coordinates are pixels and not a box that reaches outside
_DEPTH = 3


class YOLODataSet(PairedDataSet):
    """Images with a text file each, of coordinates as shares of the image's sides.

    Class names come from a YAML file's `names`, or a list such as `classes.txt` or `obj.names`,
    under `data_dir`. Without one, the numbers are the names.
    """

    title, suffixes, unlabelled_is_empty = "YOLO text", (".txt",), True

    @staticmethod
    def recognises(head: str) -> bool:
        return any(_LINE.match(line.strip()) for line in head.splitlines())

    @cached_property
    def _names(self) -> tuple[Path, dict[int, str]] | None:
        files = [parent / name for parent, names in walk(self.root, _DEPTH) for name in names]
        found = {
            file: names
            for file in files
            if file.suffix.lower() in (".yaml", ".yml") and (names := self._yaml_names(file))
        } or {
            file: dict(enumerate(line.strip() for _, line in Lines(file, self.encoding)))
            for file in files
            if _NAME_LISTS.fullmatch(file.name)
        }
        first = next(iter(found.items()), None)
        for file, names in found.items():
            if first and names != first[1]:
                raise UserError(f"{first[0]} and {file} name the classes differently; remove one.")
        return first

    def _yaml_names(self, file: Path) -> dict[int, str]:
        text = read_text(file, self.encoding, max_bytes=1 << 20)
        if not re.search(r"^\s*[\"']?names[\"']?\s*:", text, re.MULTILINE):
            return {}
        try:  # this loader leaves names such as `no` and `010` as text
            names = yaml.load(text, yaml.BaseLoader)["names"]
            entries = list(names.items() if isinstance(names, dict) else enumerate(names[:]))
            if not isinstance(names, str):
                return {int(key): name.strip() for key, name in entries}
        except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
            pass
        raise UserError(f"{file}: cannot read the classes; write them as `names: [cat, dog]`.")

    @property
    def classes(self) -> list[str]:
        names = self._names[1] if self._names else {}
        return [names[number] for number in sorted(names)]

    def parse(self, text: str, source: str, image: Path | None) -> Sample:
        assert image
        boxes: list[list[float]] = []
        names, notes = [], []
        for number, line in enumerate(text.split("\n"), 1):
            if not (line := line.strip()) or line.startswith("#"):
                continue
            limit_boxes(len(boxes) + 1, source)
            place, fields = f"{source}:{number}", line.split()
            if len(fields) % 2 == 0 or not _LINE.fullmatch(line):
                cause = "a line is not `class x y width height`, with spaces and decimal points"
                raise BadSample(cause, place)
            points = np.array(fields[1:], float).reshape(-1, 2)
            if np.abs(points).max() > _MAX_SHARE:
                cause = "coordinates must be shares of the image's sides, from 0 to 1, not pixels"
                raise BadSample(cause, place)
            if len(points) == 2:
                boxes.append([*(points[0] - points[1] / 2), *(points[0] + points[1] / 2)])
            else:
                boxes.append([*points.min(axis=0), *points.max(axis=0)])
                notes.append("a line is a polygon, and the box around it is used")
            names.append(self._name(int(float(fields[0])), place))
        height, width = probe(image)
        corners = np.reshape(boxes, (-1, 4)) * [width, height, width, height]
        return {"label": {"boxes": corners, "names": names}, "notes": notes}

    def _name(self, number: int, place: str) -> str:
        if not self._names:
            return str(number)
        file, names = self._names
        if number not in names:
            raise UserError(
                f"{place}: class {number} has no name in {file}, which names {len(names)}, "
                "counted from 0. Add the name there, or correct the labels."
            )
        return names[number]
