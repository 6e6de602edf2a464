"""Find the boxes of text on a page, at a scale where it can be seen, and cut them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from taskkit import BadSample, Prediction
from taskkit_plugins.vision.geometry import Affine, crop_polygon, quad_of, quarter_turns

_TALL = 2.0
"""A box this many times as high as wide may hold text that runs up or down."""
_SHEET, _FINE_PRINT, _BETTER = 1500, 0.009, 1.3
"""A page wider than the first is searched again at twice the scale, if its text is under the
second share of that width. The result is kept if it has the third times as many boxes."""


@dataclass(frozen=True)
class Box:
    outline: list[list[float]]
    """In the page as it was given."""
    score: float
    angle: int
    """The page's. The crops are turned back by it."""
    crops: Mapping[str, np.ndarray]
    """For each model's role."""

    @property
    def aspect(self) -> float:
        height, width = self.crops["rec"].shape[:2]
        return width / height

    @property
    def is_tall(self) -> bool:
        return self.aspect <= 1 / _TALL


def find_boxes(
    detector: Any, views: Mapping[str, np.ndarray], angle: int, name: str, settings: Mapping
) -> list[Box]:
    """Search a page that lies turned by `angle`. `views` has it as each role's model decodes it."""
    upright = {role: quarter_turns(view, -angle // 90) for role, view in views.items()}
    page = upright.pop("det")
    found = _at_working_scale(detector, page, name, settings)
    back = Affine(page.shape[:2]).rotate(angle, views["det"].shape[:2])
    boxes = []
    for outline, score in zip(map(np.asarray, found["boxes"]), found["scores"], strict=True):
        crops = {role: crop_polygon(view, outline, sharp=True) for role, view in upright.items()}
        placed = back.points(outline).round(2).astype(outline.dtype)
        boxes.append(
            Box(np.roll(placed, -angle // 90, axis=0).tolist(), float(score), angle, crops)
        )
    return boxes


def _at_working_scale(detector: Any, page: np.ndarray, name: str, settings: Mapping) -> Prediction:
    def search(zoom: int) -> Prediction:
        sample = {"image": page, "meta": {"source": name, "page_zoom": zoom}}
        [found] = detector.predict([sample], **settings)
        if "error" in found:
            raise BadSample(found["error"])
        return found

    best, zoom = search(1), 1
    while (width := min(page.shape[:2]) / zoom) > _SHEET:
        if _text_height(best) >= _FINE_PRINT * width:
            break
        closer = search(zoom := 2 * zoom)
        if len(closer["boxes"]) <= _BETTER * len(best["boxes"]):
            break
        best = closer
    return best


def _text_height(found: Prediction) -> float:
    quads = np.array([quad_of(box) for box in found["boxes"]]).reshape(-1, 4, 2)
    sides = np.linalg.norm(quads[:, 1:3] - quads[:, :2], axis=2)
    return float(np.median(sides.min(axis=1))) if len(quads) else 0
