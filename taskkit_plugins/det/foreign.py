"""Use one of PaddleOCR's inference folders as a detector."""

from pathlib import Path

from taskkit import Foreign
from taskkit_plugins.vision.paddleocr import read_folder

_PAGE_SIDE = 2048  # A4 at 175 dpi


def open_detector(path: Path) -> Foreign | None:
    if not (folder := read_folder(path, "det")):
        return None
    used = "DecodeImage", "DetLabelEncode", "DetResizeForTest", "NormalizeImage", "ToCHWImage"
    steps = folder.steps(*used, "KeepKeys")
    transforms = [
        {"DecodeImage": {"img_mode": steps.get("DecodeImage", {}).get("img_mode", "BGR")}},
        {"DetLabelEncode": {}},
        {"DetResizeForTest": {"page_side_limit": _PAGE_SIDE} | steps.get("DetResizeForTest", {})},
        {"NormalizeImage": steps.get("NormalizeImage", {}) | {"order": "hwc"}},
        {"ToCHWImage": {}},
        {"KeepKeys": {"keep_keys": ["image", "shape", "polys", "ignore_tags"]}},
    ]
    config = {
        "Architecture": {"model_type": "det"},
        "PostProcess": folder.postprocess,
        "Metric": {"name": "DetMetric"},
        "Eval": {"dataset": {"transforms": transforms}},
    }
    return Foreign(config, {}, folder.graph, "image", [None, 3, None, None], "maps")
