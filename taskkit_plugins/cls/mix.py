"""Mixing the images of a batch in pairs, and their labels in the same proportion."""

import numpy as np
from pydantic import PositiveFloat

from taskkit import Context, Sample, Shared, UserError
from taskkit_plugins.vision.transforms import Share


class Mixup:
    """Mixup (Zhang et al., 2018): blends a batch with chance `prob`, by Beta(alpha, alpha).

    It adds `target`, each class's share, which the loss reads. `label` becomes the largest.
    """

    skip_in_prediction = True

    def __init__(
        self, classes: Shared[list[str]], alpha: PositiveFloat = 0.2, prob: Share = 1.0
    ) -> None:
        self.classes, self.alpha, self.prob = len(classes), alpha, prob

    def __call__(self, samples: list[Sample], ctx: Context) -> list[Sample]:
        if ctx.mode != "train":
            raise UserError(f"{type(self).__name__} belongs in Train.loader only; remove it here.")
        if ctx.rng.random() >= self.prob:
            return samples
        if len({sample["image"].shape for sample in samples}) > 1:
            raise UserError(f"{type(self).__name__} needs images of one size; add ResizeImage.")
        mixed = []
        for sample, partner in zip(samples, ctx.rng.permutation(len(samples)), strict=True):
            other = samples[partner]
            wanted = float(ctx.rng.beta(self.alpha, self.alpha))
            image, share = self.combine(sample["image"], other["image"], wanted, ctx.rng)
            target = (1 - share) * self._target(sample) + share * self._target(other)
            mixed.append({**sample, "image": image, "target": target, "label": target.argmax()})
        return mixed

    def combine(
        self, image: np.ndarray, other: np.ndarray, share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """The mixture, and the share that `other` has in it."""
        return (1 - share) * image + share * other, share

    def _target(self, sample: Sample) -> np.ndarray:
        if "target" in sample:
            return sample["target"]
        return (np.arange(self.classes) == sample["label"]).astype(np.float32)


class Cutmix(Mixup):
    """CutMix (Yun et al., 2019): pastes a rectangle of the other image instead of blending."""

    def __init__(
        self, classes: Shared[list[str]], alpha: PositiveFloat = 1.0, prob: Share = 1.0
    ) -> None:
        super().__init__(classes, alpha, prob)

    def combine(
        self, image: np.ndarray, other: np.ndarray, share: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        sides = np.array(image.shape[1:])
        height, width = size = np.rint(sides * np.sqrt(share)).astype(int)
        top, left = rng.integers(sides - size + 1)
        patch = np.s_[:, top : top + height, left : left + width]
        mixed = image.copy()
        mixed[patch] = other[patch]
        return mixed, float(size.prod() / sides.prod())
