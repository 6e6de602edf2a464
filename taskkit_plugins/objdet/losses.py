"""What the detectors' losses share."""

from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from taskkit import Batch, UserError

LABELS = ("boxes", "class_ids", "ignored")


def labels_in(batch: Batch, loss: Any, keys: tuple[str, ...] = LABELS) -> list[list[np.ndarray]]:
    """For each of `keys`, an array for each image."""
    if any(key not in batch for key in keys):
        raise UserError(
            f"{type(loss).__name__} needs {', '.join(keys)}: list the task's label encoder, such "
            "as BoxLabelEncode, in Train.dataset.transforms, and these in its KeepKeys."
        )
    # Labels arrive stacked when every image happens to have as many.
    return [list(v.numpy() if isinstance(v := batch[key], Tensor) else v) for key in keys]


def iou_and_giou(found: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = F.relu(high - low).unbind(1)
        return width * height

    (low, high), (true_low, true_high) = found.chunk(2, axis=1), truth.chunk(2, axis=1)
    shared = area(paddle.maximum(low, true_low), paddle.minimum(high, true_high))
    union = area(low, high) + area(true_low, true_high) - shared + 1e-6
    hull = area(paddle.minimum(low, true_low), paddle.maximum(high, true_high)) + 1e-6
    return shared / union, shared / union - 1 + union / hull
