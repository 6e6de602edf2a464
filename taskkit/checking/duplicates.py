"""Find the samples that are in two splits: equal ones, and copies that were resized or the like."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from taskkit.components import Sample
from taskkit.data.samples import Samples
from taskkit.data.workers import Workers
from taskkit.problems import Problems

COMPARER = "copies"
_ORDERS, _BITS, _NEIGHBOURS, _CANDIDATES = 16, 32, 2, 2
_NEAR = 0.3
"""How far a copy's thumbnail may be from its original's, as a share of its own spread."""
_CHUNK = 4096


class Seen(NamedTuple):
    at: int
    source: str
    thumbnail: np.ndarray | None


Distinct = dict[bytes, Seen]
"""The first sample of a split with each fingerprint."""


@dataclass
class Comparer:
    """Runs on a worker, and tells whether a sample is a copy of any of its candidates."""

    splits: Mapping[str, Samples]
    is_copy: Callable[[Sample, Sample], bool]

    def __call__(self, request: tuple[str, list[int], str, int]) -> int | None:
        first, candidates, second, index = request
        sample = self.splits[second].get(index)
        found = (at for at in candidates if self.is_copy(self.splits[first].get(at), sample))
        return next(found, None)


def find_duplicates(splits: Mapping[str, Distinct], workers: Workers) -> Problems:
    problems = Problems()
    for (first, earlier), (second, later) in combinations(splits.items(), 2):
        harm = f"which flatters the {second} score; remove it from one"
        for fingerprint, seen in later.items():
            if fingerprint in earlier:
                cause = f"a duplicate: the same sample is in both {first} and {second}, {harm}"
                problems.add(cause, f"{earlier[fingerprint].source} = {seen.source}")
        known = [seen for seen in earlier.values() if seen.thumbnail is not None]
        new = [s for key, s in later.items() if s.thumbnail is not None and key not in earlier]
        if not (known and new):
            continue
        near = list(_nearest(_rows(known), _rows(new)))
        requests = ((first, [known[at].at for at in some], second, new[i].at) for i, some in near)
        sources = {seen.at: seen.source for seen in known}
        cause = f"a near duplicate: a sample of {first} is in {second}, resized or recompressed"
        for (row, _), original in zip(near, workers.map(COMPARER, requests), strict=True):
            if original is not None:
                problems.add(f"{cause}, {harm}", f"{sources[original]} ~ {new[row].source}")
    return problems


def _rows(samples: list[Seen]) -> np.ndarray:
    return np.array([seen.thumbnail for seen in samples]).reshape(len(samples), -1)


def _nearest(known: np.ndarray, new: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """For each row of `new` that has any, the few rows of `known` that are nearest and near.

    A row's code tells on which side of some random planes it lies, so near rows have codes that
    begin alike. A row meets only its neighbours in the order of each code, which takes n log n.
    """
    planes = np.random.default_rng(0).standard_normal((known.shape[1], _ORDERS * _BITS), np.float32)
    planes -= planes.mean(0)  # or brightness alone would decide most sides
    centre = known.mean(0, np.float32)

    def codes(rows: np.ndarray) -> np.ndarray:
        parts = (rows[at : at + _CHUNK] - centre for at in range(0, len(rows), _CHUNK))
        sides = np.concatenate([np.packbits(part @ planes > 0, axis=1) for part in parts])
        return sides.view(">u4").astype(np.uint32).T

    met = []
    for theirs, ours in zip(codes(known), codes(new), strict=True):
        order = np.argsort(theirs, kind="stable")
        places = np.searchsorted(theirs[order], ours)[:, None] + range(-_NEIGHBOURS, _NEIGHBOURS)
        met.append(order[places.clip(0, len(known) - 1)])
    for row, others in enumerate(np.hstack(met)):
        values, others = new[row].astype(np.float32), np.unique(others)
        apart = np.square(known[others] - values).mean(1)
        best = np.argsort(apart)[:_CANDIDATES]
        if len(best := best[apart[best] < _NEAR**2 * values.var()]):
            yield row, others[best].tolist()
