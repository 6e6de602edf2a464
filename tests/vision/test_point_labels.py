"""`PointLabelEncode`: what it leaves out, and what it refuses."""

import numpy as np
import pytest

from taskkit import BadSample, Context
from taskkit_plugins.vision.labels import Annotations, Shape
from taskkit_plugins.vision.transforms import PointLabelEncode

BOX, POINTS = [1, 1, 9, 9], np.array([[2, 2, 2], [8, 8, 0]])


def encode(label):
    sample = {"image": np.zeros((10, 20, 3), np.uint8), "label": label}
    return PointLabelEncode([1, 0])(sample, Context(np.random.default_rng(0)))


def test_crowds_and_objects_without_points_are_left_out():
    others = [Shape(box=BOX), Shape(box=BOX, points=POINTS * 0)]
    others += [Shape(box=BOX, points=POINTS, crowd=True)]
    sample = encode(Annotations([*others, Shape(box=BOX, points=POINTS)], (10, 20)))
    assert sample["points"].tolist() == [POINTS.tolist()] and sample["boxes"].tolist() == [BOX]
    assert encode(Annotations(others))["points"].shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        (Annotations([], (20, 10)), "another size"),
        (Annotations([Shape(box=BOX, points=POINTS[:1])]), "the model's 2 keypoints"),
        (Annotations([Shape(box=[1, 1, 1, 9], points=POINTS)]), "an empty box"),
        (Annotations([Shape(box=BOX, points=POINTS * [np.nan, 1, 1])]), "no number"),
    ],
)
def test_faulty_labels_are_bad_samples(label, cause):
    with pytest.raises(BadSample, match=cause):
        encode(label)
