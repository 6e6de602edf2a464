"""Cache keys for what is made from an image file. They follow its bytes, not its name or time."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

import cv2
import PIL

from taskkit import Cache
from taskkit_plugins.vision.images.files import stream
from taskkit_plugins.vision.images.sources import range_of


def cache_key(source: Path | str | bytes, *settings: object) -> str:
    """Give the `Cache` key of what these `settings` make of an encoded image."""
    with stream(source) as file:
        if isinstance(source, bytes):
            content = hashlib.sha256(source).hexdigest()
        else:
            state = os.fstat(file.fileno())
            stamp = state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns
            content = _digest(os.fspath(source), stamp)
    return Cache.key(content, range_of(source), PIL.__version__, cv2.__version__, *settings)


@lru_cache(1 << 16)
def _digest(path: str, stamp: tuple[int, ...]) -> str:
    with stream(path) as file:
        return hashlib.sha256(file.read()).hexdigest()
