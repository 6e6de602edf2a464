"""Telling classes from texts and lists of tags, and warning of those that would train badly."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping

from taskkit import Inspection, Problems

_UNBALANCED = 20
SEVERAL_TAGS = "Keep one class for each image, or learn several tags with -c tags_vit.yml"
_NO_TEXT = re.compile(r"(?i)\.(png|jpe?g|tiff?|bmp)$|^\[(\{|\]$)")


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
    """Warn of the names of classes that look like lists of tags."""
    for name in _tag_lists(names):
        problems.add(
            "a class's name looks like a list of tags, and each combination is learned as a class "
            f"of its own. {SEVERAL_TAGS}",
            name,
        )


def are_tag_lists(labels: Collection[str]) -> bool:
    """Whether images' labels look like lists of tags."""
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
