"""pycocotools' evaluation in its two halves, so that each image is matched only once."""

import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.cocoeval import COCOeval

from taskkit_plugins.objdet.labels import Objects

Matches = dict[str, Any]
"""What `COCOeval.evaluateImg` gives for each class in an image."""


def _evaluation(kind: str, most: int) -> COCOeval:
    evaluation = COCOeval(iouType=kind)
    evaluation.params.areaRng, evaluation.params.maxDets = evaluation.params.areaRng[:1], [most]
    return evaluation


def match(truth: Objects, found: Mapping[str, Any], kind: str, most: int) -> Matches:
    """Match an image's `most` surest detections of each class with its objects."""
    evaluation = _evaluation(kind, most)

    def by_class(names: Sequence[str], boxes: Any, masks: Any, rows: list[dict]) -> Any:
        entries = defaultdict(list)
        for at, (name, box, row) in enumerate(zip(names, boxes, rows, strict=True)):
            left, top, right, bottom = map(float, box)
            # An id of 0 would read as "unmatched".
            entry = row | {"id": at + 1, "bbox": [left, top, right - left, bottom - top]}
            if kind == "segm":
                entry["segmentation"] = masks[at].to_rle(found["size"])
            entries[0, name].append(entry)
        return entries

    # pycocotools ignores an object whose area is out of range, just as VOC ignores a difficult
    # one. A crowd has a looser rule of its own.
    flags = [
        {"iscrowd": int(crowd), "ignore": int(crowd), "area": -1 if difficult else 1}
        for crowd, difficult in zip(truth.crowd, truth.difficult, strict=True)
    ]
    scores = [{"score": float(score), "area": 1} for score in found["scores"]]
    evaluation._gts = by_class(truth.names, truth.boxes, truth.masks, flags)
    evaluation._dts = by_class(found["labels"], found["boxes"], found.get("masks"), scores)
    names = {*truth.names, *found["labels"]}
    evaluation.ious = {(0, name): evaluation.computeIoU(0, name) for name in names}
    sizes = evaluation.params.areaRng[0]
    return {name: evaluation.evaluateImg(0, name, sizes, most) for name in names}


def average_precisions(images: Sequence[Matches], names: list[str]) -> np.ndarray:
    """IoU thresholds x classes, with -1 for a class that has no object."""
    evaluation = _evaluation("bbox", np.iinfo(np.int32).max)
    settings = evaluation._paramsEval = evaluation.params
    settings.imgIds, settings.catIds = list(range(len(images))), list(range(len(names)))
    evaluation.evalImgs = [image.get(name) for name in names for image in images]
    with redirect_stdout(io.StringIO()):
        evaluation.accumulate()
    return evaluation.eval["precision"][..., 0, 0].mean(axis=1)
