"""Which samples a training step uses. It follows from the seed and the step alone."""

from collections.abc import Sequence

import numpy as np

from taskkit.errors import UserError


class Plan:
    def __init__(
        self,
        parts: Sequence[np.ndarray],
        ratios: Sequence[float],
        batch_size: int,
        shuffle: bool,
        drop_last: bool,
        seed: int,
    ) -> None:
        self.parts, self.batch_size, self.shuffle, self.seed = parts, batch_size, shuffle, seed
        self.counts = [
            max(1, round(len(part) * ratio)) if len(part) and ratio else 0
            for part, ratio in zip(parts, ratios, strict=True)
        ]
        self.epoch_size = sum(self.counts)
        if not self.epoch_size:
            raise UserError("Train.dataset has no samples. Check its label files and ratio_list.")
        full, rest = divmod(self.epoch_size, batch_size)
        self.steps_per_epoch = full + bool(rest and not drop_last)
        if not self.steps_per_epoch:
            raise UserError(
                f"Train.loader: drop_last leaves no batch of {batch_size} from {self.epoch_size} "
                "samples. Lower batch_size_per_card, or set drop_last to false."
            )
        self._epoch, self._order = -1, np.empty(0, int)

    def order(self, epoch: int) -> np.ndarray:
        if epoch != self._epoch:
            rng = np.random.default_rng([self.seed, epoch])
            drawn = []
            for part, count in zip(self.parts, self.counts, strict=True):
                repeats, rest = divmod(count, len(part) or 1)
                drawn += [part] * repeats + [np.sort(rng.choice(part, rest, replace=False))]
            order = np.concatenate(drawn)
            self._epoch, self._order = epoch, rng.permutation(order) if self.shuffle else order
        return self._order

    def batch(self, step: int) -> tuple[int, int, np.ndarray]:
        """The epoch, the position of the batch's first sample in it, and the sample indices."""
        epoch, number = divmod(step, self.steps_per_epoch)
        start = number * self.batch_size
        return epoch, start, self.order(epoch)[start : start + self.batch_size].copy()
