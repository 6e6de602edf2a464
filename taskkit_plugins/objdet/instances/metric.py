"""COCO's average precision for masks, and the error of the count."""

import statistics
from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveInt

from taskkit_plugins.objdet.metric import COCOMetric, Scored


@dataclass
class InstanceMetric(COCOMetric):
    """`COCOMetric`'s scores of the boxes, and the same of the masks, as `mask_map` and so on.

    `count_error` is that of the median image, as a share of its objects. The count is of those
    above `PostProcess.score_threshold`.
    """

    main_indicator: Literal["mask_map", "mask_map50", "map", "map50"] = "mask_map"  # type: ignore[assignment]
    max_detections: PositiveInt = 500
    kinds = {"mask_": "segm", "": "bbox"}

    def summarize(self, sums: dict[str, list[Scored]]) -> dict[str, float]:
        counts = ((image.found["count"], (~image.truth.ignored).sum()) for image in sums["images"])
        error = statistics.median(abs(found - true) / max(true, 1) for found, true in counts)
        return super().summarize(sums) | {"count_error": error}
