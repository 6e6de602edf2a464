"""COCO's average precision, computed by pycocotools."""

import io
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pydantic import PositiveInt

from taskkit import Batch, Metric, Prediction, Shared, UserError, counted
from taskkit_plugins.objdet.labels import Objects
from taskkit_plugins.vision.scoring import class_gaps


class Scored(NamedTuple):
    source: str
    truth: Objects
    found: Mapping[str, Any]


@dataclass
class COCOMetric(Metric):
    """`map` averages over IoU 0.50 to 0.95, and `map50` is at 0.50; `ap/NAME` and `ap50/NAME` are
    the same for each class that has objects. Classes are matched by name.

    Up to `max_detections` count per image and class. Objects of a class that the model lacks
    count as missed, unless `skip_unknown` is set.
    """

    classes: Shared[list[str]]
    main_indicator: Literal["map", "map50", "map75"] = "map"
    max_detections: PositiveInt = 100
    skip_unknown: bool = False

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, list[Scored]]:
        if any("objects" not in meta for meta in batch["meta"]):
            raise UserError("COCOMetric needs BoxLabelEncode in Eval.dataset.transforms.")
        pairs = zip(batch["meta"], predictions, strict=True)
        return {"images": [Scored(meta["source"], meta["objects"], found) for meta, found in pairs]}

    def summarize(self, sums: dict[str, list[Scored]]) -> dict[str, float]:
        # Equal scores rank by their image's place, which batching must not change.
        images = sorted(sums["images"], key=lambda image: image.source)
        unknown = {name for image in images for name in image.truth.names} - set(self.classes)
        names = [*self.classes, *([] if self.skip_unknown else sorted(unknown))]
        table = self._average_precisions(images, names)
        present = np.flatnonzero(table[0] >= 0)
        if not len(present):
            return dict.fromkeys(("map", "map50", "map75"), math.nan)
        return {
            "map": table[:, present].mean(),
            "map50": table[0, present].mean(),
            "map75": table[5, present].mean(),
            **{f"ap/{names[index]}": table[:, index].mean() for index in present},
            **{f"ap50/{names[index]}": table[0, index] for index in present},
        }

    def report(self, sums: dict[str, list[Scored]]) -> Iterator[str]:
        counts = [Counter(image.truth.names) for image in sums["images"]]
        if all(image.truth.ignored.all() for image in sums["images"]):
            yield "These images hold no object to find, so average precision is undefined."
        else:
            yield from self._gaps(sums["images"])
        if dense := sum(max(count.values(), default=0) > self.max_detections for count in counts):
            yield (
                f"Over {self.max_detections} objects are of one class in "
                f"{counted(dense, 'image')}, and the rest count as missed. Raise "
                "Metric.max_detections and PostProcess.keep_top_k."
            )

    def _gaps(self, images: list[Scored]) -> list[str]:
        present = {name for _, truth, _ in images for name in compress(truth.names, ~truth.ignored)}
        found = {name for image in images for name in image.found["labels"]}
        has, named = ([name in some for name in self.classes] for some in (present, found))
        return class_gaps(self.classes, has, named)

    def _average_precisions(self, images: list[Scored], names: list[str]) -> np.ndarray:
        """IoU thresholds x classes, with -1 for a class that has no object."""
        ids = {name: index for index, name in enumerate(names)}
        truths, detections = [], []
        for number, (_, truth, found) in enumerate(images):
            for box, name, crowd, difficult in zip(*truth, strict=True):
                # pycocotools ignores an object whose area is out of range, just as VOC ignores
                # a difficult one. A crowd has a looser rule of its own.
                flags = {"iscrowd": int(crowd), "area": -1 if difficult else 1}
                truths.append(_annotation(number, ids.get(name, -1), box) | flags)
            rows = zip(found["boxes"], found["labels"], found["scores"], strict=True)
            for box, name, score in rows:
                entry = _annotation(number, ids.get(name, -1), box)
                detections.append(entry | {"score": float(score), "area": 1})
        with redirect_stdout(io.StringIO()):
            sets = (_coco(entries, len(images), len(names)) for entries in (truths, detections))
            evaluation = COCOeval(*sets, "bbox")
            evaluation.params.areaRng = evaluation.params.areaRng[:1]
            evaluation.params.maxDets = [self.max_detections]
            evaluation.evaluate()
            evaluation.accumulate()
        return evaluation.eval["precision"][..., 0, 0].mean(axis=1)


def _annotation(image: int, category: int, box: Sequence[float]) -> dict[str, Any]:
    left, top, right, bottom = map(float, box)
    bbox = [left, top, right - left, bottom - top]
    return {"image_id": image, "category_id": category, "bbox": bbox}


def _coco(entries: list[dict[str, Any]], images: int, categories: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": index} for index in range(images)],
        "categories": [{"id": index} for index in range(categories)],
        # An id of 0 would read as "unmatched".
        "annotations": [entry | {"id": index} for index, entry in enumerate(entries, 1)],
    }
    coco.createIndex()
    return coco
