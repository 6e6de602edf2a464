"""Warnings about transcriptions that were read without a fault, but look like something else.

No list of formats is complete, so these look at what came out, whichever reader gave it.
"""

import re
from collections import Counter
from collections.abc import Sequence

from taskkit import Problems
from taskkit_plugins.vision.labels.regions import placeholders_among
from taskkit_plugins.vision.labels.samples import spread

_NEARLY_ALL, _FEWEST, _SAMPLED, _LONGEST_AFFIX = 0.9, 4, 2000, 40
_LIST_SYNTAX = re.compile(r"""["=|;\[\]{}\\]|'.*\n.*'|,$|\.(png|jpe?g)$""", re.IGNORECASE)
_SENTENCE_ENDS = ".:?!。：？！।"
_DIGIT = re.compile(r"\d")
_NUMBER_COLUMNS = re.compile(r"(\D+?)[ ,]([01]|[01]\.\d+|[\d.]+([ ,][\d.]+){3,})")


class Texts:
    """Tallies a split's transcriptions, and warns if they look like something else."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, text: str, source: str) -> None:
        if text:
            self._counts[text] += 1
            self._first.setdefault(text, source)

    def report(self, problems: Problems) -> None:
        for cause, texts in self._doubts():
            for text in texts:
                problems.add(cause, f"{self._first[text]} ({text[:60]!r})", self._counts[text])

    def _doubts(self) -> list[tuple[str, list[str]]]:
        remedy = "type in the real texts, or check that they are read from the right field"
        doubts = [
            (f"a text is {text!r}, which looks like a placeholder; {remedy}", [text])
            for text in dict.fromkeys([*placeholders_among(self._counts), "###", *self._dominant()])
            if text in self._counts
        ]
        texts = list(self._counts)
        some = spread(texts, _SAMPLED)
        if len(some) < _FEWEST:
            return doubts
        heads = [head for text in some if (head := _before_columns(text))]
        if len(heads) >= _NEARLY_ALL * len(some) and 2 * len(set(heads)) > len(heads):
            cause = (
                "a text seems to run on into further columns of its list, and all of it is "
                "learned; keep only the path, a tab and the text on each line"
            )
            return [*doubts, (cause, list(filter(_before_columns, texts)))]
        start, end = _affixes(some)
        if start or end:
            shared = [f"begins with {start!r}"] * bool(start) + [f"ends with {end!r}"] * bool(end)
            cause = (
                f"a text {' and '.join(shared)}, as nearly all do; unless the images show that "
                "too, remove it from the labels"
            )
            doubts.append((cause, [t for t in texts if t.startswith(start) and t.endswith(end)]))
        return doubts

    def _dominant(self) -> list[str]:
        """Find the text that nearly all are, or that is common and far ahead of the next."""
        (text, most), (_, second) = [*self._counts.most_common(2), ("", 0), ("", 0)][:2]
        share = most / max(self._counts.total(), 1)
        stands_out = share >= _NEARLY_ALL or share >= 0.25 and most >= _FEWEST * second
        return [text] if most >= _FEWEST and stands_out else []


def _before_columns(text: str) -> str:
    """Give the start of a text that goes on with itself again, a flag, a score or a box."""
    cells = text.casefold().replace(",", " ").split()
    for size in range(1, len(cells) // 2 + 1):
        if cells[:size] == cells[-size:]:
            return " ".join(cells[:size])
    numbers = _NUMBER_COLUMNS.fullmatch(text)
    return numbers[1] if numbers else ""


def _affixes(texts: Sequence[str]) -> tuple[str, str]:
    """Find what nearly all texts begin and end with, unless honest ones might."""
    start = _common_start(texts)
    end = _common_start([text[len(start) :][::-1] for text in texts])[::-1]
    if _LIST_SYNTAX.search(f"{start}\n{end}"):
        return start, end
    rests = (text.removeprefix(start).removesuffix(end) for text in texts)
    if 2 * sum(bool(_DIGIT.search(rest)) for rest in rests) >= len(texts):
        return "", ""  # dates, plates, prices and serial numbers have fixed parts

    def doubtful(affix: str) -> bool:
        return len(affix) >= _FEWEST or bool(re.search(r"[\W_]", affix))

    return start * doubtful(start), end * doubtful(end.rstrip(_SENTENCE_ENDS))


def _common_start(texts: Sequence[str]) -> str:
    start = ""
    for size in range(1, _LONGEST_AFFIX):
        [(longer, count)] = Counter(text[:size] for text in texts).most_common(1)
        if count < _NEARLY_ALL * len(texts) or len(longer) < size:
            break
        start = longer
    return start
