"""From class scores to a mask of the image's own size, by windows if the image is large."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from taskkit import Arrays, Batch, PostProcess, Prediction, Shared
from taskkit_plugins.vision.geometry import Affine, in_windows

_GRID = 32  # windows start on the coarsest map's cells, as in one pass


@dataclass
class SegPostProcess(PostProcess):
    """Gives `mask`, a uint8 class index for each pixel, and `areas`, each class's share of them.

    An input with a side over `window` goes through the network in windows of that size, which
    overlap by the share `overlap`.
    """

    classes: Shared[list[str]]
    window: Annotated[int, Field(ge=2 * _GRID, multiple_of=_GRID)] = 1024
    overlap: Annotated[float, Field(ge=0, le=0.5)] = 0.125

    def infer(self, network: Callable[[Batch], Arrays], batch: Batch) -> Arrays:
        if max(batch["image"].shape[2:]) <= self.window:
            return network(batch)
        return in_windows(network, batch, ["logits"], self.window, self.overlap)

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        predictions = []
        for logits, meta in zip(outputs["logits"], batch["meta"], strict=True):
            back = (meta.get("affine") or Affine(batch["image"].shape[2:])).inverse()
            to_input = Affine(logits.shape[1:]).resize(back.source)
            mask = _best_class(logits, to_input.then(back.matrix, back.size))
            areas = (np.count_nonzero(mask == at) / mask.size for at in range(len(self.classes)))
            predictions.append({"mask": mask, "areas": dict(zip(self.classes, areas, strict=True))})
        return predictions


def _best_class(logits: np.ndarray, affine: Affine) -> np.ndarray:
    """One class at a time, since all of them at a large image's size would fill the memory."""
    planes = (affine.image(plane, "edge", "linear") for plane in logits)
    best, mask = next(planes), np.zeros(affine.size, np.uint8)
    for index, plane in enumerate(planes, 1):
        mask[plane > best] = index
        np.maximum(best, plane, out=best)
    return mask
