"""Semantic segmentation: a class for every pixel."""

import base64
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from taskkit import (
    Arrays,
    Dataset,
    Derived,
    Inspection,
    Layout,
    Prediction,
    Sample,
    Shared,
    UserError,
    log,
)
from taskkit_plugins.seg.derive import derive_mask_classes
from taskkit_plugins.seg.masks import TAUGHT, DecodeMask, as_values
from taskkit_plugins.seg.output import in_words, largest_first, palette_png, write_mask
from taskkit_plugins.seg.report import SegReviewer
from taskkit_plugins.vision import ImageTask, with_shared
from taskkit_plugins.vision.draw import PALETTE, Canvas, save_picture
from taskkit_plugins.vision.formats import (
    Formats,
    LabelMeMasks,
    Legend,
    MaskFolders,
    MaskList,
    MaskShards,
    format_of,
    formats_for,
    legend_from,
)
from taskkit_plugins.vision.images import overview, write_geotiff
from taskkit_plugins.vision.labels import (
    CLASS_MAP,
    VOID,
    ClassList,
    Value,
    carry_classes,
    check_classes,
    classes_by_sample,
    listed_classes,
    most_objects,
    patches_by_value,
    read_mask,
    require_same_classes,
    source_of,
    spaced,
    take_notes,
)
from taskkit_plugins.vision.task import Captioned, entries_in, kit

_own = entries_in(__name__)
_OWN_FORMATS = {"list": MaskList, "labelme": LabelMeMasks, "folders": MaskFolders}
_OWN_FORMATS |= {"shards-mask": MaskShards}
_FORMATS = Formats("segmentation", formats_for(CLASS_MAP) | _OWN_FORMATS, list(_OWN_FORMATS))
_MOST_CLASSES = 10  # in a mask whose values are one region each; more look like objects
LabelFormat: Any = _FORMATS.names


class Segmentation(ImageTask):
    """Gives every pixel a class. A prediction is `{"mask", "areas"}`, at the image's own size."""

    components = with_shared(
        {
            "architecture": _own("network", Network="Segmenter"),
            "backbone": kit("nets", MobileNetV3="DetMobileNetV3"),
            "neck": _own("decoders", "DeepLabV3Plus", "UNet"),
            "head": _own("network", "SegHead"),
            "loss": _own("network", "SegLoss"),
            "postprocess": _own("postprocess", "SegPostProcess"),
            "metric": _own("metric", "SegMetric"),
            "dataset": _FORMATS.datasets | kit("scenes", SyntheticShapes="ShapeMasks"),
            "transform": _own("masks", "DecodeMask")
            | kit("transforms", "RandomDistort", DecodeImage="DecodeTiles")
            | _own("transforms", "RandomWarp", "Rescale"),
        }
    )
    reviewer, default_config = SegReviewer, "seg_unet.yml"
    reads_bands = True

    def __init__(
        self,
        label_list: ClassList | PositiveInt = None,
        labels_file: str | None = None,
        mask_values: list[Value] | None = None,
        ignore_index: list[Value] | Value | None = VOID,
        short_side: PositiveInt | None = None,
        same_scale: bool = False,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
    ) -> None:
        """`Rescale` reads `short_side` and `same_scale` for itself."""
        super().__init__(encoding, label_format)
        self.classes = label_list if isinstance(label_list, int) else listed_classes(label_list)
        self.labels_file, self.short_side = labels_file, short_side
        self.mask_values, self.ignored = as_values(mask_values), as_values(ignore_index)

    def find_data(self, folder: Path) -> Layout:
        return _FORMATS.find(folder, self.encoding, self.label_format, labels_file=self.labels_file)

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        if format_of(layout) not in _OWN_FORMATS:
            return None
        masks = spaced(train(), 20, read_mask)
        if format_of(layout) == "labelme":
            outlined = any(
                not p.inside.all() for m in masks for p in patches_by_value(m.pixels).values()
            )
            few = len({value for mask in masks for value in mask.values}) <= _MOST_CLASSES * 3
            return "outlines can be painted as classes" if outlined and few else None
        objects = most_objects([list(patches_by_value(mask.pixels).values()) for mask in masks])
        return "masks give each pixel a class" if masks and objects <= _MOST_CLASSES else None

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        dataset = train()
        legend = getattr(dataset, "legend", None) or legend_from(self.labels_file, self.encoding)
        if not legend.names:
            legend = Legend(type(dataset).__name__, list(getattr(dataset, "classes", ())))
        derived = derive_mask_classes(dataset, legend, self.classes, self.mask_values, self.ignored)
        if self.short_side and derived["typical_side"] > 2 * self.short_side:
            log.warning(
                f"The images' shorter side is shrunk from about {derived['typical_side']} to "
                f"{self.short_side} pixels. To keep fine detail, raise Global.short_side, or set "
                "it to null."
            )
        return derived

    def find_classes(self, dataset: Dataset) -> list[list[str]] | None:
        return classes_by_sample(dataset, lambda sample: read_mask(sample).values, 500)

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        super().check(samples, inspection)
        check_classes(inspection, inspection.counts, "mask")

    def check_sample(self, sample: Sample, size: tuple[int, int], inspection: Inspection) -> None:
        note = take_notes(sample, inspection.problems)
        for decoder in inspection.transforms:
            if isinstance(decoder, DecodeMask):
                mask, source = read_mask(sample), source_of(sample)
                try:
                    targets = decoder.targets(mask, size, sample["meta"])
                except UserError as error:
                    raise UserError(f"{source}: {error}".removeprefix(f"{mask.name}: ")) from None
                for index, name in enumerate(inspection.shared["classes"]):
                    inspection.counts[name] += index in targets
                if set(targets) == {VOID}:
                    note("a mask is all void, so it counts for nothing", 1)

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        """Void is white. The caption names the largest classes."""
        mask, classes = sample["mask"], inspection.shared["classes"]
        shares = np.bincount(mask.ravel(), minlength=len(classes)) / mask.size
        largest = largest_first(dict(zip(classes, shares, strict=False)))[:2]
        return Canvas(image).mask(mask).image, ", ".join(text for _, text in largest)

    def require_teacher(self, theirs: Derived, ours: Derived) -> None:
        require_same_classes(theirs, ours)

    def relabel(
        self, sample: Sample, teacher: Callable[[], Prediction], derived: Derived, share: float
    ) -> Sample:
        """An unlabelled image gets the teacher's mask. A labelled one keeps its own."""
        if share < 1:
            return {}
        prediction = teacher()
        ours = np.full(VOID + 1, VOID, np.uint8)
        ours[: len(prediction["areas"])] = [*map(derived["classes"].index, prediction["areas"])]
        return {TAUGHT: palette_png(ours[prediction["mask"]])}

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        weights = super().adapt_weights(weights, theirs, model, ours)
        return carry_classes(weights, theirs.get("classes"), model, ours["classes"], axis=0)

    def describe(self, prediction: Prediction) -> str:
        return in_words(prediction["areas"])

    def to_json(self, prediction: Prediction) -> dict[str, Any]:
        png = base64.b64encode(palette_png(prediction["mask"])).decode()
        return {"size": prediction["mask"].shape, "areas": prediction["areas"], "mask_png": png}

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        """The overlay goes to `stem.png`, and the mask to `stem.mask.png`. That of a GeoTIFF also
        goes to `stem.mask.tif`, with its georeference."""
        mask, key = prediction["mask"], dict(largest_first(prediction["areas"])[:20])
        save_picture(Canvas(overview(sample["image"])).mask(mask, key).image, stem)
        stem.with_name(f"{stem.name}.mask.png").write_bytes(palette_png(mask))
        write_geotiff(sample["image"], stem.with_name(f"{stem.name}.mask.tif"), mask, VOID, PALETTE)

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        write_mask(sample, prediction["mask"], folder, name, derived)
