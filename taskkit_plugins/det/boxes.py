"""What post-processors share: scoring an outline, and taking it back to the source image."""

import cv2
import numpy as np

from taskkit import Batch, UserError


def to_source(points: np.ndarray, batch: Batch, index: int) -> np.ndarray:
    """Points on the network's input as whole pixels inside the batch's image `index`."""
    if "shape" not in batch:
        raise UserError(
            "PostProcess needs shape: list DetResizeForTest in Eval.dataset.transforms, "
            "and shape in its KeepKeys."
        )
    height, width, down, across = batch["shape"][index]
    return (points / (across, down)).round().clip(0, (width, height)).astype(int)


def mean_inside(probability: np.ndarray, outline: np.ndarray) -> float:
    points = outline.astype(np.int32)
    x, y, width, height = cv2.boundingRect(points)
    left, top = max(x, 0), max(y, 0)
    patch = probability[top : max(y + height, 0), left : max(x + width, 0)]
    if not patch.size:
        return 0.0
    mask = np.zeros(patch.shape, np.uint8)
    cv2.fillPoly(mask, [points], 1, offset=(-left, -top))
    return cv2.mean(patch, mask)[0]
