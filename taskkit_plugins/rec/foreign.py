"""Use one of PaddleOCR's inference folders as a recogniser."""

from pathlib import Path

from taskkit import Foreign
from taskkit_plugins.vision.paddleocr import read_folder

_MARGIN = 16


def open_recogniser(path: Path) -> Foreign | None:
    if not (folder := read_folder(path, "rec")):
        return None
    labels = "MultiLabelEncode", "CTCLabelEncode"
    steps = folder.steps("DecodeImage", *labels, "RecResizeImg", "KeepKeys")
    if not (shape := steps.get("RecResizeImg", {}).get("image_shape")):
        raise folder.fault("PreProcess lacks the image_shape of RecResizeImg")
    transforms = [
        {"DecodeImage": {"img_mode": steps.get("DecodeImage", {}).get("img_mode", "BGR")}},
        {"CTCLabelEncode": {}},
        {"RecResizeImg": {"image_shape": shape, "margin": _MARGIN}},
        {"KeepKeys": {"keep_keys": ["image", "label", "length"]}},
    ]
    config = {
        "Global": {"text_direction": "rtl" if "arabic" in folder.name.lower() else "ltr"},
        "Architecture": {"model_type": "rec"},
        "PostProcess": {"name": "CTCLabelDecode"},
        "Metric": {"name": "RecMetric"},
        "Eval": {"dataset": {"transforms": transforms}, "loader": {"batch_size_per_card": 8}},
    }
    # The space is a class that the file does not list.
    derived = {"characters": [*folder.texts("character_dict"), " "], "lowercase": False}
    return Foreign(config, derived, folder.graph, "image", [None] * 4, "probs", "logits")
