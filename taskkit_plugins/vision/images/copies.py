"""Telling that images are copies of one another: by their names, their bytes or their pixels."""

import hashlib
import math
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

import cv2
import numpy as np

from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.images.decoder import decode, unsaid
from taskkit_plugins.vision.images.files import opened
from taskkit_plugins.vision.images.sources import Deferred, ImageSource

T = TypeVar("T")
_SUFFIX = re.compile(r"\.\w{2,4}$")
_AUGMENTED = re.compile(r"\.rf\.[0-9A-Za-z]{16,}$")  # Roboflow's
_COPY = re.compile(
    r"(( -)? (copy|kopie|copie|copia|副本)( \d+| \(\d+\))?| \(copy( \d+)?\))+$|(?<![^/])copy of ",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r" ?\(\d\)$")
_MOST_NUMBERED = 3
_THUMBNAIL, _COMPARED = 16, 1024
_BLUR, _LEAST_CONTRAST = 1.5, 32
_TOLERANCE, _SAME_QUALITY_TOLERANCE = 0.1, 0.02
"""The largest difference in a copy, as a share of the image's contrast."""


def named_alike(names: Iterable[str]) -> list[list[str]]:
    """Sets of files in one folder whose names mark them as copies.

    `a (1).png` counts only beside an `a.png`, and only among a few, as many sets are numbered so.
    """
    stems = {name: _SUFFIX.sub("", name) for name in names}
    originals = {name: _COPY.sub("", _AUGMENTED.sub("", stem)) for name, stem in stems.items()}
    marked = {original for name, original in originals.items() if original != stems[name]}
    found = _sets((original, name) for name, original in originals.items() if original in marked)
    numbered = {_NUMBERED.sub("", stem) for stem in stems.values() if stem.endswith(")")}
    numbered &= {*stems.values()}
    bare = ((_NUMBERED.sub("", stem), name) for name, stem in stems.items() if numbered)
    families = _sets(pair for pair in bare if pair[0] in numbered)
    return found + [family for family in families if len(family) <= 1 + _MOST_NUMBERED]


def same_bytes(files: Mapping[str, str]) -> list[list[str]]:
    """Sets of the names whose files are equal. Only those of one size are read."""

    def sizes() -> Iterator[tuple[int, str]]:
        for name, file in files.items():
            with suppress(OSError):  # the check names it
                yield os.stat(file).st_size, name  # noqa: PTH116 (a Path is slow)

    def digests(names: list[str], size: int) -> Iterator[tuple[bytes, str]]:
        for name in names:
            with suppress(OSError), open(files[name], "rb", 0) as file:  # noqa: PTH123
                if size > 0:  # uncompressed files are all of one size, but soon differ
                    file.seek(os.fstat(file.fileno()).st_size // 2)
                if content := file.read(size):
                    yield hashlib.sha1(content).digest(), name

    found = _sets(sizes())
    for size in 4096, -1:
        found = [equal for names in found for equal in _sets(digests(names, size))]
    return found


def _sets(keyed: Iterable[tuple[Hashable, T]]) -> list[list[T]]:
    by_key = defaultdict(list)
    for key, item in keyed:
        by_key[key].append(item)
    return [items for items in by_key.values() if len(items) > 1]


def thumbnail(image: np.ndarray) -> np.ndarray | None:
    """Of the green channel, which RGB and BGR share. None if the image is too small to tell."""
    if min(image.shape[:2]) < _THUMBNAIL:
        return None
    green = cv2.extractChannel(image, 1)
    return resize(green, (_THUMBNAIL, _THUMBNAIL), "area")


def is_near_copy(first: ImageSource, second: ImageSource) -> bool:
    """Whether two images differ, but nowhere by more than resizing and compression explain.

    The largest difference decides, since two forms or two video frames agree almost everywhere.
    """
    one, other = decode(first, note=unsaid), decode(second, note=unsaid)
    if np.array_equal(one, other):
        return False
    if one.shape == other.shape and (compression := _compression(first)) == _compression(second):
        return bool(compression) and _difference(one, other) <= _SAME_QUALITY_TOLERANCE
    return _difference(one, other) <= _TOLERANCE


def _compression(source: ImageSource) -> object:
    """What is equal for files of one lossy encoder and quality; None for lossless ones."""
    if isinstance(source, np.ndarray | Deferred):
        return "unknown"  # such as crops, whose pages are taken to be saved alike
    with opened(source) as image:
        if image.format in ("AVIF", "WEBP", "JPEG2000"):
            return object()  # its quality is not stored
        return getattr(image, "quantization", None)


def _difference(first: np.ndarray, second: np.ndarray) -> float:
    height, width = np.minimum(first.shape[:2], second.shape[:2]).tolist()
    scale = min(1.0, max(_COMPARED / max(height, width), _THUMBNAIL / min(height, width)))
    size = round(height * scale), round(width * scale)
    one, other = (
        cv2.GaussianBlur(resize(image, size, "area").astype(np.float32), (0, 0), _BLUR)
        for image in (first, second)
    )
    grey = cv2.cvtColor(one, cv2.COLOR_BGR2GRAY)
    contrast, apart = np.ptp(grey), np.abs(grey - cv2.cvtColor(other, cv2.COLOR_BGR2GRAY)).max()
    tint = np.abs(one - other).mean((0, 1)).max()  # JPEG keeps colours only coarsely
    return float(max(apart, 2 * tint) / contrast) if contrast >= _LEAST_CONTRAST else math.inf
