"""Labels files: a class name on each line, perhaps with its number or its colour."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from taskkit import Lines, UserError
from taskkit_plugins.seg.masks import Value, colour_of
from taskkit_plugins.vision.paths import is_image, walk

_FILE = re.compile(
    r"_?(labels?|class(es)?|categories)([ _-]?(names?|map|list|dict|colou?rs?))?\.(txt|csv|tsv)",
    re.IGNORECASE,
)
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
_HEADING = re.compile(r"(class|label|category)?[ _]?(names?)?|classes|labels", re.IGNORECASE)
_MAX_LINE = 200
IGNORED = "__ignore__"


@dataclass
class Legend:
    """The classes that a data set declares. `numbers` and `colours` may be empty."""

    source: str = ""
    names: list[str] = field(default_factory=list)
    numbers: list[Value] = field(default_factory=list)
    colours: list[Value] = field(default_factory=list)


def find_legend(folder: Path, encoding: str | None) -> Path | None:
    """The labels file under `folder`. Copies of one, as in each split's folder, are no tie."""
    files = [parent / n for parent, names in walk(folder, 2) for n in names if _FILE.fullmatch(n)]
    files = [path for path in files if not _lists_images(path, encoding)]
    for other in files[1:]:
        if read_legend(other, encoding).names != read_legend(files[0], encoding).names:
            raise UserError(
                f"{files[0]} and {other} name different classes. "
                "Remove one, or choose with -o Global.labels_file=FILE."
            )
    return files[0] if files else None


def _lists_images(path: Path, encoding: str | None) -> bool:
    lines = Lines(path, encoding)
    return len(lines) > 0 and any(map(is_image, re.split(r"[\s,;\"]+", lines[len(lines) - 1][1])))


def read_legend(path: Path, encoding: str | None = None) -> Legend:
    rows = [(number, line.strip().strip(",;:\t ")) for number, line in Lines(path, encoding)]
    rows = [(n, line) for n, line in rows if line and line != IGNORED and line[0] != "#"]
    if not rows:
        raise UserError(f"{path} names no classes. Write one name on each line, or remove it.")
    for number, line in rows:
        if len(line) > _MAX_LINE:
            raise UserError(f"{path}:{number}: too long for a class name. Write one on each line.")
    found = _columns(rows)
    if not found:
        heading = len(rows) > 2 and path.suffix.lower() != ".txt" and _HEADING.fullmatch(rows[0][1])
        found = {number: {"name": line} for number, line in rows[bool(heading) :]}

    legend = Legend(str(path))
    for number, row in found.items():
        name = row["name"].strip("\"' ")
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


def _columns(rows: list[tuple[int, str]]) -> dict[int, dict[str, str]]:
    """The fields by line number, if all lines have one form, after any heading without digits."""
    if len(rows) > 2 and re.fullmatch(r"\D+[,;\t]\D+|(id|index|name) \D+", rows[0][1], re.I):
        rows = rows[1:]
    for form in _FORMS:
        found = {n: match.groupdict() for n, line in rows if (match := form.fullmatch(line))}
        # In `class 1`, `class 2` the number is a part of the name.
        numbered = form is _FORMS[-1] and len({row["name"] for row in found.values()}) < len(rows)
        if len(found) == len(rows) and not numbered:
            return found
    return {}
