"""A sample is a sentence: its `tokens`, and as many `tags`."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from taskkit import Layout, Sample, Shared, UserError, read_text

_TAG = re.compile(r"O|[BIES]-.+")
_SPLITS = {"train": "train", "dev": "val", "val": "val", "valid": "val", "test": "test"}


class Conll:
    """A token on each line, its tag in the last column, and a blank line after each sentence."""

    def __init__(self, path: Path, encoding: Shared[str | None] = None) -> None:
        self._samples: list[Sample] = []
        lines = enumerate(read_text(path, encoding).split("\n"), 1)
        for filled, group in groupby(lines, lambda line: _holds_token(line[1])):
            if filled:
                rows = list(group)
                pairs = [_parse(text, f"{path}:{number}") for number, text in rows]
                tokens, tags = map(list, zip(*pairs, strict=True))
                meta = {"source": f"{path}:{rows[0][0]}"}
                self._samples.append({"tokens": tokens, "tags": tags, "meta": meta})

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> Sample:
        return self._samples[index]

    def groups(self) -> list[str]:
        """Copies of one sentence stay on one side of a held-out split."""
        return [" ".join(sample["tokens"]) for sample in self._samples]


def _holds_token(line: str) -> bool:
    return bool(line.strip()) and not line.startswith("-DOCSTART-")


def _parse(line: str, source: str) -> tuple[str, str]:
    # Between tabs, a space can be a token.
    columns = line.rstrip().split("\t") if "\t" in line else re.split(" +", line.strip(" "))
    if len(columns) < 2 or not _TAG.fullmatch(columns[-1]):
        raise UserError(
            f"{source}: expected a token and then a tag such as O, B-PER or I-PER "
            f"(E- and S- are read too), but found {line!r:.60}."
        )
    return columns[0], columns[-1]


def find_layout(folder: Path) -> Layout:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and (split := _SPLITS.get(path.name.split(".")[0].lower())):
            if split in files:
                raise UserError(f"{path} and {files[split].name} are both {split} data; keep one.")
            files[split] = path
    if not files:
        raise UserError(f"{folder}: expected CoNLL files named train, dev or test, as train.conll.")
    return Layout(
        f"CoNLL files: {', '.join(path.name for path in files.values())}",
        {split: {"name": "Conll", "path": str(path)} for split, path in files.items()},
    )


class GeneratedSentences:
    """People and places share their made-up names, so only the words around tell them apart."""

    generated = True
    _NAMES = [start + end for start in ("Ka", "Lo", "Mi", "Su") for end in ("ra", "vin", "to")]
    _PHRASES = ["PER said so", "we met PER", "it rained in LOC", "LOC is far", "PER left for LOC"]

    def __init__(self, count: PositiveInt = 1000, seed: NonNegativeInt = 0) -> None:
        self.count, self.seed = count, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng([self.seed, index])
        tokens, tags = [], []
        for word in " and ".join(rng.choice(self._PHRASES, rng.integers(1, 4))).split():
            if word.isupper():
                names = rng.choice(self._NAMES, rng.integers(1, 4)).tolist()
                tokens += names
                tags += [f"B-{word}"] + [f"I-{word}"] * (len(names) - 1)
            else:
                tokens.append(word)
                tags.append("O")
        return {"tokens": tokens, "tags": tags}
