"""Text recognition: an image of a word or a line in, its text out."""

from collections.abc import Callable, Iterable, Mapping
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
    Node,
    Prediction,
    Sample,
    Shared,
    counted,
    log,
)
from taskkit_plugins.rec.check import LabelCheck
from taskkit_plugins.rec.derive import DEFAULT_CHARACTERS, aspect_of, characters_of, extended
from taskkit_plugins.rec.foreign import open_recogniser
from taskkit_plugins.rec.labels import Direction, LabelEncode, is_right_to_left
from taskkit_plugins.rec.report import RecReviewer
from taskkit_plugins.rec.transfer import carry_rows, compare_classes
from taskkit_plugins.vision import ImageTask, add_to_list, with_shared
from taskkit_plugins.vision.draw import captioned, save_picture
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.paddleocr import RECOGNISERS, RecogniserExport
from taskkit_plugins.vision.task import Captioned, entries_in, kit
from taskkit_plugins.vision.text import (
    TEXT_DATASETS,
    TEXTS,
    find_text_data,
    read_dictionary,
    why_text,
)

_own = entries_in(__name__)
LabelFormat: Any = TEXTS.names


class _Default(str):
    """A key's default, which can be told from the same value in a config."""


_LTR: Any = _Default("ltr")


class TextRecognition(ImageTask):
    """Reads a word or a line. A prediction is `{"text", "confidence"}`."""

    components = with_shared(
        {
            "architecture": _own("network", Network="Recogniser"),
            "dataset": TEXT_DATASETS
            | _own("svtr.inputs", "MultiScaleDataSet", SimpleDataSet="MultiScaleDataSet"),
            "sampler": _own("svtr.inputs", "MultiScaleSampler"),
            "transform": kit("transforms", "JitterBox", "RecAug", "RecResizeImg")
            | _own("join", "RecConAug")
            | _own("crnn.codec", "CTCLabelEncode")
            | _own("svtr.inputs", "MultiLabelEncode")
            | _own("srn.codec", "SRNLabelEncode", "SRNRecResizeImg"),
            "backbone": kit("nets", "ResNetFPN", MobileNetV3="RecMobileNetV3")
            | _own("network", "PlainNet", PPLCNetV3="line_lcnet", PPLCNetV4="line_lcnet_v4")
            | _own("network", PPHGNetV2_B4="line_hgnet"),
            "neck": _own("crnn.network", "SequenceEncoder", reshape="columns")
            | _own("svtr.neck", svtr="SVTRNeck", lightsvtr="LightSVTRNeck"),
            "head": _own("crnn.network", "CTCHead")
            | _own("svtr.head", "MultiHead")
            | _own("srn.head", "SRNHead"),
            "branch": _own("svtr.head", CTCHead="ctc_branch", NRTRHead="nrtr_branch"),
            "loss": _own("crnn.network", "CTCLoss")
            | _own("svtr.head", "MultiLoss", "NRTRLoss")
            | _own("srn.head", "SRNLoss"),
            "postprocess": _own("crnn.codec", "CTCLabelDecode")
            | _own("srn.codec", "SRNLabelDecode"),
            "metric": _own("metric", "RecMetric"),
        }
    )
    del components["backbone"]["ResNet"]  # it gives several maps, and PaddleOCR's is another net
    known_elsewhere = ImageTask.known_elsewhere | {"branch": {"SARHead": "PaddleOCR"}}
    reviewer, default_config = RecReviewer, "rec_ppocr.yml"
    published, open_folder = RECOGNISERS, staticmethod(open_recogniser)
    export_formats = {"paddleocr": RecogniserExport}

    def __init__(
        self,
        character_dict_path: str | None = None,
        use_space_char: bool = False,
        max_text_length: PositiveInt = 25,
        text_direction: Direction = _LTR,
        fit_width: bool = False,
        num_heads: PositiveInt = 8,
        label_format: LabelFormat | None = None,
        encoding: Shared[str | None] = None,
        label_column: Shared[str | None] = None,
        shrink_dictionary: bool = False,
    ) -> None:
        """Components read `max_text_length`, `text_direction` and `num_heads` for themselves."""
        super().__init__(encoding, label_format)
        self.dictionary, self.use_space_char = character_dict_path, use_space_char
        self._extends = character_dict_path == "auto" and not shrink_dictionary
        self.fit_width, self._names_direction = fit_width, text_direction is not _LTR

    def defaults(self, config: Mapping[str, Any]) -> Node:
        is_srn = config["Architecture"].get("algorithm") == "SRN"
        return {"Averaging": {"name": "ModelAverage"}} if is_srn else {}

    def find_data(self, folder: Path) -> Layout:
        return find_text_data(folder, self.encoding, self.label_format)

    def suits(self, layout: Layout, train: Callable[[], Dataset]) -> str | None:
        return why_text(layout, train)

    def derive(self, train: Callable[[], Dataset]) -> dict[str, Any]:
        space = [" "] if self.use_space_char else []
        if self.dictionary is None:
            characters = list(DEFAULT_CHARACTERS)
            log.info(
                "Global.character_dict_path is null: the model reads 0-9 and a-z, without case or "
                "spaces. Set it to auto to learn every character in the labels."
            )
        elif self.dictionary == "auto":
            found = characters_of(train())
            characters = sorted(found.union(space))
            log.info(f"The training labels use {counted(len(found), 'different character')}.")
        else:
            characters = read_dictionary(Path(self.dictionary).expanduser(), self.encoding) + space
        derived: Node = {"characters": characters, "lowercase": self.dictionary is None}
        is_arabic = "arabic" in (self.dictionary or "") and is_right_to_left("".join(characters))
        if is_arabic and not self._names_direction:
            log.info("The dictionary's path holds 'arabic', so a new model reads right to left.")
            derived["text_direction"] = "rtl"
        return derived | ({"aspect_ratio": aspect_of(train())} if self.fit_width else {})

    def inherit_derived(self, theirs: Derived, derived: Derived) -> Derived:
        if not (self._extends and "characters" in theirs):
            return derived
        return {**derived, "characters": extended(theirs["characters"], derived["characters"])}

    def reconcile_derived(self, saved: Derived, derived: Derived) -> Derived:
        """Keep a resumed run's characters where ours amount to them, and add no direction.

        Runs of 0.1.0 have no class for an empty line, and no direction from a path.
        """
        kept = {key: derived[key] for key in derived if key != "text_direction" or key in saved}
        ours, known = derived["characters"], saved.get("characters", [])
        if known == list(filter(None, ours)) or (self._extends and set(known) >= set(ours)):
            kept["characters"] = saved["characters"]
        return kept

    def check(self, samples: Iterable[Sample], inspection: Inspection) -> None:
        LabelCheck(inspection).run(samples)

    def draw_targets(self, image: np.ndarray, sample: Sample, inspection: Inspection) -> Captioned:
        """The text that is left after encoding, in the order of the image."""
        encoder = next(step for step in inspection.transforms if isinstance(step, LabelEncode))
        ids = sample["label"][: sample["length"]] - encoder.first_character
        return image, "".join(inspection.shared["characters"][index] for index in ids)

    def adapt_weights(self, weights: Arrays, theirs: Derived, model: Any, ours: Derived) -> Arrays:
        if "characters" not in theirs:
            compare_classes(weights, model)
            return weights
        return carry_rows(weights, theirs["characters"], model, ours["characters"])

    def describe(self, prediction: Prediction) -> str:
        return f"{prediction['text']!r} ({prediction['confidence']:.3f})"

    def draw(self, sample: Sample, prediction: Prediction, stem: Path) -> None:
        text = f"{prediction['text']}  ({prediction['confidence']:.2f})"
        save_picture(captioned(decode(sample["image"]), text, height=48), stem)

    def write_label(
        self, sample: Sample, prediction: Prediction, folder: Path, name: str, derived: Derived
    ) -> None:
        add_to_list(sample, prediction["text"], folder, name)
