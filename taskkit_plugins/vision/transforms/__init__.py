"""Transforms for any image task, and what to build others on."""

from .base import Geometric, Share, happens
from .colour import RandomDistort
from .geometric import RandomCrop, RandomFlip, RandomWarp, ResizeToFit
from .pixels import DecodeImage, NormalizeImage, ToCHWImage
from .points import PointLabelEncode
from .text import JitterBox, RecAug, RecResizeImg
from .tiles import DecodeTiles, Tile, size_of
from .whole import RandomResizedCrop, ResizeImage

__all__ = [
    "DecodeImage", "DecodeTiles", "Geometric", "JitterBox", "NormalizeImage", "PointLabelEncode",
    "RandomCrop", "RandomDistort", "RandomFlip", "RandomResizedCrop", "RandomWarp", "RecAug",
    "RecResizeImg", "ResizeImage", "ResizeToFit", "Share", "Tile", "ToCHWImage", "happens",
    "size_of",
]  # fmt: skip
