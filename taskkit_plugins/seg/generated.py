"""The demo's data."""

import numpy as np

from taskkit import Sample
from taskkit_plugins.vision import SceneDataset, scene


class SyntheticShapes(SceneDataset):
    """Generated scenes of coloured shapes. Training never sees one twice."""

    classes = ("background", *SceneDataset.classes)

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, extent=(0.25, 0.6))
        return {"image": drawn.image, "label": drawn.mask}
