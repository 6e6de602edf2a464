"""Which channels to remove: a criterion ranks them in a group, and sensitivity across groups."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from taskkit.components import Arrays
from taskkit.compress.prune.refit import silence

if TYPE_CHECKING:
    from taskkit.compress.prune.graph import Axis, Flow
    from taskkit.compress.prune.surgery import Slices

MULTIPLE = 8
"""Kernels work on this many channels at once, so widths between its multiples save no time."""
LEAST_KEPT = 0.25
_MOST_STEPS = 16


def _l1(filters: np.ndarray) -> np.ndarray:
    """Score filters by their size: a small one has a small effect (Li et al., 2017)."""
    return np.abs(filters).sum(1)


def _fpgm(filters: np.ndarray) -> np.ndarray:
    """Score filters by their distance from the others, which can replace one (He et al., 2019)."""
    squares = (filters**2).sum(1)
    return np.sqrt((squares[:, None] + squares - 2 * filters @ filters.T).clip(0)).sum(1)


CRITERIA: dict[str, Callable[[np.ndarray], np.ndarray]] = {"l1": _l1, "fpgm": _fpgm}


@dataclass
class Group:
    """The channels that the same layers make: one layer, or several whose outputs are added."""

    name: str
    labels: np.ndarray
    """The least important first."""
    span: int
    """Channels to a label: more than one around a grouped convolution."""
    counts: list[int]
    """How many labels may go, rising from 0."""

    @property
    def width(self) -> int:
        return len(self.labels) * self.span


class Choices:
    """The cuts that are possible. A plan lists, for each of `groups`, how many labels go."""

    def __init__(self, flow: Flow, weights: Arrays, criterion: str) -> None:
        self._flow, self._weights, self._labels = flow, weights, flow.channels()
        self.criterion, self.readers = criterion, {name for name, _ in flow.readers}
        self._label_count = 1 + max((row.max() for row in self._labels.values()), default=0)
        makers: dict[int, list[Axis]] = defaultdict(list)
        for axis in flow.filters:
            for label in np.unique(self._labels[axis]).tolist():
                makers[label].append(axis)
        members: dict[tuple[Axis, ...], list[int]] = defaultdict(list)
        for label, axes in makers.items():
            if label:  # it is not WHOLE
                members[tuple(axes)].append(label)
        groups = (self._group(axes, np.array(ours)) for axes, ours in members.items())
        self.groups = [group for group in groups if group and len(group.counts) > 1]

    def _group(self, axes: Sequence[Axis], labels: np.ndarray) -> Group | None:
        used = [axis for axis in axes if axis[0] in self._flow.uses]
        if not used:  # only training runs it
            return None
        importance = np.zeros(self._label_count)
        for axis in used:
            ours = np.isin(self._labels[axis], labels)
            filters = np.moveaxis(self._weights[axis[0]], axis[1], 0)[ours].astype("float64")
            scores = CRITERIA[self.criterion](filters.reshape(len(filters), -1))
            np.add.at(importance, self._labels[axis][ours], scores / (scores.mean() or 1))
        size = len(labels)
        span = min(int((self._labels[axis] == labels[0]).sum()) for axis in used)
        step = MULTIPLE // math.gcd(MULTIPLE, span)
        step *= max(1, size // (step * _MOST_STEPS))
        kept = [n for n in range(step, size, step) if n >= LEAST_KEPT * size]
        name = used[0][0].removesuffix(".weight") + f" (+{len(used) - 1})" * (len(used) > 1)
        ranked = labels[np.argsort(importance[labels], kind="stable")]
        return Group(name, ranked, span, [0, *(size - n for n in reversed(kept))])

    def _gone(self, plan: Sequence[int]) -> np.ndarray:
        gone = np.zeros(self._label_count, bool)
        for group, count in zip(self.groups, plan, strict=True):
            gone[group.labels[:count]] = True
        return gone

    def slices(self, plan: Sequence[int]) -> Slices:
        gone = self._gone(plan)
        return {at: np.flatnonzero(gone[row]) for at, row in self._labels.items() if any(gone[row])}

    def silenced(self, plan: Sequence[int], moments: Arrays) -> Arrays:
        """Return the weights that change if no layer is to read these channels."""
        changed: Arrays = {}
        for (name, axis), positions in self.slices(plan).items():
            if (name, axis) in self._flow.readers:
                weight = changed.setdefault(name, self._weights[name].copy())
                silence(np.moveaxis(weight, axis, 0), positions, moments.get(name))
        return changed

    def flops(self, plan: Sequence[int] | None = None) -> int:
        """Count two for each multiply-add of a convolution, matrix product or recurrent layer."""
        gone, total = self._gone(plan or [0] * len(self.groups)), self._flow.other_products
        for name, uses in self._flow.uses.items():
            shape = self._weights[name].shape
            left = [n - int(gone[self._labels[name, at]].sum()) for at, n in enumerate(shape[:2])]
            total += uses * math.prod([*left, *shape[2:]])
        return 2 * total

    def utmost(self) -> list[int]:
        return [group.counts[-1] for group in self.groups]

    def plan(self, curves: Sequence[dict[int, float]], target: float) -> list[int]:
        """Take the step that does the least harm for each FLOP it saves, until `target` is met.

        A curve gives a group's harm at some of its counts.
        """
        harms = []
        for group, curve in zip(self.groups, curves, strict=True):
            rising = np.maximum.accumulate([0, *curve.values()])
            harms.append(np.interp(np.arange(len(group.labels)), [0, *curve], rising))
        plan, target = [0] * len(self.groups), max(target, self.flops(self.utmost()))
        while (flops := self.flops(plan)) > target:
            options = []
            for at, (group, harm) in enumerate(zip(self.groups, harms, strict=True)):
                if count := next((n for n in group.counts if n > plan[at]), 0):
                    further = [*plan[:at], count, *plan[at + 1 :]]
                    saved = flops - max(self.flops(further), target)
                    options.append(((harm[count] - harm[plan[at]]) / saved, further))
            plan = min(options)[1]
        return plan
