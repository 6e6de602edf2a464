"""What a sample's `image` can be, and how it carries its model's range of values.

The range travels on the path, bytes or array itself. So whatever decodes the image, in a transform,
a report or a plugin's own drawing, scales it alike, and other code still sees the type it expects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import Sample, UserError


@dataclass(frozen=True)
class Deferred:
    """An 8-bit image that is made each time it is decoded, such as a page of a PDF."""

    read: Callable[[], np.ndarray]
    nbytes: int = 0
    """The memory that it holds meanwhile."""
    input_range: Sequence[Any] | None = None


ImageSource = Path | str | bytes | np.ndarray | Deferred
Range = Sequence[Any]
"""A `[low, high]`, or a list with one for each band."""


class _File(type(Path())):  # type: ignore[misc]
    pass


class _Name(str):
    pass


class _Encoded(bytes):
    pass


class Pixels(np.ndarray):
    """An array that may be deep, and that remembers what was lost in reading its file."""

    input_range: Range | None = None
    losses: Sequence[str] = ()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return marked, (np.asarray(self), self.losses, self.input_range)


def marked(array: np.ndarray, losses: Sequence[str], input_range: Range | None = None) -> Pixels:
    pixels = array.view(Pixels)
    pixels.losses, pixels.input_range = losses, input_range
    return pixels


def losses_of(source: ImageSource) -> Sequence[str]:
    return getattr(source, "losses", ())


def range_of(source: ImageSource) -> Range | None:
    return getattr(source, "input_range", None)


def is_per_band(input_range: Range | None) -> bool:
    return bool(input_range and isinstance(input_range[0], Sequence))


def with_range(source: Any, input_range: Range | None) -> Any:
    """The same image, which `decode` scales from `[low, high]` if it has more than 8 bits."""
    if input_range and isinstance(source, np.ndarray):
        needed = source.dtype != np.uint8 or is_per_band(input_range)
        return marked(source, losses_of(source), input_range) if needed else source
    if input_range and isinstance(source, Deferred):
        return replace(source, input_range=input_range)
    carriers: dict[type, Any] = {Path: _File, str: _Name, bytes: _Encoded}
    for kind, carrier in carriers.items():
        if input_range and isinstance(source, kind):
            source = carrier(source)
            source.input_range = input_range
    return source


def image_of(sample: Sample) -> ImageSource:
    """For a sample that may come from the user's own code."""
    if not isinstance(sample.get("image"), np.ndarray) and hasattr(sample.get("image"), "moved"):
        return np.asarray(sample["image"])  # a `Pyramid`
    if not isinstance(image := sample.get("image"), ImageSource):
        fault = f"is a {type(image).__name__}" if "image" in sample else "is missing"
        raise UserError(
            f"A sample's `image` {fault} (its keys: {', '.join(map(str, sample))}). "
            "Give a path, encoded bytes or a BGR array under that key."
        )
    return image
