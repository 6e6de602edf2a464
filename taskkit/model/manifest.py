"""The export folder: a graph, and a manifest that makes it stand alone."""

import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from taskkit.components import Node
from taskkit.errors import UserError
from taskkit.files import crc_of
from taskkit.model.card import FORMAT, ModelCard

MANIFEST = "export.json"
GRAPH_FILES = {"onnx": ("model.onnx",), "paddle": ("model.json", "model.pdiparams")}
_AGAIN = "If it was copied, copy the whole folder again."


@dataclass
class Input:
    name: str
    dtype: str
    shape: list[int | None]
    """None stands for any length."""

    def __str__(self) -> str:
        sizes = ", ".join("any" if size is None else str(size) for size in self.shape)
        return f"{self.name} {self.dtype} [{sizes}]"


class Manifest(ModelCard, frozen=True):
    """The card of an export. Its graph has any edits built in."""

    edits: list[Node] = Field([], exclude=True)
    files: dict[str, int]
    verified: Node
    int8: Node | None = None
    graph: str
    inputs: list[Input]
    outputs: list[str]
    versions: dict[str, str]


def write_manifest(folder: Path, card: Manifest) -> None:
    """Write the card with the graph's present sizes and checksums, and the long config last."""
    sizes = {name: (folder / name).stat().st_size for name in GRAPH_FILES[card.graph]}
    checksums = {name: crc_of(folder / name) for name in sizes}
    fields = card.model_dump() | {"format": FORMAT, "files": sizes, "checksums": checksums}
    first = {key: fields[key] for key in ["format", *Manifest.__annotations__] if key in fields}
    (folder / MANIFEST).write_text(json.dumps(first | fields, indent=1, default=str) + "\n")


def read_manifest(folder: Path) -> Manifest:
    try:
        header = dict(json.loads((folder / MANIFEST).read_bytes()))
    except (OSError, TypeError, ValueError, RecursionError) as error:
        raise UserError(
            f"{folder / MANIFEST}: not a readable manifest ({error}). {_AGAIN}"
        ) from None
    card = Manifest.read(header, folder, "export", f"Restore its {MANIFEST}, or export it again.")
    if card.graph not in GRAPH_FILES:
        known = " or ".join(GRAPH_FILES)
        raise UserError(f"{folder / MANIFEST}: the graph is not {known}. Upgrade taskkit.")
    for file in map(folder.joinpath, GRAPH_FILES[card.graph]):
        whole = file.is_file() and file.stat().st_size == card.files.get(file.name)
        if not (whole and card.is_intact(file.name, crc_of(file))):
            raise UserError(f"{file} is missing, or is not the file exported. {_AGAIN}")
    return card
