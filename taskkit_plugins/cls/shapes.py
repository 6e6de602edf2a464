"""Generated images of one shape each."""

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from taskkit import Sample
from taskkit_plugins.vision.shapes import CLASSES, scene


class SyntheticShapes:
    """`count` images, fixed by `seed`. Training draws new ones instead."""

    generated = True
    classes = CLASSES

    def __init__(
        self, count: PositiveInt = 1000, size: PositiveInt = 64, seed: NonNegativeInt = 0
    ) -> None:
        self.count, self.size, self.seed = count, size, seed

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Sample:
        if not 0 <= index < self.count:
            raise IndexError(index)
        sample = self.draw(np.random.default_rng([self.seed, index]))
        return sample | {"meta": {"source": f"generated shape {index}"}}

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, (self.size, self.size), objects=(1, 1), extent=(0.45, 0.9))
        label = CLASSES[drawn.classes[0]]
        return {"image": drawn.image, "label": label, "meta": {"source": "generated shape"}}
