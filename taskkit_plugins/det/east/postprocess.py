"""From EAST's maps to boxes."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from taskkit import Arrays, Batch, Prediction, UserError
from taskkit_plugins.det.east import STRIDE
from taskkit_plugins.det.tiles import TiledPostProcess
from taskkit_plugins.vision.geometry import mean_inside, order_quads, signed_areas, to_source
from taskkit_plugins.vision.transforms import Share


@dataclass
class EASTPostProcess(TiledPostProcess):
    """Each pixel above `score_thresh` proposes a quad. Locality-aware NMS makes one of those whose
    IoU is above `nms_thresh`, and it is kept if the mean score inside it reaches `cover_thresh`."""

    score_thresh: Share = 0.8
    cover_thresh: Share = 0.1
    nms_thresh: Share = 0.2
    maps = "f_score", "f_geo"

    def __call__(self, outputs: Arrays, batch: Batch) -> list[Prediction]:
        if "f_score" not in outputs:
            raise UserError("EASTPostProcess needs Architecture.Head to be an EASTHead.")
        predictions = []
        for index, score in enumerate(outputs["f_score"][:, 0]):
            rows, columns = np.nonzero(score > self.score_thresh)
            offsets = outputs["f_geo"][index][:, rows, columns].T.reshape(-1, 4, 2)
            quads = np.stack([columns, rows], axis=1)[:, None] * STRIDE - offsets
            quads, scores = locality_aware_nms(quads, score[rows, columns], self.nms_thresh)
            cover = np.array([mean_inside(score, (quad / STRIDE).round()) for quad in quads])
            boxes = to_source(order_quads(quads), batch, index).round().astype(int)
            kept = (cover >= self.cover_thresh) & (signed_areas(boxes) > 0)
            predictions.append({"boxes": boxes[kept].tolist(), "scores": scores[kept].tolist()})
        return predictions


def locality_aware_nms(
    quads: np.ndarray, scores: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Quads and mean scores, from proposals in row order. Twisted ones have no say.

    Each run of overlapping proposals is averaged, which takes linear time and leaves few for the
    usual suppression. There, a run's summed score is its rank.
    """
    runs: list[np.ndarray] = []
    totals: list[float] = []
    counts: list[int] = []
    proposals: np.ndarray = quads.astype(np.float32, "C")
    for quad, score in zip(proposals, scores.tolist(), strict=True):
        if not cv2.isContourConvex(quad) or cv2.contourArea(quad, oriented=True) <= 0:
            continue
        if runs and _rough_iou(runs[-1], quad) > threshold:
            totals[-1] += score
            counts[-1] += 1
            runs[-1] += (quad - runs[-1]) * (score / totals[-1])
        else:
            runs.append(quad)
            totals.append(score)
            counts.append(1)
    merged = np.array(runs).reshape(-1, 4, 2)
    kept = _suppress(merged, np.array(totals), threshold)
    return merged[kept], np.divide(totals, counts)[kept]


def _rough_iou(one: np.ndarray, other: np.ndarray) -> float:
    """The IoU of convex quads, many times quicker than shapely's.

    It can miss where edges coincide, which only ends a run.
    """
    shared = cv2.intersectConvexConvex(one, other)[0]
    return shared / max(cv2.contourArea(one) + cv2.contourArea(other) - shared, 1e-6)


def _suppress(quads: np.ndarray, ranks: np.ndarray, threshold: float) -> np.ndarray:
    shapes = shapely.convex_hull(shapely.polygons(quads))
    tree, areas = shapely.STRtree(shapes), shapely.area(shapes)
    waiting, kept = np.ones(len(quads), bool), np.zeros(len(quads), bool)
    for at in np.argsort(-ranks, kind="stable"):
        if waiting[at]:
            waiting[at], kept[at] = False, True
            near = tree.query(shapes[at])
            near = near[waiting[near]]
            shared = shapely.area(shapely.intersection(shapes[at], shapes[near]))
            waiting[near] = shared <= threshold * (areas[at] + areas[near] - shared)
    return kept
