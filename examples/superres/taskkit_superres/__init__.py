"""Super-resolution. `ImageTask` brings the reading of files, folders and arrays."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2

from taskkit import Layout, Sample
from taskkit_plugins.vision import ImageTask, save_picture
from taskkit_superres.data import Scale, find_layout


def _in(module: str, *names: str) -> dict[str, str]:
    return {name: f"taskkit_superres.{module}:{name}" for name in names}


class SuperResolution(ImageTask):
    """Super-resolution: enlarges an image by a whole factor."""

    contract = 1
    configs = Path(__file__).parent / "configs"
    components = {
        "dataset": _in("data", "ImagePairs", "GeneratedPairs"),
        "transform": _in("transforms", "RandomPatch", "ToPlanes", "EncodeTarget")
        | {"DecodeImage": ImageTask.components["transform"]["DecodeImage"]},
        "architecture": _in("network", "SubPixelNet"),
        "loss": _in("network", "PixelLoss"),
        "postprocess": _in("scoring", "ToImage"),
        "metric": _in("scoring", "Fidelity"),
    }

    def __init__(self, scale: Scale = 2) -> None:
        super().__init__()
        self.scale = scale

    def find_data(self, folder: Path) -> Layout:
        return find_layout(folder, self.scale)

    def describe(self, prediction: Mapping[str, Any]) -> str:
        height, width, _ = prediction["image"].shape
        return f"enlarged to {width}x{height}"

    def to_json(self, prediction: Mapping[str, Any]) -> dict[str, Any]:
        return {"png": b64encode(cv2.imencode(".png", prediction["image"])[1]).decode()}

    def draw(self, sample: Sample, prediction: Mapping[str, Any], stem: Path) -> None:
        save_picture(prediction["image"], stem)
