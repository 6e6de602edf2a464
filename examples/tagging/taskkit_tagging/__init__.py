"""Sequence tagging: a BiGRU under a CRF, scored by chunk F1."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from taskkit import Dataset, Layout, Lines, Sample, Shared, Task, UserError
from taskkit_tagging.data import find_layout


def _in(module: str, *names: str) -> dict[str, str]:
    return {name: f"taskkit_tagging.{module}:{name}" for name in names}


class Tagging(Task):
    """Sequence tagging: finds named chunks, such as people and places, in text."""

    contract = 1
    configs = Path(__file__).parent / "configs"
    components = {
        "dataset": _in("data", "Conll", "GeneratedSentences"),
        "transform": _in("transforms", "EncodeTokens", "EncodeTags", "ForgetTokens"),
        "batch_transform": _in("transforms", "Pad"),
        "architecture": _in("network", "BiGruCrf"),
        "loss": _in("network", "CrfLoss"),
        "postprocess": _in("chunks", "Viterbi"),
        "metric": _in("chunks", "ChunkF1"),
    }

    def __init__(self, min_count: PositiveInt = 1, encoding: Shared[str | None] = None) -> None:
        """A token that training holds fewer than `min_count` times counts as unknown."""
        self.min_count, self.encoding = min_count, encoding

    def find_data(self, folder: Path) -> Layout:
        return find_layout(folder)

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        data = train()
        samples = [data[index] for index in range(len(data))]
        counts = Counter(token for sample in samples for token in sample["tokens"])
        single = sum(count for token, count in counts.items() if len(token) == 1)
        return {
            "vocabulary": sorted(token for token, n in counts.items() if n >= self.min_count),
            "tags": sorted({tag for sample in samples for tag in sample["tags"]}),
            "by_character": single > 0.9 * counts.total(),
        }

    def read_inputs(self, item: Any) -> Iterator[Sample]:
        """A `.txt` file with a sentence on each line, a sentence, or a dict with `tokens`."""
        if isinstance(item, dict):
            yield item
        elif isinstance(item, os.PathLike) or (isinstance(item, str) and item.endswith(".txt")):
            for number, text in Lines(Path(item), self.encoding):
                yield {"text": text, "meta": {"source": f"{item}:{number}"}}
        elif isinstance(item, str):
            yield {"text": item, "meta": {"source": item}}
        else:
            raise UserError(f"{item!r:.40}: expected a sentence, or a .txt file of them.")

    def describe(self, prediction: Mapping[str, Any]) -> str:
        found = [f"{chunk['text']} ({chunk['type']})" for chunk in prediction["chunks"]]
        return ", ".join(found) or "no chunks"
