"""YOLOv3's loss, with the IoU terms of its successors, which need far fewer steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor
from pydantic import NonNegativeFloat

from taskkit import Batch
from taskkit_plugins.objdet.losses import iou_and_giou, labels_in
from taskkit_plugins.objdet.yolo.anchors import STRIDES, shape_iou
from taskkit_plugins.vision.geometry import iou
from taskkit_plugins.vision.transforms import Share


@dataclass
class YOLOv3Loss:
    """GIoU for the boxes, and cross-entropy for the classes and for objectness, whose target is
    the box's IoU. All are means over the assigned candidates.

    The other candidates are background, unless they overlap an object by more than
    `ignore_thresh` or are centred in an ignored one.
    """

    box_weight: NonNegativeFloat = 3.0
    object_weight: NonNegativeFloat = 1.0
    class_weight: NonNegativeFloat = 1.0
    anchor_iou: Share = 0.4
    ignore_thresh: Share = 0.7

    def __call__(self, outputs: dict[str, Any], batch: Batch) -> dict[str, Tensor]:
        logits = outputs["logits"].flatten(0, 1)
        rows, boxes, class_ids, counted = self._targets(outputs, batch)
        wanted = np.zeros(len(counted), np.float32)
        parts = {"box": paddle.zeros([]), "class": paddle.zeros([])}
        if len(rows):
            index = paddle.to_tensor(rows)
            found = paddle.gather(outputs["boxes"].flatten(0, 1), index)
            overlap, generalised = iou_and_giou(found, paddle.to_tensor(boxes))
            wanted[rows] = overlap.numpy()
            classes = paddle.gather(logits, index)[:, 1:]
            one_hot = F.one_hot(paddle.to_tensor(class_ids), classes.shape[1])
            parts["box"] = (1 - generalised).sum()
            parts["class"] = F.binary_cross_entropy_with_logits(classes, one_hot, reduction="sum")
        parts["object"] = F.binary_cross_entropy_with_logits(
            logits[:, 0], paddle.to_tensor(wanted), paddle.to_tensor(counted), reduction="sum"
        )
        # The floor keeps a batch of empty images from outweighing the others.
        count = max(len(rows), 4 * len(outputs["boxes"]))
        weights = {"box": self.box_weight, "object": self.object_weight, "class": self.class_weight}
        parts = {name: parts[name] * (weight / count) for name, weight in weights.items()}
        return {"loss": paddle.add_n(list(parts.values())), **parts}

    def _targets(self, outputs: dict[str, Any], batch: Batch) -> list[np.ndarray]:
        """The assigned candidates of the whole batch, their boxes and classes, and for every
        candidate whether its objectness counts."""
        candidates = Candidates(outputs["anchors"].numpy(), outputs["grids"])
        images = []
        samples = zip(outputs["boxes"].numpy(), *labels_in(batch, self), strict=True)
        for number, (found, boxes, class_ids, ignored) in enumerate(samples):
            index, owner = candidates.assign(boxes[~ignored], self.anchor_iou)
            counted = self._background(found, boxes, ignored).astype(np.float32)
            counted[index] = 1
            rows = index + number * len(found)
            images.append((rows, boxes[~ignored][owner], class_ids[~ignored][owner], counted))
        return [np.concatenate(parts) for parts in zip(*images, strict=True)]

    def _background(self, found: np.ndarray, boxes: np.ndarray, ignored: np.ndarray) -> np.ndarray:
        background = np.ones(len(found), bool)
        for start in range(0, len(boxes), 64):  # in pieces, to bound the memory
            background &= iou(boxes[start : start + 64], found).max(axis=0) <= self.ignore_thresh
        x, y = (found[:, :2] + found[:, 2:]).T / 2
        for left, top, right, bottom in boxes[ignored]:
            background &= (x < left) | (x > right) | (y < top) | (y > bottom)
        return background


class Candidates:
    """The head's candidates for maps of the sizes `grids`, in its order."""

    def __init__(self, anchors: np.ndarray, grids: Sequence[tuple[int, int]]) -> None:
        per_cell = len(anchors) // len(STRIDES)
        self.anchors = anchors
        self.strides = np.repeat(STRIDES, per_cell)
        self.grids = np.repeat(np.array(grids)[:, ::-1], per_cell, axis=0)  # columns, rows
        self.starts = np.concatenate([[0], self.grids.prod(axis=1).cumsum()])

    def assign(self, boxes: np.ndarray, anchor_iou: float) -> tuple[np.ndarray, np.ndarray]:
        """Candidate indices, and the index of the box that each learns.

        A box takes its best anchor and all that fit it above `anchor_iou`, each in the cell of
        its centre and the two nearest beside that. Of several claims the closest wins.
        """
        fit = shape_iou(boxes[:, 2:] - boxes[:, :2], self.anchors)
        box, anchor = np.nonzero((fit > anchor_iou) | (fit == fit.max(axis=1, keepdims=True)))
        grid = self.grids[anchor]
        centre = (boxes[box, :2] + boxes[box, 2:]) / 2 / self.strides[anchor, None]
        own = np.floor(centre).astype(int).clip(0, grid - 1)
        towards = np.where(centre - own < 0.5, -1, 1)
        cells = own + towards * np.array([[0, 0], [1, 0], [0, 1]])[:, None]
        choice, pair = np.nonzero(((cells >= 0) & (cells < grid)).all(axis=2))
        cells, box, anchor = cells[choice, pair], box[pair], anchor[pair]
        index = self.starts[anchor] + cells[:, 1] * grid[pair, 0] + cells[:, 0]
        cost = np.hypot(*(cells + 0.5 - centre[pair]).T) - fit[box, anchor]
        order = np.argsort(cost, kind="stable")
        index, first = np.unique(index[order], return_index=True)
        return index, box[order][first]
