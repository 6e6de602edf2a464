"""Text detection: where on a page the words are."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from taskkit import Dataset, Derived, Inspection, Layout, Node, Prediction, Sample, Shared, counted
from taskkit_plugins.det.check import SmallText
from taskkit_plugins.det.foreign import open_detector
from taskkit_plugins.det.report import DetReviewer
from taskkit_plugins.vision import ImageTask, add_to_list, only, with_shared
from taskkit_plugins.vision.draw import RED, Canvas, save_picture
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.labels import parse_regions, source_of, take_notes
from taskkit_plugins.vision.paddleocr import DETECTORS, DetectorExport
from taskkit_plugins.vision.task import Captioned, entries_in, kit
from taskkit_plugins.vision.text import PAGES, TEXT_DATASETS, are_transcribed

_own = entries_in(__name__)
LabelFormat: Any = PAGES.names


class TextDetection(ImageTask):
    """Finds text in images. A prediction is `{"boxes", "scores"}`, in the image's own pixels."""

    components = with_shared(
        {
            "architecture": _own("network", Network="Detector"),
            "backbone": kit("nets", "CompactNet", "PPLCNetV3", "PPLCNetV4")
            | kit("nets", PPHGNetV2_B4="PPHGNetV2B4")
            | kit("nets", MobileNetV3="DetMobileNetV3", ResNet_vd="ResNetVd"),
            "neck": kit("nets", "DBFPN", "RSEFPN", "LKPAN", "RepLKFPN", "RepLKPAN")
            | _own("east.network", "EASTFPN"),
            "head": _own("db.network", "DBHead", "PFHeadLocal") | _own("east.network", "EASTHead"),
            "loss": _own("db.network", "DBLoss") | _own("east.network", "EASTLoss"),
            "postprocess": _own("db.postprocess", "DBPostProcess")
            | _own("east.postprocess", "EASTPostProcess"),
            "metric": _own("metric", "DetMetric"),
            "dataset": PAGES.datasets
            | {"SyntheticPages": TEXT_DATASETS["SyntheticPages"]}
            | {"TextDetDataset": PAGES.datasets["SimpleDataSet"]},
            "transform": _own("labels", "DetLabelEncode")
            | _own("paste", "CopyPaste")
            | _own("augment", "EastRandomCropData", "IaaAugment", "RandomWindow")
            | _own("augment", "ColorJitter", "RandomCrop", "RandomPerspective")
            | _own("resize", "DetResizeForTest")
            | _own("db.targets", "MakeBorderMap", "MakeShrinkMap")
            | _own("east.targets", "EASTProcessTrain", "MakeQuadMaps"),
        }
    )
    formats, reviewer = PAGES, DetReviewer
    default_config = "det_ppocr.yml"
    scores_training_batches = False
    published, open_folder = DETECTORS, staticmethod(open_detector)
    export_formats = {"paddleocr": DetectorExport}

    def __init__(
        self,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
        use_ema: bool = False,
        ema_decay: Annotated[float, Field(gt=0, lt=1)] = 0.9998,
        ema_decay_type: Literal["threshold"] = "threshold",
    ) -> None:
        """`use_ema` is PaddleOCR's way to say `Averaging: {name: EMA}`."""
        super().__init__(encoding, label_format)
        self.ema_decay = ema_decay if use_ema else None

    def defaults(self, config: Mapping[str, Any]) -> Node:
        return {"Averaging": {"name": "EMA", "decay": self.ema_decay}} if self.ema_decay else {}

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        return "pages have regions of text to find" if are_transcribed(layout, train()) else None

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        self._small_text = SmallText(inspection.transforms)
        self._flagged: list[str] = []
        super().check(samples, inspection)
        if len(self._flagged) >= inspection.counts["text regions"]:
            for source in self._flagged:
                inspection.problems.add(
                    "a region is marked as a crowd or difficult, as half or more are, so it is "
                    "neither learned nor scored; clear `iscrowd` or `difficult` where it is text",
                    source,
                )
        self._small_text.report(inspection.problems)

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        source, note = source_of(sample), take_notes(sample, inspection.problems)
        if "label" in sample:
            regions = parse_regions(sample["label"], size, note, source)
            self._small_text.add(regions, size, source)
            ignored = int(regions.ignored.sum())
            inspection.counts.update({"text regions": len(regions.texts) - ignored})
            entries = [] if isinstance(sample["label"], str) else sample["label"]
            if flagged := sum("flagged" in entry for entry in entries):
                self._flagged += [source] * flagged
                inspection.counts.update({"crowds and difficult regions": flagged})
            inspection.counts.update({"don't-care regions": ignored - flagged})
            inspection.counts.update({"images without text": int(regions.ignored.all())})

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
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

    def describe(self, prediction: Prediction) -> str:
        return counted(len(prediction["boxes"]), "text region")

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        save_picture(Canvas(decode(sample["image"])).polygons(prediction["boxes"]).image, stem)

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        outlines = (np.asarray(box).tolist() for box in prediction["boxes"])
        regions = [{"transcription": "", "points": points} for points in outlines]
        add_to_list(sample, json.dumps(regions), folder, name)
