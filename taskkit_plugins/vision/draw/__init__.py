"""Pictures of labels and predictions."""

from taskkit_plugins.vision.draw.captions import captioned, lettering
from taskkit_plugins.vision.draw.shapes import GREEN, RED, draw_polygons, save_picture

__all__ = ["GREEN", "RED", "captioned", "draw_polygons", "lettering", "save_picture"]
