"""Transforms for any image task, and what to build others on."""

from .base import Geometric, PositiveShare, Share, happens
from .colour import RandomDistort
from .geometric import RandomCrop, RandomFlip, RandomWarp, ResizeToFit
from .pixels import DecodeImage, NormalizeImage, ToCHWImage
from .points import PointLabelEncode
from .text import JitterBox, RecAug, RecResizeImg
from .tiles import DecodeTiles, Tile, size_of
from .whole import RandomResizedCrop, ResizeImage

__all__ = [
    "DecodeImage", "Geometric", "JitterBox", "NormalizeImage", "PositiveShare", "RandomCrop",
    "RandomDistort", "RandomFlip", "RandomWarp", "RecAug", "RecResizeImg", "ResizeToFit", "Share",
    "ToCHWImage", "PointLabelEncode", "RandomResizedCrop", "ResizeImage", "happens",
    "DecodeTiles", "Tile", "size_of",
]  # fmt: skip
