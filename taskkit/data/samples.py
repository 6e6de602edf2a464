"""The samples of one split: a dataset, less its held-out part, plus any that are mixed in."""

import hashlib
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from taskkit.components import Dataset, Sample, optional
from taskkit.data.holdout import Classes, Copies, hold_out
from taskkit.errors import UserError, counted

BY_CLASS = " by class"
"""Ends the `held_out` of a split that takes equal shares of the classes."""


def from_python(split: str) -> Dataset:
    """Stands in a stored config for a dataset object that was passed to `taskkit.train`."""
    raise UserError(f"the {split} data was a Python object. Pass it again, or use --data.")


class Samples:
    """Addresses all datasets by one index. `parts` holds the indices that are in use."""

    def __init__(
        self,
        name: str,
        datasets: Sequence[Dataset],
        ratios: list[float] | float | None = None,
        holdout: str | None = None,
        limit: int | None = None,
        mix_share: float | None = None,
    ) -> None:
        self.datasets = list(datasets)
        self.whole = datasets[0]
        self._starts = [0, *accumulate(len(dataset) for dataset in datasets)]
        self._sizes = sizes = list(optional(self.whole, "part_sizes") or [len(self.whole)])
        self._name, self.holdout, self._limit = name, holdout, limit
        self._scaler: Callable[[Sample], Sample] | None = None
        self.held_out = ""
        """Tells one choice of held-out samples from another."""
        self.parts = self._choose_parts([], None)

        if not isinstance(ratios, list):
            ratios = [1.0 if ratios is None else ratios] * len(self.parts)
        if len(ratios) == len(datasets):  # one for the whole of the first dataset
            ratios = ratios[:1] * len(sizes) + ratios[1:]
        if len(ratios) != len(self.parts):
            raise UserError(
                f"{name}.dataset.ratio_list has {counted(len(ratios), 'value')} for "
                f"{counted(len(self.parts), 'source')}. Give one for each label file, then "
                "one for each entry of mix."
            )
        self.ratios: list[float] = ratios
        drawn = [len(part) * ratio for part, ratio in zip(self.parts, ratios, strict=True)]
        own, mixed = sum(drawn[: len(sizes)]), sum(drawn[len(sizes) :])
        if mix_share is not None and mixed:
            factor = own * mix_share / (1 - mix_share) / mixed
            self.ratios = ratios[: len(sizes)] + [ratio * factor for ratio in ratios[len(sizes) :]]

    def _choose_parts(self, copies: Copies, classes: Classes | None) -> list[np.ndarray]:
        bounds, own = [0, *accumulate(self._sizes), *self._starts[2:]], len(self._sizes)
        parts = [np.arange(start, stop) for start, stop in pairwise(bounds)]
        if self.holdout:
            held = self._hold_out(copies, classes)
            self.held_out = hashlib.sha1(held.tobytes()).hexdigest()[:12] + BY_CLASS * bool(classes)
            wanted = held == (self.holdout == "val")
            parts[:own] = [part[wanted[part]] for part in parts[:own]]
        if self._limit and self._limit < (count := sum(map(len, parts))):
            kept = np.concatenate(parts)[np.arange(self._limit) * count // self._limit]
            parts = [np.intersect1d(part, kept) for part in parts]
        return parts

    def adjusted(
        self, copies: Copies, classes: Classes | None, scaler: Callable[[Sample], Sample] | None
    ) -> "Samples":
        """These samples, each passed through `scaler`, and held out with these two in mind."""
        if not (copies or classes or scaler):
            return self
        samples = copy(self)
        samples._scaler = scaler
        samples.parts = samples._choose_parts(copies, classes) if copies or classes else self.parts
        return samples

    def only(self, indices: Sequence[int], scaler: Callable[[Sample], Sample] | None) -> "Samples":
        """Some of these samples, for a model that has a `scaler` of its own."""
        samples = copy(self)
        samples.parts, samples._scaler = [np.sort(indices)], scaler
        return samples

    def replaced(self, dataset: Dataset) -> "Samples":
        """Use a dataset that has a sample for each of those in use, and then perhaps more."""
        samples, bounds = Samples(self._name, [dataset]), [0, *accumulate(map(len, self.parts))]
        samples.parts = [np.arange(*ends) for ends in pairwise([*bounds, len(dataset)])]
        samples.ratios = [*self.ratios, 1.0]
        return samples

    def __len__(self) -> int:
        return sum(len(part) for part in self.parts)

    def indices(self) -> np.ndarray:
        return np.concatenate(self.parts)

    def dataset_of(self, index: int) -> tuple[Dataset, int]:
        which = bisect_right(self._starts, index) - 1
        return self.datasets[which], int(index) - self._starts[which]

    def get(self, index: int, rng: np.random.Generator | None = None) -> Sample:
        """A sample that transforms may change. With `rng`, a generated dataset draws a new one."""
        dataset, local = self.dataset_of(index)
        draw = optional(dataset, "draw")
        sample = draw(rng) if draw and rng is not None else dataset[local]
        if not isinstance(sample, dict):
            raise UserError(
                f"{type(dataset).__name__}[{local}] is a {type(sample).__name__}; "
                "a dataset must return a dict of named fields."
            )
        sample = sample | {"meta": {"source": f"sample {local}", **sample.get("meta", {})}}
        return self._scaler(sample) if self._scaler else sample

    @cached_property
    def fingerprint(self) -> str:
        """Tells the same data set from another, wherever its folder is."""
        digest = optional(self.whole, "digest")
        names = (digest() if digest else "\n".join(self._groups())).encode(errors="replace")
        return f"{len(self.whole)}:{hashlib.sha1(names).hexdigest()[:12]}"

    def stable_numbers(self) -> list[int]:
        """Give each index a number that stays when other samples come and go, where it can."""
        names = [*self._groups(), *map(str, range(len(self.whole), self._starts[-1]))]
        return [zlib.crc32(name.encode(errors="replace")) for name in names]

    def _groups(self) -> list[str]:
        groups = optional(self.whole, "groups")
        return [str(group) for group in (groups() if groups else range(len(self.whole)))]

    def _hold_out(self, copies: Copies, classes: Classes | None) -> np.ndarray:
        groups = self._groups()
        if len(set(groups[:99])) < 2 and (count := len(set(groups))) < 2:
            raise UserError(
                f"{self._name}.dataset: with {counted(count, 'independent sample')}, none "
                "can be held out. Add data or a val split, or train without evaluation: "
                "-o Eval=null."
            )
        return hold_out(groups, copies, classes)


class InUse:
    """The samples of a split that are in use, as a plain dataset."""

    def __init__(self, samples: Samples) -> None:
        self._samples, self._indices = samples, samples.indices()
        self.generated = optional(samples.whole, "generated")

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int) -> Sample:
        return self._samples.get(self._indices[index])
