"""Labels files: a class name on each line, perhaps with its number or its colour."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from taskkit import Lines, UserError
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.paths import is_image
from taskkit_plugins.vision.formats.base import Reading
from taskkit_plugins.vision.labels.masks import IGNORED, Value, colour_of

_FILE = r"_?(labels?|class(es)?|categories)([ _-]?(names?|map|list|dict|colou?rs?))?\.(txt|csv|tsv)"
_GAP, _NAME = r"[\s,;:]+", r"(?P<name>.*?\S)"
_ID = r"\"?(?P<id>\d{1,9})(?:\.0)?\"?"
_RGB = "(?P<rgb>" + _GAP.join([r"\"?\d{1,3}\"?"] * 3) + ")"
_FORMS = [
    re.compile(_GAP.join(parts))
    for parts in (
        (_ID, _NAME, _RGB),
        (_NAME, _RGB),
        (_RGB, _NAME),
        (_ID, _NAME),
        (_NAME, _ID),
    )
]
_HEADINGS = {
    "id": r"((class|label|category|pixel)[ _]?)?(id|index|value|number)",
    "name": r"((class|label|category)[ _]?)?names?|class(es)?|labels?|category",
    "r": "r|red",
    "g": "g|green",
    "b": "b|blue",
}
_MAX_LINE, _MAX_ROWS = 200, 1000


@dataclass
class Legend:
    """The classes that a data set declares. `numbers` and `colours` may be empty."""

    source: str = ""
    names: list[str] = field(default_factory=list)
    numbers: list[Value] = field(default_factory=list)
    colours: list[Value] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Each name's place from 0, if blank lines take one too."""

    def counted(self, used: Iterable[int]) -> list[int]:
        """Each name's number, given those in use."""
        return numbering(self.source, self.places or list(range(len(self.names))), used)


def numbering(source: str, places: list[int], used: Iterable[int]) -> list[int]:
    """Number the names of a list. The numbers in use settle whether its blank lines count."""
    plain = list(range(len(places)))
    if places in (plain, [2 * at for at in plain]):  # or its line ends were doubled
        return plain
    used = set(used)
    if not used <= set(places):
        return plain
    if used <= set(plain) and any(places[number] != number for number in used):
        raise UserError(
            f"{source}:{next(at for at in plain if places[at] != at) + 1}: this line is blank, and "
            "the labels do not show whether it has a number. Remove it, or write a name there."
        )
    return places


def find_legends(folder: Folder) -> list[Path]:
    """Find the labels file, and any copies of it, as in each split's folder."""
    encoding = folder.encoding
    files = [path for path in folder.named(_FILE, 2) if not _lists_images(path, encoding)]
    for other in files[1:]:
        if read_legend(other, encoding).names != read_legend(files[0], encoding).names:
            raise UserError(
                f"{files[0]} and {other} name different classes. "
                "Remove one, or choose with -o Global.labels_file=FILE."
            )
    return files


def _lists_images(path: Path, encoding: str | None) -> bool:
    lines = Lines(path, encoding)
    return len(lines) > 0 and any(map(is_image, re.split(r"[\s,;\"]+", lines[len(lines) - 1][1])))


def legend_from(labels_file: str | None, encoding: str | None) -> Legend:
    """Read a labels file, if one is named."""
    return read_legend(Path(labels_file).expanduser(), encoding) if labels_file else Legend()


def read_legend(path: Path, encoding: str | None = None) -> Legend:
    rows = [(number, line.rstrip(",;:\t ").lstrip(" ")) for number, line in Lines(path, encoding)]
    blanks = {number: number - at for at, (number, _) in enumerate(rows, 1)}  # above each line
    rows = [(n, line) for n, line in rows if line and line != IGNORED and line[0] != "#"]
    if not rows:
        raise UserError(f"{path} names no classes. Write one name on each line, or remove it.")
    if len(rows) > _MAX_ROWS:
        raise UserError(f"{path}: over the limit of {_MAX_ROWS} lines; list each class once.")
    for number, line in rows:
        if len(line) > _MAX_LINE:
            raise UserError(f"{path}:{number}: too long for a class name. Write one on each line.")
    found = _table(path, rows) or _columns(rows) or {n: {"name": line} for n, line in rows}

    legend = Legend(str(path), places=[at + blanks[number] for at, number in enumerate(found)])
    for number, row in found.items():
        name = row["name"].strip("\"'\t ")
        rgb = [int(part) for part in re.findall(r"\d+", row.get("rgb", ""))]
        if re.search(r"\t|[,;:]\s*\d|^\d+[,;:]", name) or max(rgb, default=0) > 255:
            raise UserError(
                f"{path}:{number}: cannot read this line. Write every line in one form: "
                "`name`, `number name` or `name red green blue`."
            )
        entries: list[tuple[list, Value]] = [(legend.names, name)]
        entries += [(legend.numbers, int(row["id"]))] if "id" in row else []
        entries += [(legend.colours, colour_of(rgb))] if rgb else []
        for column, entry in entries:
            if entry in column:
                raise UserError(f"{path}:{number}: {entry} is listed twice; give each its own.")
            column.append(entry)
    return legend


def _table(path: Path, rows: list[tuple[int, str]]) -> dict[int, dict[str, str]]:
    """The fields by line number, if the first line names the columns."""
    delimiter = max(",;\t", key=rows[0][1].count)
    heading, *body = (next(csv.reader([line], delimiter=delimiter)) for _, line in rows)
    places = {
        role: at
        for at, cell in reversed(list(enumerate(heading)))
        for role, rule in _HEADINGS.items()
        if re.fullmatch(rule, cell.strip(), re.IGNORECASE)
    }
    if "name" not in places or (len(places) == 1 and path.suffix.lower() == ".txt"):
        return {}
    found = {}
    for (number, _), cells in zip(rows[1:], body, strict=True):
        row = {role: "".join(cells[at : at + 1]).strip() for role, at in places.items()}
        for role, cell in row.items():
            if role != "name":
                row[role] = cell = re.sub(r"\.0+$", "", cell)
            if not (cell if role == "name" else cell.isdecimal()):
                raise UserError(
                    f"{path}:{number}: the column {heading[places[role]].strip()} holds {cell!r}. "
                    f"Write a {'name' if role == 'name' else 'whole number'} there."
                )
        coloured = set("rgb") <= set(row)
        found[number] = row | {"rgb": " ".join(row[part] for part in "rgb" if coloured)}
    return found


def _columns(rows: list[tuple[int, str]]) -> dict[int, dict[str, str]]:
    """The fields by line number, if all lines have one form."""
    for form in _FORMS:
        found = {
            n: match.groupdict() for n, line in rows if (match := form.fullmatch(line.strip()))
        }
        # In `class 1`, `class 2` the number is a part of the name.
        numbered = form is _FORMS[-1] and len({row["name"] for row in found.values()}) < len(rows)
        if len(found) == len(rows) and not numbered:
            return found
    return {}


def with_legend(reading: Reading | None, folder: Folder) -> Reading | None:
    """Add the folder's labels file to a reading, unless `Global.labels_file` names one."""
    if not reading:
        return None
    given = folder.keys.get("labels_file")
    files = [Path(given).expanduser().absolute()] if given else find_legends(folder)
    if not files:
        return reading
    if used := reading.used:
        reading = replace(reading, used=lambda: [*files, *used()])
    if given:
        return reading
    splits = {
        split: node | {"labels_file": str(files[0])} for split, node in reading.splits.items()
    }
    description = f"{reading.description}; class names in {folder.shown(files[:1])}"
    return replace(reading, description=description, splits=splits)
