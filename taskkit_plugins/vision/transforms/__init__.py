"""Transforms for any image task."""

from taskkit_plugins.vision.transforms.augment import (
    FILL,
    Augmentation,
    PositiveShare,
    RandomDistort,
    RandomFlip,
    Share,
)
from taskkit_plugins.vision.transforms.pixels import DecodeImage, NormalizeImage, ToCHWImage
from taskkit_plugins.vision.transforms.text_augment import JitterBox, RecAug
from taskkit_plugins.vision.transforms.text_resize import RecResizeImg

__all__ = [
    "Augmentation",
    "DecodeImage",
    "FILL",
    "JitterBox",
    "NormalizeImage",
    "PositiveShare",
    "RandomDistort",
    "RandomFlip",
    "RecAug",
    "RecResizeImg",
    "Share",
    "ToCHWImage",
]
