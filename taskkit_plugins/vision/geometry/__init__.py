"""Boxes and polygons."""

from taskkit_plugins.vision.geometry.boxes import areas, clip, iou, shape_iou, suppress
from taskkit_plugins.vision.geometry.polygons import (
    corners,
    crop_polygon,
    order_quads,
    quad_of,
    signed_areas,
    stack_polygons,
)

__all__ = [
    "areas",
    "clip",
    "corners",
    "crop_polygon",
    "iou",
    "order_quads",
    "quad_of",
    "shape_iou",
    "signed_areas",
    "stack_polygons",
    "suppress",
]
