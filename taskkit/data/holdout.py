"""Choose the tenth of the training data that stands in for a validation split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

SHARE = 0.1
Copies = Sequence[Sequence[str]]
"""Sets of groups that must stay on one side."""
Classes = Sequence[Collection[str]]
"""Those of each sample."""


def hold_out(groups: list[str], copies: Copies, classes: Classes | None) -> np.ndarray:
    """Tell which samples are held out, given the group of each. There must be two groups.

    Groups are ranked by a hash, so that reordering or adding data barely moves the split.
    """
    leaders = _leaders(copies)
    merged = Counter(leaders.get(group, group) for group in groups)
    if len(merged) > 1:  # else all are copies, which `check` reports
        groups = [leaders.get(group, group) for group in groups]
    ranked = sorted(set(groups), key=lambda g: hashlib.sha1(g.encode(errors="replace")).digest())
    if len(merged) > 1:  # so many copies, as of a blank image, would swamp the validation data
        huge = {one for one in leaders.values() if merged[one] > len(groups) * SHARE}
        ranked.sort(key=huge.__contains__)
    if classes:
        ranked = _in_equal_shares(ranked, _rarest_classes(groups, classes))
    held = set(ranked[: max(1, round(len(ranked) * SHARE))])
    return np.array([group in held for group in groups])


def _rarest_classes(groups: list[str], classes: Classes) -> dict[str, str]:
    found = defaultdict[str, set[str]](set)
    for group, names in zip(groups, classes, strict=True):
        found[group].update(names)
    counts = Counter(name for names in found.values() for name in names)
    return {
        group: min(names, key=lambda name: (counts[name], name), default="")
        for group, names in found.items()
    }


def _in_equal_shares(ranked: list[str], class_of: dict[str, str]) -> list[str]:
    """Reorder groups so that any beginning has the same share of each class, and none whole."""
    sizes, seen, places = Counter(class_of.values()), Counter[str](), {}
    for group in ranked:
        name = class_of[group]
        seen[name] += 1
        places[group] = (seen[name] - 0.5) / sizes[name] + (seen[name] == sizes[name])
    return sorted(ranked, key=places.__getitem__)


def _leaders(sets: Copies) -> dict[str, str]:
    """Join the sets that overlap, and give each name the least one of its set."""
    above: dict[str, str] = {}

    def leader(name: str) -> str:
        while (parent := above.setdefault(name, name)) != name:
            above[name] = above[parent]
            name = parent
        return name

    for names in sets:
        roots = [leader(name) for name in names]
        above.update(dict.fromkeys(roots, min(roots, default="")))
    return {name: leader(name) for name in above}
