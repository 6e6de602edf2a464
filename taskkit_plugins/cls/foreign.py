"""Use one of PaddleOCR's inference folders, such as an orientation model, as a classifier."""

from pathlib import Path

from taskkit import Foreign, Node
from taskkit_plugins.vision.paddleocr import InferenceFolder, read_folder


def open_classifier(path: Path) -> Foreign | None:
    if not (folder := read_folder(path, "cls")):
        return None
    steps = folder.steps("DecodeImage", "ResizeImage", "CropImage", "NormalizeImage", "ToCHWImage")
    keys = steps.get("NormalizeImage", {})
    numbers = {key: keys[key] for key in ("scale", "mean", "std") if key in keys}
    transforms = [
        {"DecodeImage": {"img_mode": "RGB"}},
        {"ClsLabelEncode": {}},
        {"ResizeImage": _resizing(folder)},
        {"NormalizeImage": numbers | {"order": "hwc"}},
        {"ToCHWImage": {}},
        {"KeepKeys": {"keep_keys": ["image", "label"]}},
    ]
    classes = [label.removesuffix("_degree") for label in folder.texts("label_list")]
    derived: Node = {"classes": classes}
    if folder.name.endswith("_doc_ori"):
        # It names the turn that puts a page right, where taskkit names the one that it has had.
        back = {"90": "270", "270": "90"}
        derived = {"classes": [back.get(name, name) for name in classes], "whole_pages": True}
    config = {
        "Global": {"label_list": derived["classes"]},
        "Architecture": {"model_type": "cls"},
        "PostProcess": {"name": "ClsPostProcess"},
        "Metric": {"name": "ClsMetric"},
        "Eval": {"dataset": {"transforms": transforms}, "loader": {"batch_size_per_card": 16}},
    }
    return Foreign(config, derived, folder.graph, "image", [None, 3, None, None], "probs")


def _resizing(folder: InferenceFolder) -> Node:
    resize, crop = (folder.transforms.get(name, {}) for name in ("ResizeImage", "CropImage"))
    size, short, side = resize.get("size"), resize.get("resize_short"), crop.get("size")
    if size and not crop:
        return {"image_size": size[::-1] if isinstance(size, list) else size}  # the width is first
    if isinstance(short, int) and isinstance(side, int) and 0 < side <= short:
        return {"image_size": side, "crop": side / short, "keep_ratio": True}
    raise folder.fault("ResizeImage needs a size, or else resize_short and a CropImage after it")
