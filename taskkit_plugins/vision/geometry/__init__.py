"""Moving images and their labels, and measuring boxes and polygons."""

from .affine import Affine, quarter_turns, resize
from .boxes import areas, clip, iou
from .fields import TILES, move_labels, to_source, warp
from .polygons import (
    corners,
    crop_polygon,
    mean_inside,
    order_quads,
    quad_of,
    signed_areas,
    stack_polygons,
)
from .windows import Window, in_windows, windows

__all__ = [
    "Affine", "areas", "clip", "corners", "crop_polygon", "in_windows", "iou", "mean_inside",
    "order_quads", "quad_of", "quarter_turns", "resize", "signed_areas", "stack_polygons",
    "move_labels", "to_source", "warp", "TILES", "Window", "windows",
]  # fmt: skip
