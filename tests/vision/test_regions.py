import json

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit import BadSample, UserError
from taskkit_plugins.vision.geometry import corners, crop_polygon
from taskkit_plugins.vision.labels import parse_regions
from taskkit_plugins.vision.labels.annotations import MAX_POLYGONS

SQUARE = [[1, 1], [9, 1], [9, 9], [1, 9]]


def label(*outlines, text="a"):
    return json.dumps([{"transcription": text, "points": points} for points in outlines])


@pytest.mark.parametrize(
    ("points", "repaired", "cause"),
    [
        (SQUARE, SQUARE, None),
        ([[1, 1], [9, 1], [1, 9], [9, 9]], SQUARE, "crosses itself"),
        ([[-5, 1], [9, 1], [9, 30], [-5, 30]], [[0, 1], [9, 1], [9, 10], [0, 10]], "clipped"),
        ([[1, 1], [2, 2], [3, 3], [4, 4]], None, "no area"),
        ([[1, 1]], None, "no area"),
        ([], None, "no area"),
        ([[30, 1], [39, 1], [39, 9], [30, 9]], None, "outside its image; it is ignored"),
    ],
)
def test_faulty_polygons_are_mended_and_counted(points, repaired, cause):
    notes = {}
    regions = parse_regions(label(points, SQUARE), (10, 20), notes.__setitem__)
    assert regions.ignored.tolist() == [repaired is None, False]
    assert repaired is None or regions.polygons[0].tolist() == repaired
    assert [(cause in note, count) for note, count in notes.items()] == [(True, 1)] * bool(cause)


def test_dont_cares_and_mixed_lengths():
    concave = [[0, 0], [9, 0], [9, 9], [5, 3], [0, 9]]
    text = label(SQUARE, concave, text="###")
    for form in (text, json.loads(text)):
        regions = parse_regions(form)
        assert [corners(polygon).tolist() for polygon in regions.polygons] == [SQUARE, concave]
        assert regions.ignored.all()
    assert parse_regions("[]", (5, 5)).polygons.shape == (0, 4, 2)


@pytest.mark.parametrize(
    "text",
    ["", "hello", "{}", "[1]", '[{"points": []}]', "[" * 5000]
    + [label(points) for points in (None, [1, 2, 3, 4], [[1, 2, 3]] * 4, [[1, None]] * 4)],
    ids=lambda text: text[:50],
)
def test_a_malformed_label_is_a_bad_sample(text):
    with pytest.raises(BadSample):
        parse_regions(text)


def test_too_many_polygons_are_refused():
    with pytest.raises(UserError, match="a.txt:3.*limit"):
        parse_regions(label(*[SQUARE] * (MAX_POLYGONS + 1)), source="a.txt:3")


POINT = st.tuples(st.integers(-10, 40), st.integers(-10, 40))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.lists(POINT, max_size=7), max_size=4))
def test_every_region_is_simple_and_inside_or_else_ignored(outlines):
    polygons, texts, ignored = parse_regions(label(*outlines), (20, 30))
    assert len(polygons) == len(texts) == len(outlines)
    for polygon in polygons[~ignored]:
        shape = shapely.Polygon(polygon)
        assert shape.is_valid and shape.area > 0
        assert shapely.box(0, 0, 30, 20).covers(shape)
        assert crop_polygon(np.zeros((20, 30, 3), np.uint8), polygon).size


def test_crops_are_upright():
    page = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    quad = np.array([[10, 5], [40, 5], [40, 15], [10, 15]])
    word = page[5:15, 10:40]
    assert np.array_equal(crop_polygon(page, quad), word)
    assert np.array_equal(crop_polygon(page, quad[[0, 3, 2, 1]]), word)
    assert np.array_equal(crop_polygon(page, np.insert(quad, 1, [20, 5], axis=0)), word)
    assert np.array_equal(crop_polygon(page, quad, margin=2), page[3:17, 8:42])
    turned = np.column_stack([40 - quad[:, 1], quad[:, 0]])
    assert np.array_equal(crop_polygon(cv2.rotate(page, cv2.ROTATE_90_CLOCKWISE), turned), word)
