"""ICDAR's detection labels: a text file per image, with four corners and a text on each line."""

import re
from pathlib import Path

import numpy as np

from taskkit import BadSample
from taskkit_plugins.vision.formats.list_lines import unquoted, word_in
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, limit_polygons
from taskkit_plugins.vision.labels.regions import text_shape

_NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:[eE][-+]?\d{1,3})?"
_CELL = rf' {{0,9}}"?{_NUMBER}"? {{0,9}}'
_LINE = re.compile(
    rf"(?P<corners>{_CELL}(?P<gap>[,;\t])(?:{_CELL}(?P=gap)){{6}}{_CELL})(?:(?P=gap)(?P<text>.*))?",
    re.ASCII,
)
_BOX = re.compile(
    r"[,;\t ]{1,9}".join([f'(?:" ?)?({_NUMBER})"?'] * 4) + r'(?:[,;\t]|(?= ))( *".*")[,;\t ]*',
    re.ASCII,
)
_MORE_POINTS = re.compile(rf"(?:{_CELL}[,;\t]){{4}}", re.ASCII)
_HEADING = re.compile(r'"?x_?[01]"? *[,;\t] *"?y_?[01]|sep=.$', re.IGNORECASE)
_SCRIPT = re.compile(r"(Arabic|Bangla|Chinese|Hindi|Japanese|Korean|Latin|Mixed|None|Symbols),")


class ICDARDataSet(PerImageFormat):
    """Images with a `.txt` or `.csv` file each, of lines `x1,y1,x2,y2,x3,y3,x4,y4,text`, or
    ICDAR 2013's `left top right bottom "text"`."""

    title, suffixes = "ICDAR files", (".txt", ".csv")
    holds = "boxes", "polygons"
    expected = "a .txt or .csv per image, with lines of `x1,y1,x2,y2,x3,y3,x4,y4,text`"

    @staticmethod
    def recognises(head: str) -> bool:
        lines = list(map(str.strip, head.splitlines()))
        return any(form.fullmatch(line) for form in (_LINE, _BOX) for line in lines)

    def parse(self, text: str, source: str, image: Path) -> Annotations:
        limit_polygons(len(re.findall(r"(?m)^[^\d\n]{0,12}\d", text)), 4, source)
        lines = text.split("\n")
        quads = any(_LINE.fullmatch(line.lstrip()) for line in lines)
        boxes = not quads and any(_BOX.fullmatch(line.strip()) for line in lines)
        rows: list[re.Match[str]] = []
        for number, line in enumerate(lines, 1):
            if not line.strip(",; \t\xa0") or (not rows and _HEADING.match(line.strip())):
                continue
            row, place = (_BOX if boxes else _LINE).fullmatch(line.lstrip()), f"{source}:{number}"
            if not row:
                form = 'left top right bottom "text"' if boxes else "x1,y1,x2,y2,x3,y3,x4,y4,text"
                cause = f"a line is not `{form}`; correct or remove it"
                raise BadSample(cause, place)
            if not boxes and _MORE_POINTS.match(row["text"] or ""):
                cause = "a line has over four corners; give such polygons in a label list"
                raise BadSample(cause, place)
            rows.append(row)
        if boxes:
            return Annotations(list(map(_box_region, rows)))
        texts, notes = _texts(rows, source.lower().endswith(".csv"))
        cells = [
            float(cell.strip('" ')) for row in rows for cell in row["corners"].split(row["gap"])
        ]
        return Annotations(list(map(text_shape, texts, np.reshape(cells, (-1, 4, 2)))), notes=notes)


def _box_region(box: re.Match[str]) -> Shape:
    left, top, right, bottom = map(float, box.groups()[:4])
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return text_shape(word_in(box[5]), corners)


def _texts(rows: list[re.Match[str]], is_csv: bool) -> tuple[list[str], list[str]]:
    """The texts, and notes. Each is the rest of its line, unless the whole file shows padding."""
    texts, notes = [(row["text"] or "").strip() for row in rows], []
    gap = rows[0]["gap"] if rows else ","
    padded = sum(text.endswith(gap) for text in texts)
    even = len({text.count(gap) for text in texts}) == 1
    if padded >= 2 and even and (is_csv or len(texts) > 2):
        texts = [text.rstrip(gap) for text in texts]
        notes.append("a spreadsheet padded the lines to one width; the empty cells are removed")
    if texts and all(map(_SCRIPT.match, texts)):
        texts = [text.partition(",")[2] for text in texts]
        notes.append("each text follows the name of its script, as in MLT; the names are removed")
    by_spreadsheet = is_csv or any('"' in row["corners"] for row in rows)
    return [unquoted(text, by_spreadsheet) for text in texts], notes
