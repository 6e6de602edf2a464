"""Choose the tenth of the training data that stands in for a validation split."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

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
    ranks = _ranks(leaders.get(group, group) for group in groups)
    if not ranks.any():  # all are copies, which `check` reports
        ranks, leaders = _ranks(groups), {}
    sizes = np.bincount(ranks)
    # So many copies, as of a blank image, would swamp the validation data. They go last.
    copied = np.zeros(len(sizes), bool)
    copied[ranks[[group in leaders for group in groups] if leaders else []]] = True
    order = np.argsort(copied & (sizes > len(groups) * SHARE), kind="stable")
    if classes:
        order = np.array(_in_equal_shares(order.tolist(), _rarest_classes(ranks.tolist(), classes)))
    held = np.zeros(len(order), bool)
    held[order[: max(1, round(len(order) * SHARE))]] = True
    return held[ranks]


def _ranks(groups: Iterable[str]) -> np.ndarray:
    """Number the distinct groups in the order of their hashes."""
    hashes = (hashlib.sha1(group.encode(errors="replace")).digest() for group in groups)
    return np.unique(np.fromiter(hashes, "S8").view(">u8"), return_inverse=True)[1]


def _rarest_classes(groups: list[int], classes: Classes) -> dict[int, str]:
    found = defaultdict[int, set[str]](set)
    for group, names in zip(groups, classes, strict=True):
        found[group].update(names)
    counts = Counter(name for names in found.values() for name in names)
    return {
        group: min(names, key=lambda name: (counts[name], name), default="")
        for group, names in found.items()
    }


def _in_equal_shares(ranked: list[int], class_of: dict[int, str]) -> list[int]:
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
