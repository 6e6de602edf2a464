"""Object detection: a box and a class for each object in an image."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from taskkit import Arrays, Dataset, Derived, Inspection, Layout, Node, Prediction, Sample, Shared
from taskkit_plugins.objdet.labels import FLAGS, BoxLabelEncode, box_shares, names_in, read_objects
from taskkit_plugins.objdet.report import BoxReviewer
from taskkit_plugins.objdet.scale import long_side_of, tile_for
from taskkit_plugins.objdet.transforms import IMAGE_SIZE
from taskkit_plugins.objdet.yolo.anchors import Anchors, carry_head, fit_anchors
from taskkit_plugins.vision import ImageTask, only, with_shared
from taskkit_plugins.vision.draw import Canvas, save_picture
from taskkit_plugins.vision.formats import Formats, format_of, formats_for, write_voc
from taskkit_plugins.vision.images import overview, probe
from taskkit_plugins.vision.labels import (
    OBJECTS,
    ClassList,
    carry_classes,
    check_classes,
    classes_by_sample,
    derive_classes,
    listed_classes,
    spaced,
    take_notes,
    variety,
)
from taskkit_plugins.vision.task import Captioned, entries_in, kit
from taskkit_plugins.vision.transforms import Tile

_own = entries_in(__name__)
_MIN_SIDE, _DRAWN_SIDE = 4, 480
_OWN_FORMATS = ["coco", "voc", "yolo"]
_FORMATS = Formats("object detection", formats_for(OBJECTS), _OWN_FORMATS)
LabelFormat: Any = _FORMATS.names


class ObjectDetection(ImageTask):
    """Finds objects. A prediction is `{"boxes", "scores", "labels", "class_ids"}`.

    The surest come first. A box is left, top, right and bottom in the image's own pixels.
    """

    components = with_shared(
        {
            "backbone": kit("nets", "CompactNet", "DarkNet", "PPLCNetV3", "PPLCNetV4")
            | kit("nets", MobileNetV3="DetMobileNetV3", PPHGNetV2_B4="PPHGNetV2B4")
            | kit("nets", ResNet_vd="ResNetVd"),
            "neck": _own("yolo.network", "YOLOv3FPN") | _own("anchor_free.neck", "PAN"),
            "head": _own("yolo.network", "YOLOv3Head") | _own("anchor_free.head", "AnchorFreeHead"),
            "loss": _own("yolo.loss", "YOLOv3Loss") | _own("anchor_free.loss", "AnchorFreeLoss"),
            "postprocess": _own("postprocess", "NMS"),
            "metric": _own("metric", "COCOMetric"),
            "dataset": _FORMATS.datasets | kit("scenes", SyntheticShapes="ShapeBoxes"),
            "transform": _own("labels", "BoxLabelEncode")
            | kit("transforms", "RandomDistort", DecodeImage="DecodeTiles")
            | _own("transforms", "Mixup", "Mosaic", "RandomCrop", "RandomExpand", "RandomFlip")
            | _own("transforms", "ResizeToFit"),
            "batch_transform": _own("transforms", "BatchRandomResize"),
        }
    )
    formats, reviewer, default_config = _FORMATS, BoxReviewer, "objdet_anchorfree.yml"
    scores_training_batches = False
    reads_bands = True

    def __init__(
        self,
        image_size: PositiveInt = IMAGE_SIZE,
        label_list: ClassList = None,
        anchors: Anchors | tuple[()] | None = None,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
        learn_crowds: Shared[bool] = False,
        learn_difficult: Shared[bool] = False,
        tile: Shared[Tile] = None,
    ) -> None:
        """`label_list` and `anchors` come from the training data unless they are given.

        `anchors: []` is for a head that has none.
        """
        super().__init__(encoding, label_format)
        self.listed = listed_classes(label_list)
        self.image_size, self.anchors, self.tile = image_size, anchors, tile
        self.learned = learn_crowds, learn_difficult

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        names = [name for found in spaced(train(), 200, names_in) for name in found]
        repeated = variety(names) <= 0.2 and set(names) != {"text"}  # the class of transcriptions
        classes = format_of(layout) in _OWN_FORMATS or repeated
        return "objects have a box and a class" if names and classes else None

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        dataset = train()
        classes = self.listed or derive_classes(dataset, names_in)
        shares = box_shares(dataset, classes, self.learned)
        derived: dict[str, Any] = {"classes": classes}
        if self.tile and (long_side := long_side_of(dataset)):
            if self.tile == "auto" and (side := tile_for(long_side, shares, self.image_size)):
                derived["training_tile"] = side
            shares = shares * long_side / (self._tile(derived) or long_side)
        if self.anchors != ():
            derived["anchors"] = self.anchors or fit_anchors(shares * self.image_size)
        ids = getattr(dataset, "category_ids", {})
        if all(name in ids for name in classes):
            derived["category_ids"] = [ids[name] for name in classes]
        return derived

    def derive_for_training(self, train: Dataset, derived: Derived) -> dict[str, Any]:
        side = self._tile(derived) or long_side_of(train)
        return super().derive_for_training(train, derived) | ({"long_side": side} if side else {})

    def _tile(self, derived: Derived) -> int | None:
        return derived.get("training_tile") if self.tile == "auto" else self.tile

    def find_classes(self, dataset: Dataset) -> list[list[str]] | None:
        return classes_by_sample(dataset, names_in, 20_000)

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        classes, counts = inspection.shared["classes"], inspection.counts
        counts.update(dict.fromkeys(classes, 0))
        super().check(samples, inspection)
        fate = "learned" if inspection.mode == "train" else "scored"
        ordinary = {name: counts[name] for name in classes}
        for name in classes:
            apart = [counts[f"{name} ({row})"] for row, _, _ in FLAGS]
            if sum(apart) <= counts[name]:
                continue
            del ordinary[name]
            total = sum(apart) + counts[name]
            for count, (_, what, key) in zip(apart, FLAGS, strict=True):
                if count:
                    inspection.problems.add(
                        f"an object is marked as {what} and is not {fate}, like most or all of "
                        f"its class; set {key} to true to learn and score such objects",
                        f"{name} ({count} of {total})",
                        count,
                    )
        check_classes(inspection, ordinary, "object")

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        note = take_notes(sample, inspection.problems)
        objects = read_objects(sample, size, inspection.shared["classes"], note)
        encoders = (step for step in inspection.transforms if isinstance(step, BoxLabelEncode))
        objects = objects.learning(*next(encoders, self).learned)
        flagged = zip(objects.names, objects.crowd, objects.difficult, strict=True)
        inspection.counts.update(
            f"{name} (crowds)" if crowd else f"{name} (difficult)" if difficult else name
            for name, crowd, difficult in flagged
        )
        boxes = (
            objects.boxes[~objects.ignored]
            * self.image_size
            / (self._tile(inspection.shared) or max(size))
        )
        if tiny := int(((boxes[:, 2:] - boxes[:, :2]).min(axis=1) < _MIN_SIDE).sum()):
            note(
                f"a box is under {_MIN_SIDE} px wide or high at Global.image_size "
                f"({self.image_size}) and will hardly be found; raise that size, or use --tile",
                tiny,
            )

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        classes, ignored = inspection.shared["classes"], sample["ignored"]
        names = np.where(ignored, "ignored", np.take(classes, sample["class_ids"])).tolist()
        picture = (
            Canvas(image, _DRAWN_SIDE).boxes(sample["boxes"], sample["class_ids"], names).image
        )
        return picture, f"{(~ignored).sum()} to learn, {ignored.sum()} ignored"

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        weights = super().adapt_weights(weights, theirs, model, ours)
        old, new = theirs.get("classes"), ours["classes"]
        if "head.anchors" in weights:
            return carry_head(weights, old, model, new)
        if layers := getattr(getattr(model, "head", None), "class_layers", None):
            return carry_classes(weights, old, model, new, 0, tuple(layers()))
        return weights

    def prediction_transforms(self, training: list[Node]) -> list[Node]:
        return only(training, "DecodeImage", "ResizeToFit", "NormalizeImage", "ToCHWImage")

    def describe(self, prediction: Prediction) -> str:
        counts = Counter[str](prediction["labels"]).most_common()
        return ", ".join(f"{count} {name}" for name, count in counts) or "no objects"

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        canvas = Canvas(overview(sample["image"]), _DRAWN_SIDE, probe(sample["image"]))
        save_picture(self.draw_objects(canvas, prediction).image, stem)

    def draw_objects(self, canvas: Canvas, prediction: Prediction) -> Canvas:
        captions = list(map("{} {:.2f}".format, prediction["labels"], prediction["scores"]))
        return canvas.boxes(prediction["boxes"], prediction["class_ids"], captions)

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        write_voc(sample, prediction["boxes"], prediction["labels"], folder, name)
