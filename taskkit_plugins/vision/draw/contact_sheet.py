"""A contact sheet: transformed samples, made visible again and laid out in rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from taskkit_plugins.vision.draw.captions import caption, grid
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.geometry.affine import Method
from taskkit_plugins.vision.images.bands import as_picture
from taskkit_plugins.vision.transforms import DecodeImage, NormalizeImage, ToCHWImage

_WIDTH, _GAP, _PAPER = 1600, 12, 235
_TILE_AREA = 250**2


def visible(image: np.ndarray, transforms: Sequence[Any]) -> np.ndarray:
    """A network's input as a BGR picture. An unknown normalisation is undone by stretching."""
    image = np.atleast_3d(image)
    if len(image) in (1, 3) or any(isinstance(step, ToCHWImage) for step in transforms):
        image = image.transpose(1, 2, 0)
    if steps := [step for step in transforms if isinstance(step, NormalizeImage)]:
        gain, offset = steps[-1].for_bands(image.shape[2])
        image = (image - offset) / gain
    elif image.dtype != np.uint8:
        image = (image - image.min()) * 255 / max(np.ptp(image), 1e-6)
    image = as_picture(image)
    is_rgb = any(isinstance(step, DecodeImage) and step.img_mode == "RGB" for step in transforms)
    return np.ascontiguousarray(image[..., ::-1] if is_rgb else image)


def contact_sheet(entries: Sequence[tuple[np.ndarray, str, str]]) -> np.ndarray:
    """Each entry is a picture, its target in words and its source."""
    tiles = [_tile(*entry) for entry in entries]
    columns = max(1, _WIDTH // (max(tile.shape[1] for tile in tiles) + _GAP))
    return grid(tiles, columns, _GAP, _PAPER)


def _tile(picture: np.ndarray, target: str, source: str) -> np.ndarray:
    scale = min((_TILE_AREA / picture[..., 0].size) ** 0.5, 500 / max(picture.shape))
    method: Method = "area" if scale < 1 else "nearest"
    picture = Affine(picture.shape[:2]).scale(scale, method).image(picture)
    source = source if len(source) <= 40 else f"...{source[-37:]}"
    texts, width = ((target[:200], 17), (source, 11)), max(picture.shape[1], 200)
    lines = [caption(text, size, (_PAPER,) * 3, width) for text, size in texts if text]
    return grid([picture, *lines], 1, 0, _PAPER)
