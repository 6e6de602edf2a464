"""A picture with its class written below."""

import cv2
import numpy as np

from taskkit_plugins.vision.synth.caption import lettering

_SIDE, _MARGIN = 448, 8


def labelled(image: np.ndarray, text: str) -> np.ndarray:
    """The image at a size that suits the lettering, whether a thumbnail or a full photo."""
    ink = np.pad(lettering(text), _MARGIN)
    height, width = (max(1, side * _SIDE // max(image.shape[:2])) for side in image.shape[:2])
    picture = np.full((height + len(ink), max(width, ink.shape[1]), 3), 255, np.uint8)
    picture[:height, :width] = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    picture[height:, : ink.shape[1]] = 255 - ink[..., None]
    return picture
