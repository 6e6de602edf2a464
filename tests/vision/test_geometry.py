"""One geometry: every field moves with the pixels, and predictions find their way back."""

import re
from functools import reduce
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit_plugins
from taskkit import Context, UserError
from taskkit_plugins.det.augment import EastRandomCropData, IaaAugment, RandomWindow
from taskkit_plugins.det.resize import DetResizeForTest
from taskkit_plugins.objdet.transforms import RandomExpand
from taskkit_plugins.seg.transforms import Rescale
from taskkit_plugins.vision.geometry import Affine, quarter_turns, to_source, warp
from taskkit_plugins.vision.transforms import (
    Geometric,
    RandomCrop,
    RandomFlip,
    RandomResizedCrop,
    RandomWarp,
    ResizeImage,
    ResizeToFit,
)

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
seeds = st.integers(0, 10**6)


class Tilt(Geometric):
    """A plugin's own step, which also runs in prediction."""

    def plan(self, affine, sample, ctx):
        side = 2 * max(affine.size)
        return affine.flip().rotate(25, (side, side)).scale(0.6)


SCALING = [
    ResizeToFit(90, pad_to=32),
    ResizeImage((70, 110)),
    DetResizeForTest(image_shape=(96, 64)),
    Rescale(100, short_side=80),
    Tilt(),
]
RANDOM = [
    RandomFlip(),
    RandomFlip(vertical=True),
    RandomCrop(prob=1),
    RandomExpand(prob=1),
    RandomResizedCrop(80),
    RandomWarp((80, 96), (0.4, 1.5), 0.5, 0.5, degrees=180),
    IaaAugment(),
    RandomWindow((90, 70)),
    EastRandomCropData((100, 80)),
]


def marked(rng):
    """One red rectangle, as a box, a polygon, a mask and points: its centre, then the middles of
    its left and right halves."""
    size = rng.integers(100, 160, 2)
    top, left = rng.integers(0, size - 60)
    bottom, right = rng.integers([top + 40, left + 40], size + 1)
    mask = np.zeros(size, np.uint8)
    mask[top:bottom, left:right] = 1
    points = [[left + (right - left) * at, (top + bottom) / 2, 2] for at in (0.5, 0.25, 0.75)]
    sample = {
        "image": np.dstack([255 * mask, 0 * mask, 0 * mask]),
        "mask": mask,
        "boxes": np.float32([[left, top, right, bottom]]),
        "polys": np.float32([[[left, top], [right, top], [right, bottom], [left, bottom]]]),
        "points": np.float32([points]),
        "class_ids": np.array([3]),
        "ignored": np.array([False]),
        "ignore_tags": np.array([False]),
    }
    for array in sample.values():
        array.flags.writeable = False
    return sample | {"texts": ["one"], "mirror": [0, 2, 1], "meta": {}}


def run(steps, sample, ctx, fuse=True):
    chain = []
    for step in steps:
        fused = fuse and chain and chain[-1].fuse(step)
        chain[len(chain) - bool(fused) :] = [fused or step]
    return reduce(lambda sample, step: step(sample, ctx), chain, sample)


@pytest.mark.slow
@seeded
@given(seeds, st.lists(st.sampled_from(SCALING + RANDOM), min_size=1, max_size=4), st.booleans())
def test_a_box_a_polygon_a_mask_and_points_still_mark_one_object(seed, steps, fuse):
    rng = np.random.default_rng(seed)
    sample = run(steps, marked(rng), Context(rng), fuse)
    image, mask = sample["image"].astype(int), sample["mask"]
    assert image.shape[:2] == mask.shape
    keys = ["boxes", "polys", "points", "class_ids", "ignored", "ignore_tags", "texts"]
    (count,) = {len(sample[key]) for key in keys}
    red, is_object = image[..., 0] - image[..., 1] > 127, mask == 1
    if not count:
        assert is_object.mean() < 0.02 and red.mean() < 0.02
        return
    polygon = shapely.Polygon(sample["polys"][0])
    # One resampling is right to a pixel. Each further one may enlarge the errors before it.
    once = len(steps) == 1 or (fuse and len({step.fill for step in steps}) == 1)
    slack = max(1, polygon.length / 100) * (1.5 if once else 4)
    y, x = np.indices(mask.shape) + 0.5
    outside = ~shapely.contains_xy(polygon.buffer(slack), x, y)
    assert not is_object[outside].any() and not red[outside].any()
    reach = np.ones((2 * int(slack) + 1,) * 2, np.uint8)
    shown = cv2.erode(np.uint8(mask != 255), reach, borderValue=0) > 0
    inside = shapely.contains_xy(polygon.buffer(-slack), x, y) & shown
    assert is_object[inside].all() and red[inside].all()

    low, high = sample["boxes"][0].reshape(2, 2)
    places = np.dstack([x, y])[is_object]
    assert ((places > low - slack) & (places < high + slack)).all()
    if once:
        outline = sample["polys"][0]
        assert (low >= outline.min(0) - 0.01).all() and (high <= outline.max(0) + 0.01).all()

    corners = sample["polys"][0]
    halves = [corners.T @ weights / 8 for weights in ([3, 1, 1, 3], [1, 3, 3, 1])]
    mirrored = not polygon.exterior.is_ccw
    expected = [corners.mean(0), *(halves[::-1] if mirrored else halves)]
    assert sample["points"][0, :, :2] == pytest.approx(np.array(expected), abs=0.01)
    for *place, visibility in sample["points"][0]:
        column, row = np.floor(place).astype(int)
        if not (0 <= row < len(mask) and 0 <= column < mask.shape[1]):
            assert visibility == 0 or column == mask.shape[1] or row == len(mask)
        elif once and inside[row, column]:
            assert visibility == 2


@seeded
@given(seeds, st.lists(st.sampled_from(SCALING), min_size=1, max_size=3))
def test_the_inverse_brings_predictions_back(seed, steps):
    rng = np.random.default_rng(seed)
    source = marked(rng)
    sample = run(steps, source, Context(rng, "eval"))
    assert all(sample[key] is source[key] for key in ("boxes", "polys", "points", "mask"))
    batch = {key: [sample[key]] for key in ("meta", "shape") if key in sample}
    red = sample["image"][..., 0].astype(int) - sample["image"][..., 1]
    centre = np.array([np.average(at + 0.5, weights=red) for at in np.indices(red.shape)[::-1]])
    assert to_source(centre, batch, 0) == pytest.approx(source["points"][0, 0, :2], abs=2)

    affine = sample["meta"]["affine"]
    back = to_source(affine.points(source["polys"]), batch, 0)
    assert back == pytest.approx(source["polys"], abs=1e-3)
    if not any(isinstance(step, Tilt) for step in steps):
        back = to_source(affine.boxes(source["boxes"]), batch, 0)
        assert back == pytest.approx(source["boxes"], abs=1e-3)
    mask = affine.inverse().image(np.uint8(red > 127), method="nearest")
    assert (mask & source["mask"]).sum() / (mask | source["mask"]).sum() > 0.8


def test_a_transform_from_outside_the_kit_is_undone_by_its_shape():
    sample = ResizeToFit(50)({"image": np.zeros((100, 100, 3), np.uint8)}, Context(None, "predict"))
    for meta in {}, sample["meta"]:
        batch = {"meta": [meta], "shape": [[100, 100, 0.25, 2]]}
        assert to_source(np.array([[20, 20], [900, -1]]), batch, 0).tolist() == [[10, 80], [100, 0]]
    assert to_source(np.array([[[20, 20, 0.9]]]), batch, 0).tolist() == [[[10, 80, 0.9]]]
    with pytest.raises(UserError, match="ResizeToFit"):
        to_source(np.zeros(2), {"meta": [{}]}, 0)


def test_whole_pixel_steps_copy_pixels():
    image = np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)
    start = Affine((9, 14))
    assert (start.flip().flip(vertical=True).image(image) == image[::-1, ::-1]).all()
    assert (start.flip(vertical=True).image(image) == image[::-1]).all()
    padded = start.crop(3, 2, (4, 5)).flip().crop(-1, 0, (6, 8)).image(image, 7)
    expected = np.pad(image[2:6, 7:2:-1], [(0, 2), (1, 2), (0, 0)], constant_values=7)
    assert (padded == expected).all()
    assert (start.crop(20, 0, (2, 2)).crop(-20, 0, (9, 14)).image(image, 7) == 7).all()
    assert (start.resize((13, 9)).image(image) == cv2.resize(image, (9, 13))).all()
    for turns in range(-1, 5):
        assert (quarter_turns(image, turns) == np.rot90(image, turns)).all()


@pytest.mark.parametrize("degrees", [0, 20])
def test_strong_shrinking_does_not_alias(degrees):
    stripes = np.tile(np.uint8([0, 255]), (400, 200))
    affine = Affine((400, 400)).rotate(degrees).scale(0.19).crop(20.3, 20, (30, 30))
    assert np.abs(affine.image(stripes) - 127.5).max() < 30
    assert np.abs(affine.image(stripes, method="linear") - 127.5).max() > 100


def test_steps_in_a_row_resample_once():
    image = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    there_and_back = ResizeToFit(20).fuse(ResizeToFit(64))
    assert (there_and_back({"image": image}, Context(None))["image"] == image).all()


def test_declared_fields_move_and_objects_leave_together():
    sample = {
        "image": np.zeros((10, 20, 3), np.uint8),
        "boxes": np.float32([[0, 0, 4, 4], [12, 2, 18, 6]]),
        "tips": np.float32([[[1, 1, 2], [15, 1, 2]], [[13, 3, 1], [5, 3, 2]]]),
        "names": ["gone", "kept"],
        "texts": "not a row per object",
        "fields": {"tips": "points", "names": "values", "texts": None},
    }
    crop = Affine((10, 20)).crop(10, 0, (10, 10))
    moved = warp(sample, crop)
    assert (moved["boxes"].tolist(), moved["names"]) == ([[2, 2, 8, 6]], ["kept"])
    assert moved["tips"].tolist() == [[[3, 3, 1], [-5, 3, 0]]]
    assert moved["texts"] == sample["texts"]
    for change, affine, message in [
        ({"names": ["one"]}, crop, "names has 1 row for 2 objects"),
        ({"fields": {"tips": "dots"}}, crop, "tips is 'dots'"),
        ({"mask": np.zeros((5, 5), np.uint8)}, crop, "not of its image's size"),
        ({}, crop.flip(), "needs `mirror`"),
        ({"mirror": [1]}, crop.flip(), "each of its 2 points"),
    ]:
        with pytest.raises(UserError, match=message):
            warp(sample | change, affine)


def test_the_source_has_one_flip_one_pad_and_one_resize():
    files = Path(taskkit_plugins.__file__).parent.rglob("*.py")
    calls = r"cv2\.(?:flip|resize|copyMakeBorder|rotate)\(|np\.(?:rot90|flip\w*)\("
    found = [(path.name, call) for path in files for call in re.findall(calls, path.read_text())]
    assert [name for name, _ in found] == ["affine.py"] * 3, found
