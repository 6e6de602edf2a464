"""A contact sheet: transformed samples, made visible again and laid out in rows."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from taskkit_plugins.vision.draw.captions import lettering
from taskkit_plugins.vision.transforms import DecodeImage, NormalizeImage

_WIDTH, _GAP, _PAPER = 1600, 12, 235
_TILE_AREA = 250**2


def visible(image: np.ndarray, transforms: Sequence[Any]) -> np.ndarray:
    """A network's input as a BGR picture. An unknown normalisation is undone by stretching."""
    image = np.atleast_3d(image)
    if len(image) in (1, 3):
        image = image.transpose(1, 2, 0)
    if steps := [step for step in transforms if isinstance(step, NormalizeImage)]:
        image = (image - steps[-1].offset) / steps[-1].gain
    elif image.dtype != np.uint8:
        image = (image - image.min()) * 255 / max(np.ptp(image), 1e-6)
    image = np.broadcast_to(image.clip(0, 255).round().astype(np.uint8), (*image.shape[:2], 3))
    is_rgb = any(isinstance(step, DecodeImage) and step.img_mode == "RGB" for step in transforms)
    return np.ascontiguousarray(image[..., ::-1] if is_rgb else image)


def contact_sheet(entries: Sequence[tuple[np.ndarray, str, str]]) -> np.ndarray:
    """Each entry is a picture, its target in words and its source."""
    tiles = [_tile(*entry) for entry in entries]
    height, width = np.max([tile.shape[:2] for tile in tiles], axis=0) + _GAP
    columns = max(1, min(len(tiles), _WIDTH // width))
    shape = -(-len(tiles) // columns) * height + _GAP, columns * width + _GAP, 3
    sheet = np.full(shape, _PAPER, np.uint8)
    for number, tile in enumerate(tiles):
        top, left = np.multiply(divmod(number, columns), (height, width)) + _GAP
        sheet[top : top + len(tile), left : left + tile.shape[1]] = tile
    return sheet


def _tile(picture: np.ndarray, target: str, source: str) -> np.ndarray:
    scale = min((_TILE_AREA / picture[..., 0].size) ** 0.5, 500 / max(picture.shape))
    size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    parts = [cv2.resize(picture, size, interpolation=method)]
    width = max(size[0], 200)
    source = source if len(source) <= 40 else f"...{source[-37:]}"
    for text, zoom in (target, 0.55), (source, 0.36):
        if text:
            ink = lettering(text[:200])
            zoom = min(zoom, width / ink.shape[1])
            ink = cv2.resize(ink, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            parts.append(cv2.cvtColor(cv2.subtract(_PAPER, ink[:, :width]), cv2.COLOR_GRAY2BGR))
    padding = ([(0, 2), (0, width - part.shape[1]), (0, 0)] for part in parts)
    padded = zip(parts, padding, strict=True)
    return np.vstack([np.pad(part, pad, constant_values=_PAPER) for part, pad in padded])
