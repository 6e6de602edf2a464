"""Generated images of one shape each."""

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from taskkit import Sample
from taskkit_plugins.vision.shapes import CLASSES, ShapeDataset, scene


class SyntheticShapes(ShapeDataset):
    """One large shape on each image. Training never sees one twice."""

    def __init__(
        self, count: PositiveInt = 1000, size: PositiveInt = 64, seed: NonNegativeInt = 0
    ) -> None:
        self.count, self.size, self.seed = count, size, seed

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, (self.size, self.size), objects=(1, 1), extent=(0.45, 0.9))
        label = CLASSES[drawn.classes[0]]
        return {"image": drawn.image, "label": label, "meta": {"source": "generated shape"}}
