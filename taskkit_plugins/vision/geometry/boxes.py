"""Boxes, as rows of left, top, right and bottom."""

import numpy as np


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, for each of `first` with each of `second`."""
    a, b = first.T[:, :, None], second.T[:, None]
    width = (np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])).clip(0)
    overlap = width * (np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])).clip(0)
    return overlap / np.maximum(areas(first)[:, None] + areas(second) - overlap, 1e-9)


def clip(boxes: np.ndarray, height: float, width: float) -> np.ndarray:
    """Keep boxes, or points, inside an image."""
    return boxes.clip(0, np.array([width, height] * (boxes.shape[-1] // 2), boxes.dtype))
