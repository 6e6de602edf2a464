"""From a network's candidates and prototypes to objects with masks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import PositiveInt

from taskkit import Arrays, Batch, Prediction, UserError
from taskkit_plugins.objdet.found import Found
from taskkit_plugins.objdet.postprocess import NMS
from taskkit_plugins.vision.geometry import TILES, Affine
from taskkit_plugins.vision.labels import Patch

_MARGIN = 0.5  # of a prototype's cell: how far a mask may reach beyond its box


@dataclass
class MaskNMS(NMS):
    """`NMS`, which adds the `masks`, the image's `size`, and the `count` of the objects above
    `score_threshold`."""

    keep_top_k: PositiveInt = 500

    def _masks(
        self, outputs: Arrays, batch: Batch, index: int, rows: np.ndarray, boxes: np.ndarray
    ) -> list[Patch]:
        if not (affine := batch["meta"][index].get("affine")):
            raise UserError("MaskNMS needs ResizeToFit in Eval.dataset.transforms.")
        prototypes, stride = outputs["prototypes"][index], float(outputs["prototype_stride"][index])
        back = affine.inverse()
        to_source = Affine(prototypes.shape[1:]).then(((stride, 0, 0), (0, stride, 0)), affine.size)
        to_source = to_source.then(back.matrix, back.size)
        margin = _MARGIN * abs(to_source.determinant) ** 0.5 * np.array([-1, -1, 1, 1])
        frames = (boxes + margin).round().clip(0, back.size[::-1] * 2).astype(int)
        cells = to_source.inverse().boxes(frames.astype(float)) + (-1, -1, 2, 2)
        cells = cells.astype(int).clip(0, prototypes.shape[:0:-1] * 2)
        masks = []
        for mix, frame, own in zip(
            outputs["coefficients"][index][rows], frames, cells, strict=True
        ):
            (left, top, right, bottom), (x0, y0, x1, y1) = frame.tolist(), own.tolist()
            inside = np.zeros((0, 0), bool)
            if left < right and top < bottom and x0 < x1 and y0 < y1:
                logits = np.tensordot(mix, prototypes[:, y0:y1, x0:x1], 1)
                move = Affine(logits.shape).crop(-x0, -y0, prototypes.shape[1:])
                move = move.then(to_source.matrix, back.size)
                move = move.crop(left, top, (bottom - top, right - left))
                inside = move.image(logits, "edge", "linear") > 0
            masks.append(Patch.around(inside, left, top))
        return masks

    def _prediction(self, found: Found, meta: dict[str, Any]) -> Prediction:
        size = meta[TILES].size if TILES in meta else meta["affine"].source
        return super()._prediction(found, meta) | {
            "masks": list(found.masks),
            "size": list(size),
            "count": int((found.scores > self.score_threshold).sum()),
        }
