"""From scores to tags, from tags to chunks, and their F1."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from taskkit import Batch, Shared
from taskkit_tagging.crf import viterbi


def chunks_of(tags: list[str]) -> list[tuple[str, int, int]]:
    """Each chunk's type, start and stop. As in conlleval, a stray I- starts one."""
    chunks: list[tuple[str, int, int]] = []
    open_type = None
    for place, tag in enumerate(tags):
        prefix, _, kind = tag.partition("-")
        if prefix in ("I", "E") and kind == open_type:
            chunks[-1] = kind, chunks[-1][1], place + 1
        elif prefix != "O":
            chunks.append((kind, place, place + 1))
        open_type = kind if prefix in ("B", "I") else None
    return chunks


@dataclass
class Viterbi:
    tags: Shared[list[str]]
    by_character: Shared[bool]

    def __call__(self, outputs: dict[str, np.ndarray], batch: Batch) -> list[dict[str, Any]]:
        paths = viterbi(outputs["emissions"], outputs["transitions"], batch["length"])
        joint, predictions = "" if self.by_character else " ", []
        for path, tokens in zip(paths, batch["tokens"], strict=True):
            tags = [self.tags[number] for number in path]
            chunks = [
                {"text": joint.join(tokens[start:stop]), "type": kind, "start": start, "stop": stop}
                for kind, start, stop in chunks_of(tags)
            ]
            predictions.append({"chunks": chunks, "tags": tags})
        return predictions


class ChunkF1:
    """A chunk is right if its type and both ends are. `f1/TYPE` is for one type."""

    main_indicator = "f1"

    def measure(self, predictions: list[dict[str, Any]], batch: Batch) -> dict[str, Counter[str]]:
        sums: dict[str, Counter[str]] = {"found": Counter(), "true": Counter(), "right": Counter()}
        for prediction, tags in zip(predictions, batch["tags"], strict=True):
            found, true = set(chunks_of(prediction["tags"])), set(chunks_of(tags))
            for key, chunks in (("found", found), ("true", true), ("right", found & true)):
                sums[key].update(kind for kind, _, _ in chunks)
        return sums

    def summarize(self, sums: dict[str, Counter[str]]) -> dict[str, float]:
        right, either = sums["right"], sums["found"] + sums["true"]
        return {
            "f1": 2 * right.total() / max(either.total(), 1),
            "precision": right.total() / max(sums["found"].total(), 1),
            "recall": right.total() / max(sums["true"].total(), 1),
        } | {f"f1/{kind}": 2 * right[kind] / either[kind] for kind in sorted(either)}
