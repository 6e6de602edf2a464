"""A picture with its class written below."""

import cv2
import numpy as np

from taskkit_plugins.vision.synth.caption import captioned

_SIDE, _MARGIN = 448, 6


def labelled(image: np.ndarray, text: str) -> np.ndarray:
    """The image at a size that suits the lettering, whether a thumbnail or a full photo."""
    lettering = captioned(np.full((1, 1, 3), 255, np.uint8), text)
    first_ink = int(np.argmax(lettering.min((1, 2)) < 255))
    scale = _SIDE / max(image.shape[:2])
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    parts = (
        cv2.resize(image, size, interpolation=cv2.INTER_AREA),
        lettering[first_ink - _MARGIN :],
    )
    width = max(part.shape[1] for part in parts)
    return np.vstack(
        [np.pad(p, [(0, 0), (0, width - p.shape[1]), (0, 0)], constant_values=255) for p in parts]
    )
