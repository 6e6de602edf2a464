"""Tags: from a label as it was written to names, and from those to a row of 0 and 1."""

import re
from collections import Counter
from collections.abc import Container
from typing import Any

import numpy as np

from taskkit import BadSample, Context, Sample, Shared, UserError, listing
from taskkit_plugins.vision.labels import class_name, source_of, take_notes

_SEPARATOR = re.compile(r"[,;|，；、]")
_TEXT = re.compile(r"'[^']*'|\"[^\"]*\"")
_PRINTED = re.compile(rf"[\[({{] ?(?:(?:{_TEXT.pattern})[, ]*)+[\])}}]")
_DIGIT = re.compile(r"-?\d(\.0*)?")


def _cells(label: Any) -> list[Any]:
    if isinstance(label, np.ndarray):
        label = label.tolist()
    return list(label) if isinstance(label, list | tuple | set) else [label]


def pieces_of(label: Any, known: Container[str] = ()) -> list[str]:
    """Split a label at commas, semicolons and bars, or as Python or NumPy prints a list.

    A `known` name stays whole.
    """
    pieces = []
    for text in (class_name(cell) for cell in _cells(label) if cell is not None):
        if text in known:
            pieces.append(text)
        elif _PRINTED.fullmatch(text):
            pieces += _TEXT.findall(text)
        else:
            pieces += _SEPARATOR.split(text[1:-1] if _is_bracketed(text) else text)
    bare = (p[1:-1].strip() if _TEXT.fullmatch(p) else p for p in map(str.strip, pieces))
    return list(dict.fromkeys(filter(None, bare)))


def _is_bracketed(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def row_of(label: Any) -> list[int] | None:
    """Read a label of several digits that may be a row of 0 and 1, perhaps with a slip in it."""
    text = " ".join(str(int(cell) if cell in (0, 1) else cell) for cell in _cells(label))
    words = _SEPARATOR.sub(" ", text.strip("[]() ")).split()
    if len(words) < 2 or not all(map(_DIGIT.fullmatch, words)):
        return None
    return [int(float(word)) for word in words]


class TagLabelEncode:
    """Turns `label` into a row of 0 and 1, with a place for each tag."""

    skip_in_prediction, reads_pixels = True, False

    def __init__(self, classes: Shared[list[str]], tags_written_as: Shared[str] = "names") -> None:
        self.names, self.form = classes, tags_written_as
        self._indices = {name: index for index, name in enumerate(classes)}

    def row(self, sample: Sample) -> np.ndarray:
        if "label" not in sample:
            raise UserError("a sample needs `label`: a list of its tags, which may be empty.")
        if self.form == "row" and (bits := row_of(sample["label"])):
            if len(bits) != len(self.names) or not set(bits) <= {0, 1}:
                raise BadSample(
                    f"a row needs a 0 or a 1 for each tag ({len(self.names)} in all); correct it, "
                    "or Global.label_list",
                    source_of(sample),
                )
            return np.array(bits, np.float32)
        names = names_in(sample["label"], self.form, self._indices)
        if unknown := [name for name in names if name not in self._indices]:
            raise BadSample(
                f"a tag is none of the model's ({listing(self.names)}); correct it, or add it to "
                "the training data and to Global.label_list if that is set",
                repr(unknown[0]),
            )
        row = np.zeros(len(self.names), np.float32)
        row[[self._indices[name] for name in names]] = 1
        return row

    def __call__(self, sample: Sample, ctx: Context) -> Sample:
        take_notes(sample, ctx.problems)
        return {**sample, "label": self.row(sample)}


def names_in(label: Any, form: str, known: Container[str] = ()) -> list[str]:
    pieces = pieces_of(label, known)
    if form != "words":
        return pieces
    return [word for piece in pieces for word in ([piece] if piece in known else piece.split())]


def row_length(labels: list[Any]) -> int:
    """Count the places, if most labels are rows of 0 and 1 of one length. Otherwise it is 0."""
    rows = [row_of(label) or () for label in labels if pieces_of(label)]
    lengths = Counter(len(row) for row in rows if row and set(row) <= {0, 1})
    return next((length for length, count in lengths.items() if 2 * count > len(rows)), 0)


def form_of(labels: list[Any], known: Container[str]) -> str:
    """Tell how the labels are written: as a `row` of 0 and 1, `words` between spaces, or `names`.

    Spaces part tags only if nothing else does anywhere. That could also be one tag of two words.
    """
    length = row_length(labels)
    if length and not (length == 2 and "0" in known and "1" in known):
        return "row"
    pieces = [pieces_of(label, known) for label in labels]
    spaced = any(" " in piece and piece not in known for some in pieces for piece in some)
    listed = any(_is_bracketed(str(cell)) for label in labels for cell in _cells(label))
    return "words" if spaced and not listed and max(map(len, pieces)) < 2 else "names"
