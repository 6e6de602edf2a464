"""The demo's data."""

import numpy as np

from taskkit import Sample
from taskkit_plugins.vision import SceneDataset, scene


class SyntheticShapes(SceneDataset):
    """Scenes of up to five shapes, some of them empty. Training never sees one twice."""

    def draw(self, rng: np.random.Generator) -> Sample:
        drawn = scene(rng, self.size, objects=(0, 5), extent=(0.15, 0.45))
        names = [self.classes[index] for index in drawn.classes]
        return {"image": drawn.image, "label": {"boxes": drawn.boxes, "names": names}}
