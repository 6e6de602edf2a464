"""When a found region, or a text that was read, counts as the labelled one."""

import unicodedata
from typing import Any

import numpy as np
import shapely

from taskkit_plugins.vision.geometry import stack_polygons


def normalise(text: str) -> str:
    """Letters and digits without case. A text of nothing but signs keeps its signs."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = "".join(char for char in folded if unicodedata.category(char)[0] in "LNM")
    return kept or "".join(folded.split())


def match_regions(
    truth: Any, ignored: np.ndarray, boxes: Any, min_iou: float = 0.5, max_inside: float = 0.5
) -> tuple[dict[int, int], np.ndarray]:
    """Region index -> box index, matched greedily in list order; and which boxes are dropped,
    for lying inside an ignored region by more than `max_inside`."""
    regions, found = _shapes(truth), _shapes(boxes)
    region, box = shapely.STRtree(found).query(regions)
    region_area, box_area = shapely.area(regions)[region], shapely.area(found)[box]
    # IoU > t is the same as overlap > t / (1 + t) of the two areas' sum.
    needed = np.where(
        ignored[region],
        max_inside * box_area,
        min_iou / (1 + min_iou) * (region_area + box_area),
    )
    # Exact intersections are the cost, and bounding boxes rule out most neighbours.
    ours, theirs = shapely.bounds(regions)[region], shapely.bounds(found)[box]
    sides = np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2])
    near = sides.prod(axis=1) >= 0.999 * needed
    region, box = region[near], box[near]
    region_area, box_area = region_area[near], box_area[near]
    overlap = shapely.area(shapely.intersection(regions[region], found[box]))

    dropped = np.zeros(len(found), bool)
    inside = ignored[region] & (overlap > max_inside * box_area)
    dropped[box[inside]] = True
    close = overlap > min_iou * (region_area + box_area - overlap)
    close &= ~ignored[region] & ~dropped[box]
    pairs: dict[int, int] = {}
    taken = set()
    for one, other in sorted(zip(region[close].tolist(), box[close].tolist(), strict=True)):
        if one not in pairs and other not in taken:
            pairs[one] = other
            taken.add(other)
    return pairs, dropped


def _shapes(polygons: Any) -> np.ndarray:
    if not len(polygons):
        return np.empty(0, object)
    points = polygons if isinstance(polygons, np.ndarray) else stack_polygons(polygons)
    shapes = shapely.polygons(points)
    broken = ~shapely.is_valid(shapes)
    shapes[broken] = shapely.convex_hull(shapes[broken])
    return shapes
