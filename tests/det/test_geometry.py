"""Augmentation, targets and post-processing, against shapely and against each other."""

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from taskkit import Context, UserError
from taskkit_plugins.det.augment import (
    EastRandomCropData,
    IaaAugment,
    RandomCrop,
    RandomPerspective,
    RandomWindow,
    _Augmenter,
)
from taskkit_plugins.det.db.postprocess import DBPostProcess
from taskkit_plugins.det.db.targets import MakeBorderMap, MakeShrinkMap
from taskkit_plugins.det.resize import DetResizeForTest

seeded = settings(derandomize=True, deadline=None, max_examples=40)
SEEDS = st.integers(0, 10**6)
ARCH = [[10, 60], [10, 10], [110, 10], [110, 60], [85, 60], [85, 35], [35, 35], [35, 60]]


def context(seed=0, **fields):
    return Context(np.random.default_rng(seed), **fields)


def page(polygons, size=(96, 128), ignored=()):
    """White polygons on black."""
    polygons = np.array(polygons, np.float32) if len(polygons) else np.zeros((0, 4, 2), np.float32)
    image = np.zeros((*size, 3), np.uint8)
    ys, xs = np.indices(size) + 0.5
    for polygon in polygons:
        image[shapely.contains_xy(shapely.Polygon(polygon), xs, ys)] = 255
    return {
        "image": image,
        "polys": polygons,
        "texts": [str(index) for index in range(len(polygons))],
        "ignore_tags": np.isin(np.arange(len(polygons)), ignored),
    }


def word(x, y, width=40, height=16, angle=0):
    return cv2.boxPoints(((x, y), (width, height), angle))


def detect(probability, shape=None, **options):
    batch = {"shape": [shape or (*probability.shape, 1, 1)], "meta": [{"source": "a.png"}]}
    return DBPostProcess(**options)({"maps": probability[None, None]}, batch)[0]


def iou(one, other):
    one, other = shapely.Polygon(one), shapely.Polygon(other)
    return one.intersection(other).area / one.union(other).area


@seeded
@given(SEEDS, st.sampled_from([EastRandomCropData((96, 64), 50), RandomWindow((96, 64))]))
def test_one_warp_does_the_work_of_two(seed, crop):
    sample = page([word(40, 30), word(85, 65, angle=15)])
    fused = IaaAugment().fuse(crop)(sample, context(seed))
    ctx = context(seed)
    apart = crop(IaaAugment()(sample, ctx), ctx)
    assert fused["image"].shape == (64, 96, 3)
    assert fused["texts"] == apart["texts"]
    assert np.allclose(fused["polys"], apart["polys"], atol=1e-2)
    # The pixels went where the polygons did.
    expected = page(fused["polys"], (64, 96))["image"][..., 0]
    edge = cv2.morphologyEx(expected, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
    clear = edge[3:-3, 3:-3] == 0
    assert ((fused["image"][..., 0] > 127) == (expected > 0))[3:-3, 3:-3][clear].all()


@seeded
@given(SEEDS)
def test_the_east_crop_holds_text_and_splits_none(seed):
    sample = page([word(30, 20), word(90, 50), word(40, 80)])
    polygons = EastRandomCropData((64, 64), 50)(sample, context(seed))["polys"]
    assert len(polygons) and polygons.min() >= -1e-3 and polygons.max() <= 64 + 1e-3


@seeded
@given(SEEDS)
def test_a_window_keeps_the_scale_and_finds_the_text(seed):
    sample = page([word(200, 150)], (300, 400))
    result = RandomWindow((64, 64), on_text=1)(sample, context(seed))
    assert np.ptp(result["polys"][0], axis=0).tolist() == [40, 16]
    assert np.array_equal(result["image"], page(result["polys"], (64, 64))["image"])


@pytest.mark.parametrize("crop", [EastRandomCropData((160, 160)), RandomWindow((160, 160))])
def test_a_small_page_without_text_is_padded(crop):
    sample = IaaAugment().fuse(crop)(page([], (20, 30)), context())
    sample = MakeShrinkMap()(MakeBorderMap()(sample, context()), context())
    assert sample["image"].shape == (160, 160, 3)
    assert sample["shrink_mask"].all() and not sample["shrink_map"].any()


@pytest.mark.slow
@seeded
@given(SEEDS, st.floats(0.3, 0.7), st.booleans())
def test_targets_follow_the_distance_to_the_outline(seed, ratio, concave):
    rng = np.random.default_rng(seed)
    polygon = word(*rng.uniform(0, 96, 2), *rng.uniform(10, 60, 2), rng.uniform(0, 180))
    sample = page([ARCH + rng.uniform(-30, 30, 2) if concave else polygon])
    sample = MakeShrinkMap(ratio)(MakeBorderMap(ratio)(sample, context()), context())
    shape = shapely.Polygon(sample["polys"][0])
    offset = shape.area * (1 - ratio**2) / shape.length
    ys, xs = np.indices((96, 128))
    distance = shapely.distance(shape.exterior, shapely.points(xs, ys))
    depth = np.where(shapely.contains_xy(shape, xs, ys), distance, -distance)
    for key, limit in [("shrink_map", offset - 0.5), ("threshold_mask", -offset - 0.5)]:
        clear = np.abs(depth - limit) > 1e-3
        assert np.array_equal(sample[key][clear], depth[clear] >= limit)
    border = 0.3 + 0.4 * (1 - distance / offset).clip(0)
    assert np.allclose(sample["threshold_map"], border, atol=1e-4)


def test_dont_care_and_tiny_text_are_masked():
    sample = page([word(30, 20), word(90, 20), word(30, 60, height=6)], ignored=[1])
    sample = MakeShrinkMap(min_text_size=8)(sample, context())
    centres = ([20, 20, 60], [30, 90, 30])
    assert sample["shrink_map"][centres].tolist() == [1, 0, 0]
    assert sample["shrink_mask"][centres].tolist() == [1, 0, 0]


def test_total_epoch_eases_the_shrinking():
    sample = page([word(60, 40, 80, 30)])
    for epoch, ratio in [(0, 0.4), (5, 0.5), (30, 0.6)]:
        eased = MakeShrinkMap(0.4, total_epoch=10)(sample, context(epoch=epoch))
        fixed = MakeShrinkMap(ratio)(sample, context())
        assert np.array_equal(eased["shrink_map"], fixed["shrink_map"])


@seeded
@given(st.floats(-40, 40), st.floats(30, 70), st.floats(16, 24))
def test_post_processing_undoes_the_shrinking(angle, width, height):
    truth = word(64, 48, width, height, angle)
    shrunk = MakeShrinkMap(0.5)(page([truth]), context())["shrink_map"]
    found = detect(shrunk, (192, 384, 1 / 2, 1 / 3), box_thresh=0.6, unclip_ratio=1.5)
    [box] = np.array(found["boxes"]) / (3, 2)
    assert iou(box, truth) > 0.6  # the offset is no exact inverse: a squat word gets about 0.68
    assert box[0, 0] < box[1, 0] and box[0, 1] < box[3, 1]  # clockwise from the top left


def test_polygons_follow_curved_text():
    shrunk = MakeShrinkMap()(page([ARCH]), context())["shrink_map"]
    [polygon] = detect(shrunk, box_type="poly", unclip_ratio=2.5)["boxes"]
    assert iou(polygon, ARCH) > 0.8
    assert detect(shrunk)["boxes"] == []  # its rectangle is mostly empty
    assert len(detect(shrunk, score_mode="slow")["boxes"]) == 1


def test_the_best_candidates_are_kept_with_a_warning(caplog):
    probability = np.zeros((64, 64), np.float32)
    for row, score in enumerate([0.8, 1.0, 0.75, 0.9]):
        probability[16 * row + 4 : 16 * row + 10, 10:40] = score
    assert sorted(detect(probability, max_candidates=2)["scores"]) == pytest.approx([0.9, 1])
    assert "a.png: kept the best 2 of 4" in caplog.text


@pytest.mark.parametrize(
    ("options", "size", "expected"),
    [
        ({}, (368, 500), (736, 992)),
        ({}, (1000, 762), (992, 768)),
        ({}, (4, 1000), (32, 4000)),
        ({"image_shape": (64, 96)}, (10, 10), (64, 96)),
        ({"image_shape": (64, 96), "keep_ratio": True}, (10, 20), (64, 128)),
        ({"limit_side_len": 320, "limit_type": "max"}, (640, 200), (320, 96)),
        ({"limit_side_len": 320, "limit_type": "max"}, (5, 70), (32, 64)),
        ({"resize_long": 128}, (32, 64), (64, 128)),
    ],
)
def test_resizing_for_test(options, size, expected):
    sample = DetResizeForTest(**options)(page([], size), context())
    assert sample["image"].shape[:2] == expected
    assert sample["shape"].tolist() == [*size, expected[0] / size[0], expected[1] / size[1]]


def test_two_sizes_at_once_are_refused():
    with pytest.raises(UserError, match="keep one"):
        DetResizeForTest(image_shape=(64, 64), limit_side_len=64)


@seeded
@given(SEEDS, st.sampled_from(["turn", "tilt", "crop"]))
def test_pp_ocr_v6s_changes_keep_regions_on_their_pixels(seed, kind):
    turn = {"type": "Affine", "args": {"rotate": [-45, 45], "p": 0.8, "fit_output": True}}
    step = {
        "turn": IaaAugment(TypeAdapter(list[_Augmenter]).validate_python([turn])),
        "tilt": RandomPerspective(1, 0.2, 20, 0.01),
        "crop": RandomCrop((64, 48)),
    }[kind]
    corners = [[0, 0], [50, 0], [50, 30], [0, 30]]
    moved = step(page([corners, np.add(corners, [78, 66])]), context(seed))
    size = moved["image"].shape[:2]
    drawn, shown = page(moved["polys"], size)["image"] > 127, moved["image"] > 127
    assert (drawn & shown).sum() > 0.85 * (drawn | shown).sum()
    if kind == "crop":
        assert size == (48, 64)
    else:
        assert (moved["polys"] > -1).all() and (moved["polys"] < np.add(size[::-1], 1)).all()


def test_four_pages_in_one_are_enlarged_about_as_each_would_be():
    def width(pages):
        sample = {"image": np.zeros((1000 * pages, 760, 3), np.uint8), "meta": {"page_zoom": 1}}
        context = Context(np.random.default_rng(0), "predict")
        return DetResizeForTest(resize_long=1280)(sample, context)["image"].shape[1]

    assert width(4) == pytest.approx(width(1), rel=0.08)
