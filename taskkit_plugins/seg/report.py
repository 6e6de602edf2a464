"""Segmentation in a report."""

from typing import Any

import cv2
import numpy as np

from taskkit import Sample
from taskkit.review import Case, Picture, Verdict
from taskkit_plugins.vision.draw import PALETTE
from taskkit_plugins.vision.geometry import Affine, resize
from taskkit_plugins.vision.labels import VOID, colour_of
from taskkit_plugins.vision.scoring import ClassReviewer, class_scores, confusion, picture_of

_WRONG = np.array([255, 30, 90], np.uint8)
_KEYED_SHARE = 0.001


class SegReviewer(ClassReviewer):
    kept, side, unit = 24, 800, "pixels"
    ranking = "the share of wrong pixels. Void pixels are left untinted"

    def judge(self, case: Case) -> Verdict:
        names, counted = self.classes(), (case["mask"] != VOID) & (case.prediction["mask"] != VOID)
        matrix = confusion(case["mask"][counted], case.prediction["mask"][counted], len(names))
        if not matrix:
            return Verdict(np.nan, dict.fromkeys(("miou", "acc"), np.nan))
        right, true, _ = matrix.totals()
        ious, acc = class_scores(matrix)["iou"], right.sum() / true.sum()
        pairs: Any = {(names[a], names[b]): count for (a, b), count in matrix.cells.items()}
        by_class = {name: iou for name, iou in zip(names, ious, strict=True) if iou >= 0}
        return Verdict(1 - acc, {"miou": np.nanmean(ious), "acc": acc}, pairs, {"iou": by_class})

    def show(self, sample: Sample, case: Case) -> list[Picture]:
        whole, size = picture_of(sample), case["mask"].shape
        fit = Affine(size).scale(min(1, self.side / max(size)))
        image = resize(whole.pixels, fit.size, "area")
        masks = case["mask"], case.prediction["mask"]
        truth, said = (fit.image(mask, method="nearest") for mask in masks)
        grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)

        def tinted(colours: np.ndarray, where: np.ndarray) -> np.ndarray:
            return np.where(where[..., None], 0.25 * grey + 0.75 * colours, grey).astype(np.uint8)

        shares = np.bincount(np.append(truth, said), minlength=VOID) / truth.size
        key = {
            name: colour_of(PALETTE[index])
            for index, name in enumerate(self.classes())
            if shares[index] >= _KEYED_SHARE
        }
        wrong = (truth != said) & (truth != VOID) & (said != VOID)
        return [
            Picture(whole.caption or "image", image),
            Picture("wrong pixels", tinted(_WRONG, wrong)),
            Picture("truth", tinted(PALETTE[truth], truth != VOID)),
            Picture("prediction", tinted(PALETTE[said], said != VOID), key=key),
        ]
