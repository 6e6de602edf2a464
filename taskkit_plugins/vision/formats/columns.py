"""Tables with named columns: CSV and TSV files, and Hugging Face's `metadata.jsonl`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from taskkit import BadSample, UserError, listing, log, read_text
from taskkit_plugins.vision.discover.folder import SAMPLED, Folder, head
from taskkit_plugins.vision.discover.paths import is_image, stem_of
from taskkit_plugins.vision.discover.splits import split_of
from taskkit_plugins.vision.formats.base import FAULTS
from taskkit_plugins.vision.formats.document import DocumentFormat, Entry
from taskkit_plugins.vision.formats.rows import Row, read_rows
from taskkit_plugins.vision.images import probe
from taskkit_plugins.vision.labels.annotations import Annotations, Shape
from taskkit_plugins.vision.labels.outlines import UNTURNED


def _named(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("_", "[ _.-]?"), re.IGNORECASE)


CLASS_COLUMN = _named("(labels?|class(es)?|category|target)(_(name|id))?")
TEXT_COLUMN = _named("text|transcription|transcript|words?|utf8_string")
_ID = _named("(image|img|file|photo)(_(id|name|path))?|id(_code)?|name|path")
_SPLIT = _named("split|subset|(data_)?set|partition")
_OTHER = _named("|unnamed: 0|index|id|(image_)?(width|height)")
_RUNS = _named("encoded_pixels|rle.*|region_shape_attributes")
_CONFIDENCE, _TURN = _named("confidence"), _named("angle|rotation|theta")
_CROWD, _DIFFICULT = _named("is_crowd|is_group_of"), _named("(is_)?difficult")
_TAG_COLUMN = _named("tags?(_names?)?")
_YES = _named(r"1([.,]0*)?(e[-+]?0+)?|true|yes|x")
_NO = _named(r"0([.,]0*)?(e[-+]?0+)?|false|no")
_MISSING = "NaN"
_EDGES = [
    _named(f"(bbox_|roi_)?({names})")
    for names in ("x_min|x_?1|left", "y_min|y_?1|top", "x_max|x_?2|right", "y_max|y_?2|bottom")
]


def pick_column(file: Path, names: list[str], usual: re.Pattern[str], chosen: str | None) -> str:
    """The column that holds the labels: the chosen one, the only one, or the one named so."""
    fitting = [name for name in names if name == chosen or not chosen and usual.fullmatch(name)]
    if len(fitting := fitting or ([] if chosen else names)) != 1:
        raise UserError(
            f"{file}: which of its columns {listing(names)} holds the labels? Name it, as in "
            f"-o Global.label_column={(fitting or names or ['NAME'])[0]!r}"
        )
    if others := [name for name in names if name != fitting[0]]:
        log.info(f"{file.name}: the labels are in the column {fitting[0]}, not {listing(others)}.")
    return fitting[0]


def _first(pattern: re.Pattern[str], names: Iterable[str]) -> str | None:
    return next(filter(pattern.fullmatch, names), None)


def _number(row: Row, column: re.Pattern[str], default: float) -> float:
    """The number in a column that a table may lack."""
    with suppress(ValueError):
        return _float(row.get(_first(column, row) or "\0", ""))
    return default


def _float(cell: object) -> float:
    return float(str(cell).lower().replace(",", ".").replace("true", "1"))


def _cell(row: Row, column: str) -> str:
    return "" if row.get(column) is None else str(row[column])


def _says(answer: re.Pattern[str], row: Row, column: str) -> bool:
    return bool(answer.fullmatch(_cell(row, column)))


def _image_column(rows: list[Row]) -> str | None:
    """The first column of images' names, or else one whose heading says that it holds ids."""
    some = rows[:SAMPLED]
    for name in some[0] if some else ():
        if 2 * sum(is_image(str(row.get(name))) for row in some) > len(some):
            return name
    named = [name for name in (some[0] if some else ()) if _ID.fullmatch(name)]
    return max(named, key=lambda name: name.lower().startswith(("im", "file")), default=None)


def _edges(row: Row) -> list[str]:
    found = [_first(edge, row) for edge in _EDGES]
    return list(filter(None, found)) if all(found) and not _first(_named("x_?3"), row) else []


class _Table(DocumentFormat):
    suffixes = ".csv", ".tsv", ".txt", ".jsonl"
    one_row_each = False

    @classmethod
    def fits(cls, row: Row) -> bool:
        """Whether a table with these columns holds what the view takes."""
        raise NotImplementedError

    @classmethod
    def _top(cls, file: Path) -> list[Row]:
        with suppress(UserError, *FAULTS):
            text = head(file, 1 << 16)
            return read_rows(file, text.rpartition("\n")[0] if len(text) > 1 << 13 else text)
        return []

    @classmethod
    def claims(cls, file: Path) -> bool:
        if not file.name.lower().endswith(cls.suffixes) or "submission" in file.name.lower():
            return False
        if file.suffix.lower() == ".txt" and "\t" not in head(file):  # most are lists or labels
            return False
        rows = cls._top(file)
        return _image_column(rows) is not None and not _first(_RUNS, rows[0]) and cls.fits(rows[0])

    @classmethod
    def files(cls, folder: Folder) -> list[Path]:
        """The tables that name images. One of ids must name some that are there."""

        def names_images(file: Path) -> bool:
            rows = cls._top(file)[:SAMPLED]
            names = [str(row.get(_image_column(rows) or "")) for row in rows]
            return any(is_image(n) or stem_of(n) in folder.by_stem(folder.root) for n in names)

        def columns(file: Path) -> set[str]:
            names = cls._top(file)[0]
            return {n for n in names if not (_OTHER.fullmatch(n) or _SPLIT.fullmatch(n))}

        def lacks_labels(file: Path) -> bool:
            """A contest's test table has the training table's columns, but for the labels."""
            own = columns(file)
            named = _first(CLASS_COLUMN, own) or _first(TEXT_COLUMN, own)
            is_test = split_of(file.relative_to(folder.root)) == "test"
            return is_test and not named and any(own < columns(other) for other in files)

        files = list(filter(names_images, super().files(folder)))
        blind = list(filter(lacks_labels, files))
        folder.passed.setdefault("lacks columns that the training table has", []).extend(blind)
        return [file for file in files if file not in blind]

    @classmethod
    def search(cls, root: Path, name: str, folder: Folder) -> Path | None:
        """Find an id, or a bare name, if just one image under `root` has it."""
        found = folder.by_stem(root).get(stem_of(name), [])
        found = [path for path in found if path.parent.as_posix().endswith(name.rpartition("/")[0])]
        return found[0] if len(found) == 1 else None

    def load(self) -> list[Entry]:
        self._rows = read_rows(self.path, read_text(self.path, self.encoding))
        if (image := _image_column(self._rows)) is None:
            raise UserError(f"{self.path}: no column names images. Name that column `image`.")
        split = _first(_SPLIT, self._rows[0])
        taken = [image, split, *_edges(self._rows[0])]
        self._columns = [n for n in self._rows[0] if n not in taken and not _OTHER.fullmatch(n)]
        entries: dict[object, Entry] = {}
        for at, row in enumerate(self._rows):
            entry = Entry(str(row.get(image, "")), [], str(row.get(split or "", "")) * bool(split))
            entries.setdefault(at if self.one_row_each else entry.name, entry).labels.append(row)
        return list(entries.values())


class LabelTable(_Table):
    """A table with a column of images, and one of classes or texts, or a column of 0 and 1 for
    each class."""

    title, holds = "a table of labels", ("tags", "text")

    @property
    def one_row_each(self) -> bool:  # type: ignore[override]
        return "text" in self.view.uses

    @classmethod
    def fits(cls, row: Row) -> bool:
        placed = "objects" in row or "text" in cls.view.uses and _edges(row)
        return not placed and sum(not _OTHER.fullmatch(n) or n.lower() == "id" for n in row) > 1

    @cached_property
    def _one_hot(self) -> list[str]:
        """The columns of 0 and 1, if they are the classes."""
        named = _first(CLASS_COLUMN, self._columns) or _first(_TAG_COLUMN, self._columns)
        if self.one_row_each or self.label_column or named:
            return []
        rows = self._rows
        cells = {name: {_cell(row, name) for row in rows} for name in self._columns}
        marked = [n for n in cells if any(_YES.fullmatch(c) or _NO.fullmatch(c) for c in cells[n])]
        # An empty cell is a no, unless the table has another way to say that.
        spelt_out = any(_NO.fullmatch(cell) for name in marked for cell in cells[name])
        odd = {
            name: {c for c in some if not (_YES.fullmatch(c) or _NO.fullmatch(c))}
            - (set() if spelt_out and name in marked else {""})
            for name, some in cells.items()
        }
        names = [name for name in marked if not odd[name]]
        others = [name for name in cells if odd[name]]
        one_each = all(sum(_says(_YES, row, name) for name in names) == 1 for row in rows)
        if len(names) > 1 and (one_each or not others):
            return names
        if len(marked) > 1:
            at = next(row for row in rows if _cell(row, others[0]) in odd[others[0]])
            raise UserError(
                f"{self.path}: it seems to have a column of 0 and 1 for each class, but "
                f"{at.get(_image_column(rows) or '')} has {_cell(at, others[0])!r} under "
                f"{others[0]}. Write 0 or 1 there, or remove that column. If one column holds the "
                f"labels, name it, as in -o Global.label_column={others[0]!r}"
            )
        return []

    @property
    def classes(self) -> list[str]:
        """The headings of those columns that some image has a 1 in."""
        return [n for n in self._one_hot if any(_says(_YES, row, n) for row in self._rows)]

    @cached_property
    def _column(self) -> str:
        texts = self.one_row_each and _first(TEXT_COLUMN, self._columns)
        usual = TEXT_COLUMN if texts else CLASS_COLUMN
        if not (self.one_row_each or _first(usual, self._columns)):
            usual = _TAG_COLUMN
        return pick_column(self.path, self._columns, usual, self.label_column)

    def annotations(self, labels: list[Row], image: Path, source: str) -> Annotations:
        if self._one_hot:
            return Annotations(
                tags=[n for row in labels for n in self._one_hot if _says(_YES, row, n)]
            )
        # Open Images lists the classes that an image was found not to show, too.
        shown = [row for row in labels if self.one_row_each or _number(row, _CONFIDENCE, 1)]
        if not shown:
            raise BadSample("an image's every label has a confidence of 0; give it a class", source)
        cells = [row.get(self._column) for row in shown]
        values = [value for cell in cells for value in (cell if isinstance(cell, list) else [cell])]
        tags = ["" if value is None else str(value) for value in values]
        if self.one_row_each:
            return Annotations(text=" ".join(tags))
        notes = [f"a label is {_MISSING}, which is taken for an empty cell"] * tags.count(_MISSING)
        return Annotations(notes=notes, tags=[tag for tag in tags if tag != _MISSING])


class BoxTable(_Table):
    """A table with a row per box, in the columns `xmin`, `ymin`, `xmax` and `ymax`; or
    `metadata.jsonl` with `objects`, whose `bbox` are left, top, width and height."""

    title, holds = "a table of boxes", ("boxes",)

    @classmethod
    def fits(cls, row: Row) -> bool:
        return bool(_edges(row)) or isinstance(row.get("objects"), dict)

    @cached_property
    def _column(self) -> str | None:
        names = [name for name in self._columns if not TEXT_COLUMN.fullmatch(name)]
        return pick_column(self.path, names, CLASS_COLUMN, self.label_column) if names else None

    def annotations(self, labels: list[Row], image: Path, source: str) -> Annotations:
        found, edges = Annotations(), _edges(self._rows[0])
        text = _first(TEXT_COLUMN, self._columns)
        for row in labels:
            if not edges:
                objects = row["objects"]
                names = objects[_first(_named("categor(y|ies)|labels?"), objects)]
                for name, (left, top, across, down) in zip(names, objects["bbox"], strict=True):
                    found.shapes.append(
                        Shape(str(name), box=[left, top, left + across, top + down])
                    )
            # An image without objects has empty cells.
            elif any(row.get(edge) and row[edge] != _MISSING for edge in edges):
                name = str(row[self._column]) if self._column else "object"
                box = [_float(row[edge]) for edge in edges]
                shape = Shape(name, row[text] if text else None, box)
                shape.crowd, shape.difficult = (
                    _number(row, c, 0) == 1 for c in (_CROWD, _DIFFICULT)
                )
                found.shapes.append(shape)
                found.notes += [UNTURNED] * bool(_number(row, _TURN, 0))
        if found.shapes and all(max(shape.box or ()) <= 1 for shape in found.shapes):
            height, width = probe(image)  # they are shares of its sides
            for shape in found.shapes:
                shape.box = [
                    a * b for a, b in zip(shape.box or (), [width, height] * 2, strict=True)
                ]
        return found
