"""COCO's average precision, computed by pycocotools."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import PositiveInt

from taskkit import Batch, Metric, Prediction, Shared, UserError, counted
from taskkit_plugins.objdet.coco import Matches, average_precisions, match
from taskkit_plugins.objdet.labels import Objects
from taskkit_plugins.vision.geometry import TILES
from taskkit_plugins.vision.scoring import class_gaps


class Scored(NamedTuple):
    source: str
    truth: Objects
    found: Mapping[str, Any]
    matches: dict[str, Matches]
    """For each of the metric's `kinds`."""
    most: int
    """How many detections of a class count."""


@dataclass
class COCOMetric(Metric):
    """`map` averages over IoU 0.50 to 0.95, and `map50` is at 0.50; `ap/NAME` and `ap50/NAME` are
    the same for each class that has objects. Classes are matched by name.

    Up to `max_detections` count per class and image, or per tile's area of it. Objects of a class
    that the model lacks count as missed, unless `skip_unknown` is set.
    """

    classes: Shared[list[str]]
    main_indicator: Literal["map", "map50", "map75"] = "map"
    max_detections: PositiveInt = 100
    skip_unknown: bool = False
    kinds: ClassVar[dict[str, str]] = {"": "bbox"}
    """What pycocotools compares, by the prefix of those scores."""

    def measure(self, predictions: list[Prediction], batch: Batch) -> dict[str, list[Scored]]:
        if any("objects" not in meta for meta in batch["meta"]):
            raise UserError("COCOMetric needs BoxLabelEncode in Eval.dataset.transforms.")
        images = []
        for meta, found in zip(batch["meta"], predictions, strict=True):
            truth, tiles = meta["objects"], meta.get(TILES)
            area = math.ceil(math.prod(tiles.size) / tiles.side**2) if tiles else 1
            most = self.max_detections * area
            matches = {
                prefix: match(truth, found, kind, most) for prefix, kind in self.kinds.items()
            }
            kept: Prediction = {key: found[key] for key in ("labels", "count") if key in found}
            images.append(Scored(meta["source"], truth._replace(masks=()), kept, matches, most))
        return {"images": images}

    def summarize(self, sums: dict[str, list[Scored]]) -> dict[str, float]:
        # Equal scores rank by their image's place, which batching must not change.
        images = sorted(sums["images"], key=lambda image: image.source)
        unknown = {name for image in images for name in image.truth.names} - set(self.classes)
        names = [*self.classes, *([] if self.skip_unknown else sorted(unknown))]
        scores: dict[str, float] = {}
        for prefix in self.kinds:
            table = average_precisions([image.matches[prefix] for image in images], names)
            scores |= {prefix + name: value for name, value in _named(table, names).items()}
        return scores

    def report(self, sums: dict[str, list[Scored]]) -> Iterator[str]:
        if all(image.truth.ignored.all() for image in sums["images"]):
            yield "These images hold no object to find, so average precision is undefined."
        else:
            yield from self._gaps(sums["images"])
        crowded = (max(Counter(i.truth.names).values(), default=0) > i.most for i in sums["images"])
        if dense := sum(crowded):
            yield (
                f"Over {self.max_detections} objects are of one class in "
                f"{counted(dense, 'image')}, and the rest count as missed. Raise "
                "Metric.max_detections and PostProcess.keep_top_k."
            )

    def _gaps(self, images: list[Scored]) -> list[str]:
        present = {
            name for _, truth, *_ in images for name in compress(truth.names, ~truth.ignored)
        }
        found = {name for image in images for name in image.found["labels"]}
        has, named = ([name in some for name in self.classes] for some in (present, found))
        return class_gaps(self.classes, has, named)


def _named(table: np.ndarray, names: list[str]) -> dict[str, float]:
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
