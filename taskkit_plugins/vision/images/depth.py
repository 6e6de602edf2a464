"""Scaling deep images, which have more than 8 bits, and choosing the range for it."""

import math
from collections.abc import Iterable

import numpy as np

from taskkit_plugins.vision.images.sources import Range

NO_DATA = 1e30
"""Values beyond this, as in GeoTIFFs, stand for none."""
_OUTLYING_PERCENT, _MOST_WIDENING, _MOST_VALUES = 0.1, 4, 1 << 18
_SET_RANGE = "set Global.input_range to the [low, high] of the values"


def to_8_bits(values: np.ndarray, input_range: Range | None, losses: list[str]) -> np.ndarray:
    """Without a range, keep the upper 8 of 16 bits, and take floats for 0..1 or 0..255."""
    whole = values.dtype.kind != "f"
    if not whole and not np.isfinite(values).all():
        losses.append("an image has values that are NaN or infinite; they become black or white")
        values = np.nan_to_num(values, nan=input_range[0] if input_range else 0)
    least, most = values.min().item(), values.max().item()
    low, high = input_range or (0, 65535 if whole else 1 if most <= 1 else 255)
    span = f"{low:g}..{high:g}"
    if least < low or most > high:
        losses.append(f"an image has values outside {span}, which are clipped; {_SET_RANGE}")
        values = values.astype(np.float64).clip(low, high)
    if not input_range:
        losses.append(
            f"a deep image is cut to 8 bits from {span}, as the model has no range of its own; "
            f"if that leaves it dark, {_SET_RANGE}"
        )
        if whole:
            return (values.astype(np.uint16) >> 8).astype(np.uint8)
    elif not whole or high - low > 255:
        losses.append(
            f"a deep image is scaled from {span} to 8 bits; if finer steps matter, narrow "
            "Global.input_range"
        )
    return ((values.astype(np.float32) - low) * (255 / (high - low))).round().astype(np.uint8)


def range_for(images: Iterable[np.ndarray]) -> list[float] | None:
    """A range for these deep images, with room for others like them. None if there are none.

    Hot pixels and the like are left outside, where they would take most of the 256 levels.
    """
    found, whole = [], True
    for image in images:
        whole &= image.dtype.kind != "f"
        if (values := image[np.abs(image, dtype=np.float64) < NO_DATA]).size:
            some = values[:: values.size // _MOST_VALUES + 1].astype(np.float64)
            usual = np.percentile(some, [_OUTLYING_PERCENT, 100 - _OUTLYING_PERCENT])
            found.append([values.min(), *usual, values.max()])
    if not found:
        return None
    least, low = np.min(found, 0)[:2].tolist()
    high, most = np.max(found, 0)[2:].tolist()
    reach = _MOST_WIDENING * (high - low) or math.inf
    low, high = least if low - least <= reach else low, most if most - high <= reach else high
    if 0 <= low <= high / 2:  # a sensor's own scale, such as 0..4095 or 0..1
        top = 2.0 ** math.ceil(math.log2(high + whole or 1))
        return [0, int(top) - 1 or 1] if whole else [0, top]
    room = (high - low) / 8 or 1
    digits = -math.floor(math.log10(room))
    digits = min(digits, 0) if whole else digits
    return [round(low - room, digits), round(high + room + whole, digits)]
