"""The end-to-end errors in a report: what was missed, what is false, and what was misread."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from rapidfuzz.distance import Levenshtein

import taskkit
from taskkit.review import Mark, Picture, Table, Text, Verdict
from taskkit_plugins.ocr.results import Page
from taskkit_plugins.ocr.score import Comparison
from taskkit_plugins.vision.scoring import normalise

_ROWS = 40
_KINDS = {
    "right": "A box matches the region, and has exactly its text",
    "misread": "A box matches, with another text",
    "missed": "No box matches the region",
    "false": "The box matches no region",
}


class ErrorReport:
    """Gets each page with its comparison, and then the scores."""

    def __init__(self, path: Path, name: str, data: str) -> None:
        self._report = taskkit.Report(path, "the number of misread, missed and false regions")
        self._name, self._data = name, data
        self._kinds: Counter[str] = Counter()
        self._misread: Counter[tuple[str, str]] = Counter()

    def add(self, page: Page, found: Comparison) -> None:
        kinds = Counter[str](outcome.kind for outcome in found.outcomes)
        facts = {kind: kinds[kind] for kind in _KINDS}
        self._kinds.update(facts)
        self._misread.update((at.label, at.read) for at in found.outcomes if at.kind == "misread")
        verdict = Verdict(sum(facts.values()) - facts["right"], facts)
        self._report.add(page.name, verdict, partial(_show, page, found))

    def write(self, scores: Mapping[str, float], warnings: Sequence[str]) -> None:
        edits: Counter[tuple[str, str]] = Counter()
        for (label, read), count in self._misread.items():
            for edit in Levenshtein.opcodes(label, read):
                old = label[edit.src_start : edit.src_end]
                new = read[edit.dest_start : edit.dest_end]
                if old != new:
                    edits[_named(old), _named(new)] += count
        near = sum(n for pair, n in self._misread.items() if len({*map(normalise, pair)}) == 1)
        note = f"{near:,} of the misread ones differ only in case, spaces or punctuation."
        kinds = sorted(_KINDS, key=lambda kind: (kind == "right", -self._kinds[kind]))
        rows: list[list[float | str]] = [[at, self._kinds[at], _KINDS[at]] for at in kinds]
        tables = [Table("Regions", ["outcome", "count", "meaning"], rows, note)]
        for title, counts in ("misreadings", self._misread), ("wrong characters", edits):
            rows = [[old, new, count] for (old, new), count in counts.most_common(_ROWS)]
            if rows:
                tables.append(Table(f"The commonest {title}", ["label", "read", "count"], rows))
        scores = {"hmean": scores["hmean"], **scores}
        self._report.write(self._name, self._data, scores, tables, warnings)


def _named(characters: str) -> str:
    return {"": "(nothing)", " ": "(space)"}.get(characters, characters)


def _show(page: Page, found: Comparison) -> list[Picture | Text]:
    marks, listed = [], dict[str, list[str]](misread=[], missed=[], false=[])
    for kind, points, label, read in found.outcomes:
        text = f"{label} → {read}" if kind == "misread" else read or label
        marks.append(Mark(points, kind, "" if kind in ("missed", "false") else text))
        listed.get(kind, []).append(text)
    texts = [Text(kind, "  |  ".join(some)) for kind, some in listed.items() if some]
    return [Picture("", page.image()[..., ::-1], marks), *texts]
