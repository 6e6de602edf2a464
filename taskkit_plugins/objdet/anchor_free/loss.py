"""The anchor-free detector's loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor
from pydantic import NonNegativeFloat, PositiveInt

from taskkit import Batch
from taskkit_plugins.objdet.anchor_free.assignment import Assigned, assign, covered
from taskkit_plugins.objdet.anchor_free.head import FIRST_BIN
from taskkit_plugins.objdet.losses import iou_and_giou, labels_in

_OUTWARDS = np.array([-1, -1, 1, 1], np.float32)


@dataclass
class AnchorFreeLoss:
    """Cross-entropy for the classes, and GIoU and distribution focal loss for the boxes.

    Each object is learned by its `top_k` best cells, whose target score follows their IoU. The
    other cells are background, unless they are centred in an ignored object.
    """

    class_weight: NonNegativeFloat = 1.0
    box_weight: NonNegativeFloat = 4.0
    distribution_weight: NonNegativeFloat = 0.75
    top_k: PositiveInt = 10

    def __call__(self, outputs: dict[str, Any], batch: Batch) -> dict[str, Tensor]:
        parts = self._parts(outputs, batch, self._assign(outputs, batch))
        return {"loss": paddle.add_n(list(parts.values())), **parts}

    def _assign(self, outputs: dict[str, Any], batch: Batch) -> list[Assigned]:
        cells, sides = np.asarray(outputs["cells"]), outputs["sides"].numpy()
        chances = np.exp(sides.reshape(*sides.shape[:2], 4, -1).clip(-40, 40))
        steps = np.arange(chances.shape[-1], dtype=np.float32) + FIRST_BIN
        distances = chances @ steps / (chances @ np.ones_like(steps))
        found = cells[:, [0, 1, 0, 1]] + distances * _OUTWARDS * cells[:, 2:]
        scores, assigned = F.sigmoid(outputs["logits"].detach()).numpy(), []
        for at, (boxes, class_ids, ignored) in enumerate(zip(*labels_in(batch, self), strict=True)):
            kept = np.flatnonzero(~ignored)
            own = assign(cells, found[at], scores[at], boxes[kept], class_ids[kept], self.top_k)
            assigned.append(own._replace(objects=kept[own.objects]))
        return assigned

    def _parts(
        self, outputs: dict[str, Any], batch: Batch, assigned: list[Assigned]
    ) -> dict[str, Tensor]:
        logits, cells = outputs["logits"], np.asarray(outputs["cells"])
        wanted, counted = np.zeros(logits.shape, np.float32), np.ones(logits.shape, np.float32)
        rows, distances = [], []
        images = zip(assigned, *labels_in(batch, self), strict=True)
        for at, (own, boxes, class_ids, ignored) in enumerate(images):
            wanted[at, own.cells, class_ids[own.objects]] = own.targets
            counted[at, covered(cells, boxes[ignored]).any(axis=0)] = 0
            counted[at, own.cells] = 1
            rows.append(own.cells + at * len(cells))
            reach = boxes[own.objects] - cells[own.cells][:, [0, 1, 0, 1]]
            distances.append(reach * _OUTWARDS / cells[own.cells, 2:])
        weights = np.concatenate([own.targets for own in assigned])
        # The floor keeps a batch of empty images from outweighing the others.
        total = max(float(weights.sum()), len(assigned))
        classes = F.binary_cross_entropy_with_logits(
            logits, paddle.to_tensor(wanted), paddle.to_tensor(counted), reduction="sum"
        )
        box = distribution = paddle.zeros([])
        if len(weights):
            index = paddle.to_tensor(np.concatenate(rows))
            sides = paddle.gather(outputs["sides"].flatten(0, 1), index)
            losses = _box_losses(sides, np.concatenate(distances, dtype=np.float32))
            box, distribution = ((loss * paddle.to_tensor(weights)).sum() for loss in losses)
        return {
            "class": classes * (self.class_weight / total),
            "box": box * (self.box_weight / total),
            "distribution": distribution * (self.distribution_weight / total),
        }


def _box_losses(sides: Tensor, distances: np.ndarray) -> tuple[Tensor, Tensor]:
    """The GIoU loss and the distribution focal loss of each cell, for `distances` in cells."""
    logs = F.log_softmax(sides.reshape([len(distances), 4, -1]))
    steps = np.arange(logs.shape[-1], dtype=np.float32) + FIRST_BIN
    found = (logs.exp() * paddle.to_tensor(steps)).sum(axis=2) * paddle.to_tensor(_OUTWARDS)
    _, generalised = iou_and_giou(found, paddle.to_tensor(distances * _OUTWARDS))
    two_nearest = (1 - np.abs(distances.clip(steps[0], steps[-1])[..., None] - steps)).clip(0)
    return 1 - generalised, -(logs * paddle.to_tensor(two_nearest)).sum(axis=[1, 2]) / 4
