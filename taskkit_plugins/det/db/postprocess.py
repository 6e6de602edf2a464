"""From DB's probability map to boxes."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import cv2
import numpy as np
import pyclipper
from pydantic import NonNegativeFloat, PositiveInt

from taskkit import Arrays, Batch, Prediction, UserError, log
from taskkit_plugins.det.tiles import TiledPostProcess
from taskkit_plugins.vision.geometry import mean_inside, order_quads, to_source
from taskkit_plugins.vision.transforms import Share

_MIN_SIDE = 3
_MIN_GROWN_SIDE = 5


@dataclass
class DBPostProcess(TiledPostProcess):
    """Outlines each patch above `thresh`, keeps it if its mean probability reaches `box_thresh`,
    and grows it by area x `unclip_ratio` / perimeter.

    `score_mode` averages over the patch's rectangle (`fast`) or over its outline (`slow`).
    """

    thresh: Share = 0.3
    box_thresh: Share = 0.7
    max_candidates: PositiveInt = 1000
    unclip_ratio: NonNegativeFloat = 2.0
    use_dilation: bool = False
    score_mode: Literal["fast", "slow"] = "fast"
    box_type: Literal["quad", "poly"] = "quad"
    maps = ("maps",)

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        if "maps" not in outputs:
            raise UserError("DBPostProcess needs Architecture.Head to be a DBHead.")
        predictions = []
        for index, probability in enumerate(outputs["maps"][:, 0]):
            outlines, scores = self._detect(probability)
            if len(scores) > self.max_candidates:
                source = batch["meta"][index].get("source", "an image")
                log.warning(
                    f"{source}: kept the best {self.max_candidates} of {len(scores)} text regions; "
                    "raise PostProcess.max_candidates."
                )
                best = np.sort(np.argsort(scores, kind="stable")[-self.max_candidates :])
                outlines, scores = [outlines[at] for at in best], [scores[at] for at in best]
            if self.box_type == "quad":
                outlines = list(order_quads(np.array(outlines).reshape(-1, 4, 2)))
            found = to_source(np.concatenate([np.empty((0, 2)), *outlines]), batch, index)
            points = iter(found.round().astype(int).tolist())
            boxes = [list(islice(points, len(outline))) for outline in outlines]
            predictions.append({"boxes": boxes, "scores": scores})
        return predictions

    def _detect(self, probability: np.ndarray) -> tuple[list[np.ndarray], list[float]]:
        text = (probability > self.thresh).view(np.uint8)
        if self.use_dilation:
            text = cv2.dilate(text, np.ones((2, 2), np.uint8))
        outlines, scores = [], []
        for contour in cv2.findContours(text, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            rectangle = cv2.minAreaRect(contour)
            if min(rectangle[1]) < _MIN_SIDE:
                continue
            if self.box_type == "quad":
                outline = cv2.boxPoints(rectangle)
            else:
                tolerance = 0.002 * cv2.arcLength(contour, True)
                outline = cv2.approxPolyDP(contour, tolerance, True)[:, 0]
            score = mean_inside(probability, outline if self.score_mode == "fast" else contour)
            grown = self._grow(outline) if score >= self.box_thresh else None
            if grown is not None:
                outlines.append(grown)
                scores.append(score)
        return outlines, scores

    def _grow(self, outline: np.ndarray) -> np.ndarray | None:
        distance = cv2.contourArea(outline) * self.unclip_ratio / cv2.arcLength(outline, True)
        offset = pyclipper.PyclipperOffset()
        offset.AddPath(outline.astype(int).tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
        paths = offset.Execute(distance)
        if not paths:
            return None
        # Any further paths are holes, closed in by the growth.
        grown = np.array(paths[0] if len(paths) == 1 else max(paths, key=pyclipper.Area), np.int32)
        rectangle = cv2.minAreaRect(grown)
        if min(rectangle[1]) < _MIN_GROWN_SIDE:
            return None
        return cv2.boxPoints(rectangle) if self.box_type == "quad" else grown
