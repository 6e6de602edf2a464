"""ICDAR's detection labels: a text file per image, with four corners and a text on each line."""

import re
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely

from taskkit import BadSample
from taskkit_plugins.vision.discover.folder import SAMPLED, head
from taskkit_plugins.vision.formats.list_lines import unquoted, word_in
from taskkit_plugins.vision.formats.per_image import PerImageFormat
from taskkit_plugins.vision.labels.annotations import Annotations, Shape, corners_of, limit_polygons
from taskkit_plugins.vision.labels.regions import text_shape
from taskkit_plugins.vision.labels.samples import spread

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
_FLAGGED = re.compile(r'"?([01])(?:\.0)?"?[,;\t](?:"(.*)"|(\D.*))')
_FIFTH = re.compile(r"(0|[1-9]\d{0,5}), ?(0|[1-9]\d{0,5}),(.+)", re.ASCII)
_MAX_TAPER = 4
_SCRIPT = re.compile(r"(Arabic|Bangla|Chinese|Hindi|Japanese|Korean|Latin|Mixed|None|Symbols),")


class ICDARDataSet(PerImageFormat):
    """Images with a `.txt` or `.csv` file each, of lines `x1,y1,x2,y2,x3,y3,x4,y4,text`, or
    ICDAR 2013's `left top right bottom "text"`."""

    title, suffixes = "ICDAR files", (".txt", ".csv")
    holds = "boxes", "polygons"
    expected = "a .txt or .csv per image, with lines of `x1,y1,x2,y2,x3,y3,x4,y4,text`"

    @classmethod
    def recognises(cls, head: str) -> bool:
        lines = list(map(str.strip, head.splitlines()))
        if rows := list(filter(None, map(_LINE.fullmatch, lines))):
            return 2 * sum(map(_is_region, rows[:SAMPLED])) > len(rows[:SAMPLED])
        return any(map(_BOX.fullmatch, lines))

    @cached_property
    def _quoted(self) -> bool:
        """Whether the tool that wrote these files put every text in quotes."""
        files = [self.root / pair.label for pair in self.pairs if pair.label]
        heads = (head(file).splitlines()[:SAMPLED] for file in spread(files, SAMPLED))
        rows = (_LINE.fullmatch(line.strip()) for lines in heads for line in lines)
        texts = [row["text"].strip() for row in rows if row and row["text"]]
        return len(texts) > 1 and all(len(t) > 1 and t[0] == t[-1] == '"' for t in texts)

    def parse(self, source: str, image: Path) -> Annotations:
        text = self.text_of(source)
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
        texts, notes = _texts(rows, source.lower().endswith(".csv"), self._quoted)
        flagged = [_FLAGGED.fullmatch(text) for text in texts]
        if all(flagged) and (len(texts) > 1 or '"' in "".join(texts)):  # as in RCTW-17
            texts = [
                "###" if row[1] == "1" else row[2] or row[3] or "" for row in filter(None, flagged)
            ]
        found = Annotations(notes=notes)
        for row, words in zip(rows, texts, strict=True):
            outline = _corners(row)
            if (fifth := _FIFTH.fullmatch(words)) and _is_corner(outline, fifth):
                notes.append("a text starts with what fits as a fifth corner, and is read as one")
                outline, words = np.vstack([outline, [int(fifth[1]), int(fifth[2])]]), fifth[3]
            found.shapes.append(text_shape(words, outline))
        return found


def _corners(row: re.Match[str]) -> np.ndarray:
    cells = row["corners"].split(row["gap"])
    return np.reshape([float(cell.strip('" ')) for cell in cells], (4, 2))


def _is_region(row: re.Match[str]) -> bool:
    """Whether a line has words, or else corners whose opposite sides are of like lengths.

    Other formats, such as VisDrone's and MOT's, have as many numbers: a box, a class and flags.
    """
    if re.search(r"[^-\d\s.,;]", row["text"] or ""):
        return True
    corners = _corners(row)
    sides = np.hypot(*(corners - np.roll(corners, 1, axis=0)).T)
    return bool((sides <= _MAX_TAPER * np.roll(sides, 2)).all())


def _is_corner(quad: np.ndarray, fifth: re.Match[str]) -> bool:
    """Whether two numbers are a point near the quad, which makes a simple polygon with it."""
    point = np.array([int(fifth[1]), int(fifth[2])])
    near = (np.abs(point - quad.mean(axis=0)) < 2 * np.ptp(quad, axis=0)).all()
    return bool(near and shapely.is_valid(shapely.Polygon([*quad, point])))


def _box_region(box: re.Match[str]) -> Shape:
    return text_shape(word_in(box[5]), corners_of(list(map(float, box.groups()[:4]))))


def _texts(rows: list[re.Match[str]], is_csv: bool, quoted: bool) -> tuple[list[str], list[str]]:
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
    by_spreadsheet = is_csv or quoted or any('"' in row["corners"] for row in rows)
    return [unquoted(text, by_spreadsheet) for text in texts], notes
