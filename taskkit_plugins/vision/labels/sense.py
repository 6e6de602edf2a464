"""Warnings about labels that were read without a fault, but are unlikely to train a good model.

No list of formats is complete, so these look at what came out, whichever reader gave it.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from taskkit import Inspection, Problems
from taskkit_plugins.vision.labels.regions import placeholders_among
from taskkit_plugins.vision.labels.samples import spread

_NEARLY_ALL, _FEWEST, _SAMPLED, _LONGEST_AFFIX = 0.9, 4, 2000, 40
_UNBALANCED = 20
SEVERAL_TAGS = "Keep one class for each image, or learn several tags with -c tags_vit.yml"
_LIST_SYNTAX = re.compile(r"""["=|;\[\]{}\\]|'.*\n.*'|,$|\.(png|jpe?g)$""", re.IGNORECASE)
_SENTENCE_ENDS = ".:?!。：？！।"
_NO_TEXT = re.compile(r"(?i)\.(png|jpe?g|tiff?|bmp)$|^\[(\{|\]$)")
_DIGIT = re.compile(r"\d")
_NUMBER_COLUMNS = re.compile(r"(\D+?)[ ,]([01]|[01]\.\d+|[\d.]+([ ,][\d.]+){3,})")


def check_classes(inspection: Inspection, counts: Mapping[str, int], unit: str) -> None:
    """Warn of the classes that a split lacks, and in training of those that it barely has.

    `counts` has, for each class, how many of `unit` (such as "image") are learned or scored.
    """
    if inspection.generated or not any(counts.values()):
        return
    training, largest = inspection.mode == "train", max(counts, key=counts.__getitem__)
    for name, count in counts.items():
        if not count:
            fate = "it is never learned" if training else "the scores say nothing of it"
            cause = f"a class has no {unit} among those checked; add some, or {fate}"
            inspection.problems.add(cause, name)
        elif training and count * _UNBALANCED < counts[largest]:
            inspection.problems.add(
                f"a class has under 1/{_UNBALANCED} as many {unit}s as {largest} "
                f"({counts[largest]}), and may hardly be learned; add more, and judge the model "
                "by that class's own score",
                f"{name} ({count})",
            )


def variety(labels: Collection[str]) -> float:
    """Give the share of distinct labels: high for texts, and low for classes.

    It is NaN if they are paths of images or JSON, which belong to other tasks.
    """
    if not labels or 2 * sum(bool(_NO_TEXT.search(label)) for label in labels) > len(labels):
        return math.nan
    return len(set(labels)) / len(labels)


def check_tag_lists(names: Collection[str], problems: Problems) -> None:
    for name in _tag_lists(names):
        problems.add(
            "a class's name looks like a list of tags, and each combination is learned as a class "
            f"of its own. {SEVERAL_TAGS}",
            name,
        )


def are_tag_lists(labels: Collection[str]) -> bool:
    return not math.isnan(variety(labels)) and bool(_tag_lists(set(labels)))


def _tag_lists(names: Collection[str]) -> list[str]:
    """Find the names that combine tags which other names hold too, if they are a fifth of all."""
    listed = {name: re.findall(r"[^\s,;|+\[\]'\"][^,;|+\[\]'\"]*", name) for name in names}
    spaced = {name: re.findall(r"[^\s_]+", name) for name in names}
    tags = Counter(tag for parts in listed.values() for tag in {part.strip() for part in parts})
    word_sets = set(map(frozenset, spaced.values()))

    def is_list(name: str) -> bool:
        parts, words = listed[name], spaced[name]
        if len(parts) > 1:
            return all(tags[part.strip()] > 1 for part in parts)
        # Names of two words are common, so those need each word to be a class by itself.
        if len(words) > 1 and all(frozenset([word]) in word_sets for word in words):
            return True
        shorter = (frozenset(words) - {word} in word_sets for word in words)
        return len(words) > 2 and (set(words) <= {"0", "1"} or any(shorter))

    lists = list(filter(is_list, names))
    return lists if 5 * len(lists) >= len(names) else []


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
