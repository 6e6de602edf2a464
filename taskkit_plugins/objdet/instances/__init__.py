"""Instance segmentation: a box, a class and a mask for each object in an image."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from taskkit import Dataset, Derived, Inspection, Layout, Prediction, Sample, Shared
from taskkit_plugins.objdet import ObjectDetection
from taskkit_plugins.objdet.transforms import IMAGE_SIZE
from taskkit_plugins.vision import with_shared
from taskkit_plugins.vision.draw import Canvas
from taskkit_plugins.vision.formats import (
    Formats,
    InstanceFiles,
    InstanceMasks,
    format_of,
    formats_for,
    write_labelme,
)
from taskkit_plugins.vision.labels import (
    INSTANCES,
    ClassList,
    Patch,
    most_objects,
    spaced,
    variety,
)
from taskkit_plugins.vision.task import Captioned, entries_in, kit
from taskkit_plugins.vision.transforms import Tile

_own, _detector = entries_in(__name__), ObjectDetection.components
_TABLE = formats_for(INSTANCES) | {"files": InstanceFiles, "masks": InstanceMasks}
_FORMATS = Formats("instance", _TABLE, ["coco", "yolo", "labelme"], ["files"], ["masks"])
LabelFormat: Any = _FORMATS.names


class InstanceSegmentation(ObjectDetection):
    """Finds and outlines objects. A prediction is a detector's, with `masks`, `size` and `count`.

    Each mask is a `Patch`; in JSON, it is COCO's run-length code.
    """

    components = with_shared(
        {
            "backbone": {**_detector["backbone"]},
            "neck": {"PAN": _detector["neck"]["PAN"]},
            "head": _own("network", "InstanceHead"),
            "loss": _own("network", "InstanceLoss"),
            "postprocess": _own("postprocess", "MaskNMS"),
            "metric": _own("metric", "InstanceMetric"),
            "dataset": _FORMATS.datasets | kit("scenes", SyntheticShapes="ShapeInstances"),
            "transform": _own("labels", "InstanceLabelEncode")
            | {
                k: v
                for k, v in _detector["transform"].items()
                if k not in ("BoxLabelEncode", "Mixup")
            },
            "batch_transform": {**_detector["batch_transform"]},
        }
    )
    formats, default_config = _FORMATS, "instances.yml"

    def __init__(
        self,
        image_size: PositiveInt = IMAGE_SIZE,
        label_list: ClassList = None,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        learn_crowds: Shared[bool] = False,
        learn_difficult: Shared[bool] = False,
        tile: Shared[Tile] = None,
    ) -> None:
        """`label_list` comes from the training data unless it is given."""
        flags = learn_crowds, learn_difficult
        super().__init__(image_size, label_list, (), label_format, encoding, None, *flags, tile)

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        labels = spaced(train(), 20, lambda sample: sample["label"])
        if format_of(layout) == "masks":
            numbered = most_objects([label["masks"] for label in labels]) > 1
            return "each value of a mask is one object" if numbered else None
        outlined = any(not mask.inside.all() for label in labels for mask in label["masks"])
        names = [name for label in labels for name in label["names"]]
        classes = format_of(layout) in ("coco", "yolo", "files") or variety(names) <= 0.5
        return "objects have outlines" if outlined and classes else None

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        learned = sample["instance_ids"][~sample["ignored"]]
        masks = [Patch.around(sample["instances"] == number) for number in learned]
        caption = super().draw_targets(image, sample, inspection)[1]
        return Canvas(image).patches(masks).image, caption

    def draw_objects(self, canvas: Canvas, prediction: Prediction) -> Canvas:
        """Captions would hide the outlines of a crowd, so only a few objects get them."""
        canvas = canvas.patches(prediction["masks"])
        return super().draw_objects(canvas, prediction) if prediction["count"] <= 12 else canvas

    def to_json(self, prediction: Prediction) -> dict[str, Any]:
        masks = [mask.to_rle(prediction["size"]) for mask in prediction["masks"]]
        return prediction | {"masks": masks}

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        write_labelme(sample, prediction["masks"], prediction["labels"], folder, name)
