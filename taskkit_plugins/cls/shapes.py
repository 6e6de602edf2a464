"""Generated images of one shape each."""

import numpy as np

from taskkit import Sample
from taskkit_plugins.vision import SceneDataset, scene


class SyntheticShapes(SceneDataset):
    """One large shape on each image. Training never sees one twice."""

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, objects=(1, 1), extent=(0.45, 0.9))
        label = self.classes[drawn.classes[0]]
        return {"image": drawn.image, "label": label}
