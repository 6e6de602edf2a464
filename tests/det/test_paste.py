"""CopyPaste, on pages whose every region is a colour of its own."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit import Context, UserError
from taskkit_plugins.det.paste import CopyPaste
from taskkit_plugins.vision.geometry import signed_areas, stack_polygons

OWN = [[[10, 10], [70, 10], [70, 30], [10, 30]], [[40, 60], [110, 60], [110, 90], [40, 90]]]
THEIRS = [
    [[0, 0], [30, 0], [30, 12], [0, 12]],
    [[10, 30], [25, 26], [40, 30], [40, 42], [25, 38], [10, 42]],
    [[50, 50], [62, 50], [62, 80], [50, 80]],
]


def page(outlines, texts, paper, size=(120, 160)):
    image = np.full((*size, 3), paper, np.uint8)
    rows, columns = np.indices(size) + 0.5
    for outline, text in zip(outlines, texts, strict=True):
        image[shapely.contains_xy(shapely.Polygon(outline), columns, rows)] = ord(text[0])
    image.flags.writeable = False
    labels = {"texts": texts, "ignore_tags": np.array([text == "###" for text in texts], bool)}
    return {"image": image, "polys": stack_polygons(outlines), **labels}


def paste(sample, other, seed=0, ratio=1.0):
    return CopyPaste(ratio)(sample, Context(np.random.default_rng(seed), other=lambda: other))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6))
def test_pasted_text_is_labelled_where_it_lies_and_covers_nothing(seed):
    sample, other = page(OWN, ["A", "###"], 255), page(THEIRS, ["a", "z", "###"], 0)
    result = paste(sample, other, seed)
    assert result["texts"][:2] == ["A", "###"] and sorted(result["texts"][2:]) == ["a", "z"]
    assert result["ignore_tags"].tolist() == [False, True, False, False]
    assert sample["texts"] == ["A", "###"]
    assert np.array_equal(result["image"], paste(sample, other, seed)["image"])

    shapes = shapely.polygons(result["polys"])
    assert shapely.equals(shapes[:2], shapely.polygons(OWN)).all()
    assert all(shape.intersects(shapes).sum() == 1 for shape in shapes)
    assert shapely.box(0, 0, 160, 120).covers(shapes).all()
    rows, columns = np.indices((120, 160)) + 0.5
    changed = (result["image"] != sample["image"]).any(axis=2)
    for text, polygon, shape in list(zip(result["texts"], result["polys"], shapes, strict=True))[
        2:
    ]:
        source = other["polys"][other["texts"].index(text)]
        assert signed_areas(polygon) == pytest.approx(signed_areas(source), rel=1e-4)
        core = shapely.contains_xy(shape.buffer(-1.2), columns, rows)
        assert (result["image"][core] == ord(text)).all()
        changed &= ~shapely.contains_xy(shape.buffer(1.2), columns, rows)
    assert not changed.any()


@pytest.mark.parametrize(("ratio", "pasted"), [(0, 0), (0.01, 1), (0.7, 2)])
def test_the_ratio_sets_how_many(ratio, pasted):
    result = paste(page([], [], 255), page(THEIRS, ["a", "b", "c"], 0), ratio=ratio)
    assert len(result["polys"]) == len(result["texts"]) == len(result["ignore_tags"]) == pasted


@pytest.mark.parametrize(
    ("sample", "other"),
    [
        (page([cv2.boxPoints(((80, 60), (160, 120), 0))], ["A"], 255), page(OWN, ["a", "b"], 0)),
        (page([], [], 255, (8, 8)), page(OWN, ["a", "b"], 0)),
        (page(OWN, ["A", "B"], 255), page([], [], 0)),
    ],
    ids=["full", "too small", "nothing to paste"],
)
def test_a_page_may_stay_as_it_is(sample, other):
    result = paste(sample, other)
    assert all(np.array_equal(result[key], sample[key]) for key in sample)


def test_it_says_where_it_belongs():
    with pytest.raises(UserError, match="after DecodeImage and DetLabelEncode"):
        paste({"image": np.zeros((8, 8, 3), np.uint8)}, None)
