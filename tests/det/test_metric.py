import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import Polygon

from taskkit_plugins.det.metric import DetMetric


def double_loop(truth, ignored, boxes):
    regions, found = [Polygon(p) for p in truth], [Polygon(p) for p in boxes]
    dropped = [
        any(
            skip and region.intersection(box).area > 0.5 * box.area
            for region, skip in zip(regions, ignored, strict=True)
        )
        for box in found
    ]
    pairs = {}
    for one, region in enumerate(regions):
        for other, box in enumerate(found):
            free = one not in pairs and other not in pairs.values()
            if free and not ignored[one] and not dropped[other]:
                overlap = region.intersection(box).area
                if overlap / (region.area + box.area - overlap) > 0.5:
                    pairs[one] = other
    return pairs, dropped


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 10**6), st.integers(0, 15), st.integers(0, 15), st.booleans())
def test_matches_equal_a_double_loops(seed, regions, detections, upright):
    rng = np.random.default_rng(seed)

    def crowd(count):
        """So dense that boxes compete for regions; upright ones meet the thresholds exactly."""
        quads = [
            cv2.boxPoints(
                (rng.uniform(0, 14, 2), rng.uniform(8, 20, 2), 0 if upright else rng.uniform(0, 90))
            )
            for _ in range(count)
        ]
        return np.array(quads).reshape(-1, 4, 2).round()

    truth, boxes, ignored = crowd(regions), crowd(detections).tolist(), rng.random(regions) < 0.15
    pairs, dropped = DetMetric().match(truth, ignored, boxes)
    assert (pairs, dropped.tolist()) == double_loop(truth, ignored, boxes)


def box(left, right):
    return [[left, 0], [right, 0], [right, 10], [left, 10]]


def test_scores():
    metric = DetMetric()
    truth = np.array([box(0, 10), box(20, 30), box(40, 60)])
    triangle, flat = [[41, 1], [45, 1], [45, 5]], box(70, 70)
    predictions = [
        {"boxes": [box(0, 9), box(0, 10), box(20, 25), triangle, flat]},  # IoU 0.5 is not enough
        {"boxes": [box(0, 10)]},  # a false alarm on a page without text
    ]
    batch = {"polys": [truth, truth[:0]], "ignore_tags": [[False, False, True], []]}
    sums = metric.measure(predictions, batch)
    assert sums == {"matched": 1, "regions": 2, "detections": 5}
    assert metric.summarize(sums) == pytest.approx(
        {"precision": 0.2, "recall": 0.5, "hmean": 2 / 7}
    )
    assert metric.summarize(dict.fromkeys(sums, 0))["hmean"] == 0
