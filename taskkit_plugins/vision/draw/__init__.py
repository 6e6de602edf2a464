"""Pictures of labels and predictions. Images are BGR arrays, and are never drawn on in place."""

from .canvas import GREEN, PALETTE, RED, Canvas, save_picture
from .captions import captioned, lettering

__all__ = ["Canvas", "GREEN", "PALETTE", "RED", "captioned", "lettering", "save_picture"]
