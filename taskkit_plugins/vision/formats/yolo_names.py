"""What a YOLO data set declares in its YAML file or its lists of names."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from taskkit import Lines, UserError, read_text
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.paths import tidy
from taskkit_plugins.vision.formats.base import FAULTS
from taskkit_plugins.vision.labels.annotations import MAX_POINTS, Skeleton

NAME_LISTS = r"(_?classes|labels|names)\.txt|.*\.(names|labels)"
DEPTH = 3


class Declared(NamedTuple):
    """What one such file says."""

    file: Path
    names: dict[int, str]
    """By number. In a list, that is the line's number less one, blank lines included."""
    skeleton: Skeleton | None = None
    point_columns: int = 0
    splits: dict[str, list[str]] = {}
    """The folders or lists of each split, as written."""

    def places(self, split: str) -> list[Path | None]:
        """The split's folders and lists, or None for one that is not there.

        They were written for another machine or working folder, so the longest tail counts.
        """
        found = []
        for written in self.splits.get(split, []):
            parts = [part for part in tidy(written).split("/") if part not in ("", ".", "..")]
            tails = (self.file.parent.joinpath(*parts[start:]) for start in range(len(parts)))
            found.append(next(filter(Path.exists, tails), None))
        return found


def find_declared(folder: Folder) -> list[Declared]:
    """Read the folder's YAML files with `names`, or failing those, its lists of names."""
    files = folder.named(r".*\.ya?ml", DEPTH)
    return list(filter(None, (read_yaml(file, folder.encoding) for file in files))) or [
        Declared(file, {number - 1: line.strip() for number, line in Lines(file, folder.encoding)})
        for file in folder.named(NAME_LISTS, DEPTH)
    ]


def read_yaml(file: Path, encoding: str | None) -> Declared | None:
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
        skeleton, columns = _pose(content) if "kpt_shape" in content else (None, 0)
        remedy = "the splits; give `train` and `val` a folder each, or a list of them"
        given = {split: content[split] for split in ("train", "val", "test") if content.get(split)}
        splits = {
            s: [at] if isinstance(at, str) else list(map(tidy, at)) for s, at in given.items()
        }
    except (yaml.YAMLError, *FAULTS):
        raise UserError(f"{file}: cannot read {remedy}.") from None
    return Declared(file, names, skeleton, columns, splits) if names else None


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
