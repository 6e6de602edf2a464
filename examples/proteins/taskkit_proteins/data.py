"""A sample has a `sequence`, and any of `labels` (a letter per residue), `label` and `target`."""

import csv
import io
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from taskkit import Layout, Node, Sample, Shared, UserError, counted, read_text

AMINO_ACIDS = "ACDEFGHIKLMNPQRSTVWY"
UNKNOWN_LABEL = "."
Split = Literal["train", "val", "test"]


def truth_in(fields: Sample, key: str) -> Any:
    """A field of a sample or a batch, which data for another head would lack."""
    if key not in fields:
        raise UserError(f"the data has no `{key}`; choose data and a head that fit each other.")
    return fields[key]


@dataclass
class Record:
    name: str
    source: str
    notes: dict[str, str] = field(default_factory=dict)
    """The header's KEY=value words, with their keys in lower case."""
    text: str = ""


def read_fasta(path: Path, encoding: str | None) -> dict[str, Record]:
    records: dict[str, Record] = {}
    record = None
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        source = f"{path}:{number}"
        if line.startswith(">"):
            name, *words = line[1:].split() or [""]
            if name in records:
                raise UserError(f"{source}: '{name}' repeats {records[name].source}; rename one.")
            notes = {key.lower(): value for key, _, value in (w.partition("=") for w in words)}
            record = records[name] = Record(name, source, notes)
        elif record:
            record.text += "".join(line.split())
        elif line.strip():
            raise UserError(f"{source}: expected a FASTA header, such as >name.")
    if not records:
        raise UserError(f"{path}: holds no sequences.")
    return records


def _split_of(notes: dict[str, str], source: str) -> str:
    """FLIP's way: `set` is train or test, and `validation` marks a part of train."""
    name = notes.get("set", "train").lower()
    if name not in ("train", "val", "test"):
        raise UserError(f"{source}: the set is '{name}'; write train, val or test.")
    return "val" if name == "train" and notes.get("validation", "").lower() == "true" else name


class _Listed:
    def __init__(self, samples: list[tuple[str, Sample]], split: Split | None) -> None:
        self.sizes = Counter(name for name, _ in samples)
        self._samples = [sample for name, sample in samples if split in (None, name)]

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Sample:
        return self._samples[index]

    def groups(self) -> list[str]:
        """Copies of one sequence stay on one side of a held-out split."""
        return [sample["sequence"] for sample in self._samples]


class Fasta(_Listed):
    """Sequences, with files of the same names and lengths for `labels` and a 0/1 `mask`."""

    def __init__(
        self,
        sequences: Path,
        labels: Path | None = None,
        mask: Path | None = None,
        split: Split | None = None,
        encoding: Shared[str | None] = None,
    ) -> None:
        others = {path: read_fasta(path, encoding) for path in (labels, mask) if path}

        def partner(path: Path, record: Record) -> Record:
            if not (other := others[path].get(record.name)):
                raise UserError(f"{record.source}: {path} lacks {record.name}; add or remove it.")
            if len(other.text) != len(record.text):
                raise UserError(
                    f"{other.source}: {len(other.text)} letters for the {len(record.text)} "
                    f"residues of {record.name}; give one for each."
                )
            return other

        samples = []
        for record in read_fasta(sequences, encoding).values():
            sample: Sample = {"sequence": record.text, "meta": {"source": record.source}}
            notes = record.notes
            if labels:
                found = partner(labels, record)
                sample["labels"], notes = found.text, notes | found.notes
            if labels and mask:
                sample["labels"] = _masked(sample["labels"], partner(mask, record))
            samples.append((_split_of(notes, record.source), sample))
        super().__init__(samples, split)


def _masked(labels: str, mask: Record) -> str:
    if set(mask.text) - {"0", "1"}:
        raise UserError(f"{mask.source}: a mask holds only 1 (labelled) and 0 (not labelled).")
    pairs = zip(labels, mask.text, strict=True)
    return "".join(label if bit == "1" else UNKNOWN_LABEL for label, bit in pairs)


class Table(_Listed):
    """A CSV file with the columns `sequence`, and `target` (a number) or `label` (a class)."""

    def __init__(
        self, path: Path, split: Split | None = None, encoding: Shared[str | None] = None
    ) -> None:
        reader = csv.reader(io.StringIO(read_text(path, encoding)))
        columns = [name.strip().lower() for name in next(reader, [])]
        if "sequence" not in columns:
            raise UserError(f"{path}:1: no column is named sequence; found {', '.join(columns)}.")
        samples = []
        for cells in filter(None, reader):
            source = f"{path}:{reader.line_num}"
            if len(cells) != len(columns):
                found = counted(len(cells), "cell")
                raise UserError(f"{source}: {found}; give one for each column.")
            row = dict(zip(columns, map(str.strip, cells), strict=True))
            sample: Sample = {key: row[key] for key in ("sequence", "label") if key in row}
            if "target" in row:
                sample["target"] = _number(row["target"], source)
            samples.append((_split_of(row, source), sample | {"meta": {"source": source}}))
        super().__init__(samples, split)


def _number(text: str, source: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(
            f"{source}: the target '{text}' is no number. Classes go in a column named label."
        )
    return value


def find_layout(folder: Path, encoding: str | None) -> Layout:
    def visible(pattern: str) -> list[Path]:
        return [path for path in sorted(folder.glob(pattern)) if not path.name.startswith(".")]

    tables, files = visible("*.csv"), {path.stem: path for path in visible("*.fasta")}
    paths: dict[str, Path] = {key: files.pop(key) for key in ("sequences", "mask") if key in files}
    node: Node
    if "sequences" in paths and len(files) <= 1:
        paths |= dict(zip(["labels"], files.values(), strict=False))
        data: _Listed = Fasta(
            paths["sequences"], paths.get("labels"), paths.get("mask"), encoding=encoding
        )
        node = {"name": "Fasta"}
    elif len(tables) == 1:
        paths = {"path": tables[0]}
        data, node = Table(tables[0], encoding=encoding), {"name": "Table"}
    else:
        raise UserError(
            f"{folder}: expected one CSV file, or sequences.fasta with at most one more FASTA "
            "file of labels and a mask.fasta. For other files, set Train.dataset in the config."
        )
    node |= {key: str(path) for key, path in paths.items()}
    sizes = ", ".join(f"{count} {split}" for split, count in data.sizes.items())
    return Layout(
        f"{', '.join(path.name for path in paths.values())} ({sizes})",
        {split: node | {"split": split} for split in data.sizes},
    )


class GeneratedProteins:
    """Runs of helix, strand and coil, each rich in its own residues. `target` is the share of
    helix, and `label` the commonest state."""

    generated = True
    _FAVOURED = {"H": "AELMQKR", "E": "VIYFWTC", "C": "GPNDSH"}

    def __init__(self, count: PositiveInt = 1000, seed: NonNegativeInt = 0) -> None:
        self.count, self.seed = count, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        sequence = labels = ""
        for state in ("HEC"[number] for number in rng.integers(3, size=rng.integers(3, 7))):
            letters = self._FAVOURED[state] * 12 + AMINO_ACIDS
            picks = rng.integers(len(letters), size=rng.integers(5, 13))
            sequence += "".join(letters[pick] for pick in picks)
            labels += state * len(picks)
        label, target = max("HEC", key=labels.count), labels.count("H") / len(labels)
        return {"sequence": sequence, "labels": labels, "label": label, "target": target}
