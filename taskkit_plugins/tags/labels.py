"""Tags: from a label as it was written to names, and from those to a row of 0 and 1."""

import re
from typing import Any

import numpy as np

from taskkit import BadSample, Context, Sample, Shared, UserError, listing
from taskkit_plugins.vision.labels import class_name, take_notes

_SEPARATOR = re.compile(r"[,;|]")
_ROW = re.compile(r"[01]([,;| ]+[01])+")


def pieces_of(label: Any) -> list[str]:
    """Split a label at commas, semicolons and bars. Brackets and quotes around a list go."""
    cells = label if isinstance(label, list | tuple | set) else [label]
    texts = (class_name("" if cell is None else cell) for cell in cells)
    pieces = (piece for text in texts for piece in _SEPARATOR.split(text.strip("[]")))
    return list(dict.fromkeys(filter(None, (piece.strip(" '\"") for piece in pieces))))


def row_of(label: Any) -> list[int] | None:
    """Read a label that is only 0s and 1s."""
    if isinstance(label, np.ndarray):
        label = label.tolist()
    cells = label if isinstance(label, list | tuple) else [label]
    text = " ".join(str(int(cell)) if cell in (0, 1) else str(cell) for cell in cells)
    return list(map(int, re.findall("[01]", text))) if _ROW.fullmatch(text.strip("[] ")) else None


class TagLabelEncode:
    """Turns `label` into a row of 0 and 1, with a place for each tag."""

    skip_in_prediction = True

    def __init__(self, classes: Shared[list[str]], tags_written_as: Shared[str] = "names") -> None:
        self.names, self.form = classes, tags_written_as
        self._indices = {name: index for index, name in enumerate(classes)}

    def row(self, sample: Sample) -> np.ndarray:
        if "label" not in sample:
            raise UserError("a sample needs `label`: a list of its tags, which may be empty.")
        if self.form == "row" and (bits := row_of(sample["label"])):
            if len(bits) != len(self.names):
                raise BadSample(
                    f"a row of 0 and 1 has not the {len(self.names)} places of the tags; correct "
                    "it, or Global.label_list"
                )
            return np.array(bits, np.float32)
        names = names_in(sample["label"], self.form)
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


def names_in(label: Any, form: str) -> list[str]:
    pieces = pieces_of(label)
    return [word for piece in pieces for word in piece.split()] if form == "words" else pieces


def form_of(labels: list[Any], known: list[str]) -> str:
    """Tell how the labels are written: as a `row` of 0 and 1, `words` between spaces, or `names`.

    Spaces part tags only if nothing else does anywhere. That could also be one tag of two words.
    """
    rows = [row_of(label) for label in labels]
    if all(rows) and len({len(row or ()) for row in rows}) == 1:
        return "row"
    pieces = list(map(pieces_of, labels))
    spaced = [some[0] for some in pieces if len(some) == 1 and " " in some[0]]
    several = any(len(some) > 1 for some in pieces)
    return "words" if spaced and not several and not set(spaced) & set(known) else "names"
