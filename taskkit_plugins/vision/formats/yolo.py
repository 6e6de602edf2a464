"""YOLO's text format: a file per image, with a line of class, centre and size per object."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from taskkit import BadSample, Lines, UserError, counted
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.image_sets import listed
from taskkit_plugins.vision.discover.pairing import Pair
from taskkit_plugins.vision.formats.base import Reading
from taskkit_plugins.vision.formats.legend import numbering
from taskkit_plugins.vision.formats.per_image import PerImageFormat, Splits
from taskkit_plugins.vision.formats.yolo_names import Declared, find_declared, read_yaml
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, Skeleton, limit_boxes

_NUMBER = r"[-+]?(\d+(?:\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_LINE = re.compile(rf"\d{{1,9}}(\.0*)?(\s+{_NUMBER}){{4,}}", re.ASCII)
_MAX_SHARE = 2  # beyond it, coordinates are pixels and not a box that reaches outside


class YOLODataSet(PerImageFormat):
    """Images with a text file each, of coordinates as shares of the image's sides.

    Class names come from a YAML file's `names`, or a list such as `classes.txt` or `obj.names`,
    under `data_dir`. Without one, the numbers are the names. If the YAML file has a `kpt_shape`,
    keypoints follow each box. If it is the `image_set`, `split` is the one that it states.
    """

    title, suffixes, unlabelled_is_empty = "YOLO text", (".txt",), True
    holds = "boxes", "polygons", "points"
    expected = "a YOLO .txt file per image (a class, then a box's centre and size, or a polygon)"

    @classmethod
    def recognises(cls, head: str) -> bool:
        return any(_LINE.fullmatch(line.strip()) for line in head.splitlines())

    @classmethod
    def also_read(cls, folder: Folder, pairs: Iterable[Pair]) -> list[Path]:
        return [declared.file for declared in find_declared(folder)]

    @classmethod
    def find(cls, folder: Folder) -> Reading | None:
        reading = super().find(folder)
        return reading and replace(reading, unused=folder.notes.get(cls, []))

    @classmethod
    def divide(cls, folder: Folder, pairs: list[Pair]) -> tuple[Splits, list[Path]]:
        """Divide the pairs as the YAML file says, where that differs from the usual rules."""
        stating = [declared for declared in find_declared(folder) if "train" in declared.splits]
        if len(stating) != 1:
            return super().divide(folder, pairs)
        [declared], name = stating, stating[0].file.relative_to(folder.root).as_posix()
        stated: Splits = {}
        for split in declared.splits:
            group = _stated(folder, declared, split, pairs)
            if not group and split != "test":
                folder.notes[cls] = [f"the splits of {name}, as its {split} images are not here"]
                return super().divide(folder, pairs)
            if any(group == other for _, other in stated.values()):
                folder.notes[cls] = [f"the {split} split of {name}, which repeats another"]
            elif group:
                stated[split] = {"image_set": name, "split": split}, group
        lists = [place for split in stated for place in declared.places(split) if place]
        with suppress(UserError):
            usual, others = super().divide(folder, pairs)
            if _members(usual) == _members(stated):
                return usual, lists + others
        return stated, lists

    def select(self, pairs: list[Pair], image_set: Path, split: str | None) -> list[Pair]:
        is_yaml = image_set.suffix.lower() in (".yaml", ".yml")
        if declared := is_yaml and read_yaml(image_set, self.encoding):
            return _stated(Folder(self.root, self.encoding), declared, split or "train", pairs)
        return super().select(pairs, image_set, split)

    @cached_property
    def _declared(self) -> dict[Path, Declared]:
        """What holds for each folder of labels: the one list, or else the nearest above it."""
        folder = Folder(self.root, self.encoding)
        found = find_declared(folder)
        alike = all([*one.names.values()] == [*found[0].names.values()] for one in found)
        labels: dict[int, list[Path]] = {}
        for label in (pair.label for pair in self.all_pairs if pair.label and found):
            labels.setdefault(0 if alike else _nearest(found, self.root / label), []).append(label)
        by_folder: dict[Path, Declared] = {}
        for at, files in labels.items():
            declared = found[at]
            if declared.file.suffix.lower() not in (".yaml", ".yml"):
                numbers = numbering(str(declared.file), [*declared.names], self._numbers(files))
                names = dict(zip(numbers, declared.names.values(), strict=True))
                declared = declared._replace(names=names)
            by_folder |= dict.fromkeys((file.parent for file in files), declared)
        return by_folder

    def _numbers(self, files: list[Path]) -> Iterator[int]:
        lines = (line for file in files for _, line in self.lines_of(file.as_posix()))
        return (int(float(line.split()[0])) for line in lines if _LINE.fullmatch(line))

    @property
    def classes(self) -> list[str]:
        lists = (sorted(declared.names.items()) for declared in self._declared.values())
        return list(dict.fromkeys(name for names in lists for _, name in names))

    @property
    def skeleton(self) -> Skeleton:
        if not (skeleton := next((one.skeleton for one in self._declared.values()), None)):
            raise UserError(
                f"{self.root}: no YAML file says how many keypoints a line has. Add data.yaml with "
                "`names` and, for 17 points of x, y and visibility, `kpt_shape: [17, 3]`."
            )
        return skeleton

    def parse(self, source: str, image: Path) -> Annotations:
        found, sides = Annotations(), np.array(probe(image)[::-1])
        declared = self._declared.get(Path(source).parent)
        for place, line in self.lines_of(source):
            if not line.startswith("#"):
                limit_boxes(len(found.shapes) + 1, source)
                found.shapes.append(_shape(line, declared, sides, place, found.notes))
        return found


def _members(splits: Splits) -> dict[str, set[Pair]]:
    return {split: set(group) for split, (_, group) in splits.items()}


def _stated(folder: Folder, declared: Declared, split: str, pairs: list[Pair]) -> list[Pair]:
    """The pairs in the folders and lists that a YAML file gives a split; none if one is missing."""
    chosen = []
    for place in declared.places(split):
        if not place:
            return []
        if place.is_dir():
            top = place.relative_to(folder.root)
            labels = Path(*("labels" if part == "images" else part for part in top.parts))
            chosen += [p for p in pairs if p.path.is_relative_to(top if p.image else labels)]
        else:
            chosen += listed(pairs, Lines(place, folder.encoding))
    return chosen


def _nearest(found: list[Declared], label: Path) -> int:
    """Which of several lists of names is the one for a label file."""
    for above in label.parents:
        if len(own := [at for at, one in enumerate(found) if one.file.parent == above]) == 1:
            return own[0]
        if own:
            break
    raise UserError(
        f"{found[0].file} and {found[1].file} name the classes differently. Put each in the folder "
        "of the labels that it numbers, or renumber the labels and keep one."
    )


def _shape(
    line: str, declared: Declared | None, sides: np.ndarray, place: str, notes: list[str]
) -> Shape:
    count = len(declared.skeleton.names) if declared and declared.skeleton else 0
    columns, fields = declared.point_columns if declared else 0, line.split()
    numbers = np.array(fields[1:] if _LINE.fullmatch(line) else [], float)
    rest = numbers[4:]
    triples = len(rest) and len(rest) % 3 == 0 and np.isin(rest[2::3], (0, 1, 2)).all()
    if not count and triples and (len(rest) % 2 or rest.max() == 2):  # keypoints, and no polygon
        count, columns = len(rest) // 3, 3
    if len(rest) == count * columns + 1 if count else len(numbers) % 2:
        if len(numbers) == 5 and _inside(numbers[1:]) and not _inside(numbers[:4]):
            raise BadSample("a confidence seems to come before the box; move it to the end", place)
        notes.append("a line ends in one more number, such as a confidence; that is left out")
        numbers = numbers[:-1]
    if not len(numbers) or count and len(numbers) != 4 + count * columns:
        more = f" and {counted(count, 'keypoint')} of {columns} numbers" * bool(count)
        cause = f"a line is not `class x y width height`{more}, with spaces and decimal points"
        raise BadSample(cause, place)
    corners = numbers[: 4 if count else None].reshape(-1, 2)
    points = numbers[4:].reshape(count, columns) if count else corners
    if max(np.abs(corners).max(), np.abs(points[:, :2]).max()) > _MAX_SHARE:
        cause = "coordinates must be shares of the image's sides, from 0 to 1, not pixels"
        raise BadSample(cause, place)
    shape = Shape(_name(int(float(fields[0])), declared, place))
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


def _inside(box: np.ndarray) -> bool:
    """Whether a centre and a size, as shares, keep to the image, give or take rounding."""
    return bool((np.abs(box[:2] - 0.5) + box[2:] / 2 < 0.52).all())


def _name(number: int, declared: Declared | None, place: str) -> str:
    if declared and number not in declared.names:
        raise UserError(
            f"{place}: class {number} has no name in {declared.file}, which names "
            f"{len(declared.names)}, counted from 0. Add the name there, or correct the labels."
        )
    return declared.names[number] if declared else str(number)
