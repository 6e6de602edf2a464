"""Scoring an outline by the network's map."""

import cv2
import numpy as np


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
