"""Cross-entropy and Dice."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor
from pydantic import NonNegativeFloat

from taskkit import Batch, Shared, UserError, listing


class SegLoss:
    """`cross_entropy` x the class-weighted cross-entropy + `dice` x the soft Dice loss.

    Both equal what logits repeated up to the mask's size would give, but are computed at the
    logits' own size, from the count of each class under each cell. Dice is taken over the whole
    batch, and averaged over the classes in it.
    """

    def __init__(
        self,
        classes: Shared[list[str]],
        class_shares: Shared[list[float]],
        cross_entropy: NonNegativeFloat = 1.0,
        dice: NonNegativeFloat = 0.0,
        class_weights: Literal["auto"]
        | list[NonNegativeFloat]
        | dict[str, NonNegativeFloat]
        | None = None,
    ) -> None:
        if not (cross_entropy or dice):
            raise UserError("cross_entropy and dice are both 0; raise one.")
        self.cross_entropy, self.dice = cross_entropy, dice
        if class_weights == "auto":  # ENet's rule (Paszke et al., 2016), made milder
            class_weights = (1 / np.log(1.1 + np.array(class_shares))).tolist()
        elif not isinstance(class_weights, list):
            named = class_weights or {}
            if unknown := [name for name in named if name not in classes]:
                raise UserError(f"class_weights: {unknown[0]} is none of {listing(classes)}.")
            class_weights = [named.get(name, 1.0) for name in classes]
        if len(class_weights) != len(classes):
            raise UserError(
                f"class_weights has {len(class_weights)} entries; give one for each of the "
                f"{len(classes)} classes ({listing(classes)}), or auto."
            )
        self.weights = paddle.to_tensor(class_weights, "float32")

    def __call__(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        if not isinstance(batch.get("mask"), Tensor):
            raise UserError(
                "SegLoss needs masks of one size: list DecodeMask and RandomWarp in "
                "Train.dataset.transforms, and mask in its KeepKeys."
            )
        logits = outputs["logits"]
        counts = _counts(batch["mask"], logits.shape)
        logs = F.log_softmax(logits.flatten(2), axis=1)
        truth = _by_class(counts)
        parts = {}
        if self.cross_entropy:
            mean = -(_by_class(counts * logs) * self.weights).sum()
            parts["loss_ce"] = self.cross_entropy * mean / (truth * self.weights).sum().clip(1e-6)
        if self.dice:
            chances = logs.exp()
            predicted = paddle.matmul(chances, counts.sum(1).unsqueeze(2)).sum([0, 2])
            scores = 2 * _by_class(counts * chances) / (predicted + truth).clip(1e-6)
            present = (truth > 0).astype("float32")
            parts["loss_dice"] = self.dice * ((1 - scores) * present).sum() / present.sum().clip(1)
        return {"loss": paddle.add_n(list(parts.values())), **parts}


def _by_class(values: Tensor) -> Tensor:
    return values.sum(2).sum(0)


def _counts(mask: Tensor, shape: list[int]) -> Tensor:
    """[images, classes, cells]: how many of the pixels under each cell have each class."""
    images, classes, rows, columns = shape
    height, width = mask.shape[1:]
    cell = (np.arange(height) * rows // height)[:, None] * columns
    cell = cell + np.arange(width) * columns // width
    first = np.arange(images)[:, None, None] * (classes + 1) * rows * columns + cell
    # Void goes to one class more, which is then cut off.
    slots = mask.astype("int64").clip(max=classes) * (rows * columns) + paddle.to_tensor(first)
    counts = paddle.bincount(slots.flatten(), minlength=images * (classes + 1) * rows * columns)
    return counts.astype("float32").reshape([images, classes + 1, -1])[:, :classes].contiguous()
