"""Which samples a training step uses. It follows from the seed and the step alone."""

from collections.abc import Sequence

import numpy as np

from taskkit.errors import UserError


class Plan:
    """Batches come in variants, one for each of `sizes`. Every epoch has the same number of each,
    so its length in steps is fixed; only their order changes."""

    def __init__(
        self,
        parts: Sequence[np.ndarray],
        ratios: Sequence[float],
        sizes: Sequence[int],
        shuffle: bool,
        drop_last: bool,
        seed: int,
    ) -> None:
        self.parts, self.sizes, self.shuffle, self.seed = parts, list(sizes), shuffle, seed
        self.counts = [
            max(1, round(len(part) * ratio)) if len(part) and ratio else 0
            for part, ratio in zip(parts, ratios, strict=True)
        ]
        self.epoch_size = sum(self.counts)
        if not self.epoch_size:
            raise UserError("Train.dataset has no samples. Check its label files and ratio_list.")
        self._full, self._short = _divide(self.epoch_size, self.sizes, drop_last)
        self.variants = {*self._full, *self._short}
        self.steps_per_epoch = len(self._full) + len(self._short)
        if not self.steps_per_epoch:
            raise UserError(
                f"Train.loader: drop_last leaves no batch of {min(sizes)} from {self.epoch_size} "
                "samples. Lower batch_size_per_card, or set drop_last to false."
            )
        self._epoch = -1

    def batch(self, step: int) -> tuple[int, int, np.ndarray, int]:
        """The epoch, the position of the batch's first sample in it, the sample indices and the
        variant."""
        epoch, number = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._arrange(epoch)
        start, stop = self._bounds[number : number + 2].tolist()
        return epoch, start, self._order[start:stop].copy(), int(self._turns[number])

    def _arrange(self, epoch: int) -> None:
        rng = np.random.default_rng([self.seed, epoch])
        drawn = []
        for part, count in zip(self.parts, self.counts, strict=True):
            repeats, rest = divmod(count, len(part) or 1)
            drawn += [part] * repeats + [np.sort(rng.choice(part, rest, replace=False))]
        order, turns = np.concatenate(drawn), np.array(self._full, int)
        if self.shuffle:
            order, turns = rng.permutation(order), rng.permutation(turns)
        self._epoch, self._order, self._turns = epoch, order, np.array([*turns, *self._short])
        self._bounds = np.cumsum([0, *np.take(self.sizes, self._turns)])


def _divide(count: int, sizes: list[int], drop_last: bool) -> tuple[list[int], list[int]]:
    """The variant of each full batch, taking turns, and of the short last one if there is one."""
    rounds, rest = divmod(count, sum(sizes))
    full, unfilled = list(range(len(sizes))) * rounds, []
    for variant, size in enumerate(sizes):
        if size <= rest:
            full.append(variant)
            rest -= size
        else:
            unfilled.append(variant)
    return full, unfilled[:1] if rest and not drop_last else []
