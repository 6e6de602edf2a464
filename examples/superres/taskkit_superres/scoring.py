"""PSNR and SSIM as papers give them: on luma, without a border as wide as the scale."""

from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from taskkit import Batch, UserError
from taskkit_superres.data import Scale
from taskkit_superres.transforms import from_planes

WINDOW = 11
MAX_PSNR = 100.0
"""For equal images, which would otherwise make the mean infinite."""


class ToImage:
    def __call__(self, outputs: dict[str, np.ndarray], batch: Batch) -> list[dict[str, Any]]:
        return [{"image": from_planes(planes)} for planes in outputs["image"]]


def luma(image: np.ndarray) -> np.ndarray:
    """BT.601's Y, from 16 to 235, of a BGR image."""
    return 16 + image @ np.array([24.966, 128.553, 65.481]) / 255


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    error = np.mean((a - b) ** 2)
    return min(10 * np.log10(255**2 / error), MAX_PSNR) if error else MAX_PSNR


def ssim(a: np.ndarray, b: np.ndarray) -> float:
    """The mean over every whole Gaussian window of deviation 1.5."""

    def local(x: np.ndarray) -> np.ndarray:
        edge = WINDOW // 2
        return cv2.GaussianBlur(x, (WINDOW, WINDOW), 1.5)[edge:-edge, edge:-edge]

    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    product, squares = local(a) * local(b), local(a) ** 2 + local(b) ** 2
    brightness = (2 * product + c1) / (squares + c1)
    structure = (2 * (local(a * b) - product) + c2) / (local(a * a + b * b) - squares + c2)
    return float(np.mean(brightness * structure))


@dataclass
class Fidelity:
    """Means over images, for the network and for bicubic interpolation. PSNR is in dB."""

    main_indicator: Literal["psnr", "ssim"] = "psnr"
    scale: Scale = 2

    def measure(self, predictions: list[dict[str, Any]], batch: Batch) -> dict[str, Any]:
        totals, inside = np.zeros(4), (slice(self.scale, -self.scale),) * 2
        for row, prediction in enumerate(predictions):
            images = batch["target"][row], prediction["image"], from_planes(batch["bicubic"][row])
            truth, ours, plain = (luma(image[inside]) for image in images)
            if min(truth.shape) < WINDOW:
                raise UserError(
                    f"{batch['meta'][row]['source']}: SSIM needs {WINDOW + 2 * self.scale} pixels "
                    "a side. Remove this image."
                )
            totals += [score(x, truth) for x in (ours, plain) for score in (psnr, ssim)]
        return {"totals": totals, "count": len(predictions)}

    def summarize(self, sums: dict[str, Any]) -> dict[str, float]:
        names = ("psnr", "ssim", "bicubic_psnr", "bicubic_ssim")
        scores = dict(zip(names, sums["totals"] / sums["count"], strict=True))
        return scores | {"psnr_gain": scores["psnr"] - scores["bicubic_psnr"]}
