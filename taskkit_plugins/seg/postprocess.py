"""From class scores to a mask of the image's own size, by windows if the image is large."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from taskkit import Arrays, Batch, PostProcess, Prediction, Shared
from taskkit_plugins.vision.geometry import TILES, Affine, in_windows
from taskkit_plugins.vision.labels import VOID

_GRID = 32  # windows start on the coarsest map's cells, as in one pass


@dataclass
class SegPostProcess(PostProcess):
    """Gives `mask`, a uint8 class index for each pixel, and `areas`, each class's share of them.
    A pixel without data is 255, and is not counted.

    An input with a side over `window` goes through the network in windows of that size, which
    overlap by the share `overlap`.
    """

    classes: Shared[list[str]]
    window: Annotated[int, Field(ge=2 * _GRID, multiple_of=_GRID)] = 1024
    overlap: Annotated[float, Field(ge=0, le=0.5)] = 0.125

    def infer(self, network: Callable[[Batch], Arrays], batch: Batch) -> dict[str, Any]:
        if TILES in batch.get("meta", [{}])[0]:
            return {"masks": [self._from_tiles(network, meta) for meta in batch["meta"]]}
        if max(batch["image"].shape[2:]) <= self.window:
            return network(batch)
        return in_windows(network, batch, ["logits"], self.window, self.overlap)

    def __call__(self, outputs: dict[str, Any], batch: Batch) -> list[Prediction]:
        predictions = []
        for mask in outputs["masks"] if "masks" in outputs else _masks(outputs, batch):
            counts = [np.count_nonzero(mask == at) for at in range(len(self.classes))]
            areas = (count / max(sum(counts), 1) for count in counts)
            predictions.append({"mask": mask, "areas": dict(zip(self.classes, areas, strict=True))})
        return predictions

    def _from_tiles(self, network: Callable[[Batch], Arrays], meta: dict[str, Any]) -> np.ndarray:
        mask = np.empty(meta[TILES].size, np.uint8)
        for window, batch in meta[TILES].batches(self.overlap, meta["source"]):
            [part] = _masks(self.infer(network, batch), batch)
            left, top, right, bottom = window.core
            x, y = window.box[:2]
            mask[top:bottom, left:right] = part[top - y : bottom - y, left - x : right - x]
        return mask


def _masks(outputs: Arrays, batch: Batch) -> Iterator[np.ndarray]:
    for logits, meta in zip(outputs["logits"], batch["meta"], strict=True):
        back = (meta.get("affine") or Affine(batch["image"].shape[2:])).inverse()
        to_input = Affine(logits.shape[1:]).resize(back.source)
        mask = _best_class(logits, to_input.then(back.matrix, back.size))
        if "no_data" in meta:
            mask[meta["no_data"]] = VOID
        yield mask


def _best_class(logits: np.ndarray, affine: Affine) -> np.ndarray:
    """Find each pixel's best class, a plane at a time: all of a large image's would fill memory."""
    planes = (affine.image(plane, "edge", "linear") for plane in logits)
    best, mask = next(planes), np.zeros(affine.size, np.uint8)
    for index, plane in enumerate(planes, 1):
        mask[plane > best] = index
        np.maximum(best, plane, out=best)
    return mask
