"""Precision, recall and their harmonic mean, by the rules of ICDAR 2015."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import shapely
from pydantic import Field

from taskkit import Batch, UserError
from taskkit_plugins.vision.regions import stack_polygons

_Threshold = Annotated[float, Field(ge=0, lt=1)]


class DetMetric:
    """A detection counts if its IoU with an unmatched region is above `iou_constraint`.

    One that lies inside a don't-care region by more than `area_precision_constraint` is dropped.
    """

    def __init__(
        self,
        main_indicator: Literal["hmean", "precision", "recall"] = "hmean",
        iou_constraint: _Threshold = 0.5,
        area_precision_constraint: _Threshold = 0.5,
    ) -> None:
        self.main_indicator = main_indicator
        self.iou_constraint = iou_constraint
        self.area_precision_constraint = area_precision_constraint

    def measure(self, predictions: Sequence[Mapping[str, Any]], batch: Batch) -> dict[str, int]:
        if "polys" not in batch or "ignore_tags" not in batch:
            raise UserError(
                "DetMetric needs polys and ignore_tags: list DetLabelEncode in "
                "Eval.dataset.transforms, and both keys in its KeepKeys."
            )
        sums = {"matched": 0, "regions": 0, "detections": 0}
        for prediction, truth, ignored in zip(
            predictions, batch["polys"], batch["ignore_tags"], strict=True
        ):
            ignored = np.asarray(ignored, bool)
            pairs, dropped = self.match(truth, ignored, prediction["boxes"])
            sums["matched"] += len(pairs)
            sums["regions"] += int((~ignored).sum())
            sums["detections"] += int((~dropped).sum())
        return sums

    def summarize(self, sums: Mapping[str, int]) -> dict[str, float]:
        matched, regions, detections = sums["matched"], sums["regions"], sums["detections"]
        return {
            "precision": matched / max(detections, 1),
            "recall": matched / max(regions, 1),
            "hmean": 2 * matched / max(regions + detections, 1),
        }

    def match(
        self, truth: Any, ignored: np.ndarray, boxes: Any
    ) -> tuple[dict[int, int], np.ndarray]:
        """Region index -> box index, matched greedily in list order; and the dropped boxes."""
        regions, found = _shapes(truth), _shapes(boxes)
        region, box = shapely.STRtree(found).query(regions)
        region_area, box_area = shapely.area(regions)[region], shapely.area(found)[box]
        # IoU > t is the same as overlap > t / (1 + t) of the two areas' sum.
        needed = np.where(
            ignored[region],
            self.area_precision_constraint * box_area,
            self.iou_constraint / (1 + self.iou_constraint) * (region_area + box_area),
        )
        # Exact intersections are the cost, and bounding boxes rule out most neighbours.
        ours, theirs = shapely.bounds(regions)[region], shapely.bounds(found)[box]
        sides = np.minimum(ours[:, 2:], theirs[:, 2:]) - np.maximum(ours[:, :2], theirs[:, :2])
        near = sides.prod(axis=1) >= 0.999 * needed
        region, box = region[near], box[near]
        region_area, box_area = region_area[near], box_area[near]
        overlap = shapely.area(shapely.intersection(regions[region], found[box]))

        dropped = np.zeros(len(found), bool)
        inside = ignored[region] & (overlap > self.area_precision_constraint * box_area)
        dropped[box[inside]] = True
        close = overlap > self.iou_constraint * (region_area + box_area - overlap)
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
