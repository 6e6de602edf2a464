"""Text regions: reading them from a label, and repairing them."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from taskkit import BadSample
from taskkit_plugins.vision.geometry import signed_areas, stack_polygons
from taskkit_plugins.vision.labels.annotations import Shape, limit_polygons

DONT_CARE = ("*", "###")
PLACEHOLDERS = ("TEMPORARY", "待识别")
"""The text that PPOCRLabel gives a box until someone types one."""
_FORM = 'write it as [{"transcription": "text", "points": [[x, y], ...]}, ...]'
_FARTHEST = 1e7


class Regions(NamedTuple):
    polygons: np.ndarray
    """float32 [count, points, 2]. Shorter polygons repeat their last point."""
    texts: list[str]
    ignored: np.ndarray
    """True for don't-care regions, and for those with no area."""


def parse_regions(
    label: str | list[dict[str, Any]],
    size: tuple[int, int] | None = None,
    note: Callable[[str, int], None] = lambda cause, count: None,
    source: str = "",
) -> Regions:
    """One region per entry of a detection label, each a simple polygon or else ignored.

    Polygons are clipped to an image of `size` (height, width). `note(cause, count)` hears of
    every change.
    """
    polygons, texts = read_regions(label, source)
    ignored = np.array([text in DONT_CARE for text in texts], bool)
    return Regions(polygons, texts, ignored | _repair(polygons, size, note))


def read_regions(label: str | list[dict[str, Any]], source: str) -> tuple[np.ndarray, list[str]]:
    """The polygons and texts of a detection label, as written."""
    entries = _load(label) if isinstance(label, str) else label
    try:
        outlines = [entry["points"] for entry in entries]
        texts = [_text(entry["transcription"]) for entry in entries]
        limit_polygons(len(outlines), max(map(len, outlines), default=0), source)
        with np.errstate(over="ignore"):  # infinities are refused below
            polygons = stack_polygons(outlines)
    except KeyError as error:
        raise BadSample(f"a region has no {error} key; {_FORM}") from None
    except (TypeError, ValueError, OverflowError):
        raise BadSample(f"the label is not a list of regions; {_FORM}") from None
    if not (np.abs(polygons) < _FARTHEST).all():
        raise BadSample("a region's coordinate is no number of pixels; correct it")
    return polygons, texts


def placeholders_among(counts: Counter[str]) -> list[str]:
    """Pick the `PLACEHOLDERS` that are too common among these texts to be real words."""
    return [text for text in PLACEHOLDERS if 1000 * counts[text] > counts.total()]


def text_shape(text: str, polygon: np.ndarray) -> Shape:
    """A region as a shape of the class `text`."""
    return Shape("text", text, polygons=[polygon], difficult=text in DONT_CARE, ordered=True)


def _load(label: str) -> list[dict[str, Any]]:
    try:
        entries = json.loads(label, strict=False)
    except (ValueError, RecursionError) as error:
        detail = f"at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else ""
        raise BadSample(f"the label is not JSON; {_FORM}", detail) from None
    if not isinstance(entries, list):
        raise BadSample(f"the label is not a list of regions; {_FORM}")
    return entries


def _text(value: Any) -> str:
    return "" if value is None else str(value)


def _tangled(polygons: np.ndarray) -> np.ndarray:
    """The indices of the polygons that are not simple. Convex quads, the usual case, are."""
    suspects: np.ndarray = np.arange(len(polygons))
    if polygons.shape[1] == 4:
        edges = polygons[:, [1, 2, 3, 0]] - polygons
        following = edges[:, [1, 2, 3, 0]]
        turns = edges[..., 0] * following[..., 1] - edges[..., 1] * following[..., 0]
        suspects = np.flatnonzero(np.abs(np.sign(turns).sum(axis=1)) < 4)
    if not len(suspects):
        return suspects
    return suspects[~shapely.is_valid(shapely.polygons(polygons[suspects]))]


def _untangle(polygons: np.ndarray) -> np.ndarray:
    """Replace each polygon that is not simple by its convex hull; returns which were."""
    changed = np.zeros(len(polygons), bool)
    for index in _tangled(polygons):
        hull = cv2.convexHull(polygons[index])[:, 0]
        hull = hull if signed_areas(hull) >= 0 else hull[::-1]
        first = np.abs(hull - polygons[index, 0]).sum(axis=1).argmin()
        polygons[index] = hull[
            (first + np.arange(polygons.shape[1]).clip(max=len(hull) - 1)) % len(hull)
        ]
        changed[index] = True
    return changed


def _repair(
    polygons: np.ndarray, size: tuple[int, int] | None, note: Callable[[str, int], None]
) -> np.ndarray:
    """Repairs in place, and returns which polygons have no area."""
    crossed = _untangle(polygons)
    flat = np.abs(signed_areas(polygons)) < 1e-3
    counts = {
        "a polygon crosses itself; its convex hull is used": crossed & ~flat,
        "a polygon has no area; it is ignored": flat,
    }
    if size is not None:
        clipped = polygons.clip(0, np.array(size[::-1], np.float32))
        outside = (clipped != polygons).any(axis=(1, 2)) & ~flat
        if outside.any():
            polygons[:] = clipped
            _untangle(polygons)
            gone = outside & (np.abs(signed_areas(polygons)) < 1e-3)
            counts["a polygon is partly outside its image; it is clipped"] = outside & ~gone
            counts["a polygon is outside its image; it is ignored"] = gone
            flat = flat | gone
    for cause, which in counts.items():
        if which.any():
            note(cause, int(which.sum()))
    return flat
