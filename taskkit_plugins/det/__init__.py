"""Text detection: where on a page the words are."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import Inspection, Node, Sample, Shared, counted
from taskkit_plugins.det.labels import SmallText
from taskkit_plugins.det.report import DetReviewer
from taskkit_plugins.vision import ImageTask, add_to_list, only, with_shared
from taskkit_plugins.vision.draw import RED, Canvas, save_picture
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.labels import parse_regions, source_of, take_notes
from taskkit_plugins.vision.text import PAGES, TEXT_DATASETS

_DET = "taskkit_plugins.det"
_VISION = "taskkit_plugins.vision"
LabelFormat: Any = PAGES.names


class TextDetection(ImageTask):
    """Finds text in images. A prediction is `{"boxes", "scores"}`, in the image's own pixels."""

    components = with_shared(
        {
            "backbone": {
                "CompactNet": f"{_VISION}.nets:CompactNet",
                "MobileNetV3": f"{_VISION}.nets:DetMobileNetV3",
                "PPLCNetV3": f"{_VISION}.nets:PPLCNetV3",
                "ResNet": f"{_VISION}.nets:ResNet",
                "ResNet_vd": f"{_VISION}.nets:ResNetVd",
            },
            "neck": {
                "DBFPN": f"{_VISION}.nets:DBFPN",
                "EASTFPN": f"{_DET}.east.network:EASTFPN",
                "RSEFPN": f"{_VISION}.nets:RSEFPN",
            },
            "head": {
                "DBHead": f"{_DET}.db.network:DBHead",
                "EASTHead": f"{_DET}.east.network:EASTHead",
            },
            "loss": {
                "DBLoss": f"{_DET}.db.loss:DBLoss",
                "EASTLoss": f"{_DET}.east.loss:EASTLoss",
            },
            "postprocess": {
                "DBPostProcess": f"{_DET}.db.postprocess:DBPostProcess",
                "EASTPostProcess": f"{_DET}.east.postprocess:EASTPostProcess",
            },
            "metric": {"DetMetric": f"{_DET}.metric:DetMetric"},
            "dataset": PAGES.datasets | {"SyntheticPages": TEXT_DATASETS["SyntheticPages"]},
            "transform": {
                "CopyPaste": f"{_DET}.paste:CopyPaste",
                "DetLabelEncode": f"{_DET}.labels:DetLabelEncode",
                "DetResizeForTest": f"{_DET}.resize:DetResizeForTest",
                "EASTProcessTrain": f"{_DET}.east.targets:EASTProcessTrain",
                "EastRandomCropData": f"{_DET}.augment:EastRandomCropData",
                "IaaAugment": f"{_DET}.augment:IaaAugment",
                "MakeBorderMap": f"{_DET}.db.targets:MakeBorderMap",
                "MakeQuadMaps": f"{_DET}.east.targets:MakeQuadMaps",
                "MakeShrinkMap": f"{_DET}.db.targets:MakeShrinkMap",
                "RandomWindow": f"{_DET}.augment:RandomWindow",
            },
        }
    )
    formats, reviewer = PAGES, DetReviewer
    scores_training_batches = False

    def __init__(
        self,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
    ) -> None:
        super().__init__(encoding, label_format)

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        self._small_text = SmallText(inspection.transforms)
        super().check(samples, inspection)
        self._small_text.report(inspection.problems)

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        source, note = source_of(sample), take_notes(sample, inspection.problems)
        if "label" in sample:
            regions = parse_regions(sample["label"], size, note, source)
            self._small_text.add(regions, size, source)
            ignored = int(regions.ignored.sum())
            inspection.counts.update({"text regions": len(regions.texts) - ignored})
            inspection.counts.update({"don't-care regions": ignored})
            inspection.counts.update({"images without text": int(regions.ignored.all())})

    def draw_targets(
        self, image: np.ndarray, sample: Sample, inspection: Inspection
    ) -> tuple[np.ndarray, str]:
        """Regions to learn are green, and ignored ones red."""
        polygons, ignored = sample["polys"], np.asarray(sample["ignore_tags"], bool)
        image = Canvas(image).polygons(polygons[ignored], RED).polygons(polygons[~ignored]).image
        return image, f"{(~ignored).sum()} to learn, {ignored.sum()} ignored"

    def prediction_transforms(self, training: list[Node]) -> list[Node]:
        if only(training, "EASTProcessTrain"):  # which normalises by itself
            training = [*training, {"NormalizeImage": {"order": "hwc"}}, {"ToCHWImage": {}}]
        return [
            *only(training, "DecodeImage"),
            {"DetResizeForTest": {"limit_side_len": 1280, "limit_type": "max"}},
            *only(training, "NormalizeImage", "ToCHWImage"),
            {"KeepKeys": {"keep_keys": ["image", "shape"]}},
        ]

    def describe(self, prediction: Mapping[str, Any]) -> str:
        return counted(len(prediction["boxes"]), "text region")

    def draw(self, sample: Sample, prediction: Mapping[str, Any], stem: Path) -> None:
        save_picture(Canvas(decode(sample["image"])).polygons(prediction["boxes"]).image, stem)

    def write_label(
        self,
        sample: Sample,
        prediction: Mapping[str, Any],
        folder: Path,
        name: str,
        derived: Mapping[str, Any],
    ) -> None:
        outlines = (np.asarray(box).tolist() for box in prediction["boxes"])
        regions = [{"transcription": "", "points": points} for points in outlines]
        add_to_list(sample, json.dumps(regions), folder, name)
