"""Augmentation, resizing, anchors, assignment and suppression."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit import Context
from taskkit_plugins.objdet import transforms as augment
from taskkit_plugins.objdet.postprocess import NMS
from taskkit_plugins.objdet.transforms import BatchRandomResize, ResizeToFit
from taskkit_plugins.objdet.yolo.anchors import fit_anchors, shape_iou
from taskkit_plugins.objdet.yolo.loss import Candidates
from taskkit_plugins.vision.geometry import iou
from taskkit_plugins.vision.transforms import RandomDistort

seeded = settings(max_examples=30, derandomize=True, deadline=None)
seeds = st.integers(0, 2**32 - 1)


def marked(rng):
    """A black image with one white object."""
    size = rng.integers(60, 140, 2)
    top, left = rng.integers(0, size - 30)
    bottom, right = rng.integers([top + 20, left + 20], size + 1)
    image = np.zeros((*size, 3), np.uint8)
    image[top:bottom, left:right] = 255
    boxes = np.array([[left, top, right, bottom]], np.float32)
    image.flags.writeable = boxes.flags.writeable = False
    return {
        "image": image,
        "boxes": boxes,
        "class_ids": np.array([2]),
        "ignored": np.array([False]),
    }


def white_box(plane):
    rows, columns = np.nonzero(plane > 150)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(
    "transform",
    [
        augment.RandomCrop(prob=1),
        augment.RandomExpand(prob=1),
        augment.RandomFlip(prob=1),
        augment.RandomFlip(vertical=True, prob=1),
        ResizeToFit(50, pad_to=32),
    ],
    ids=lambda transform: type(transform).__name__,
)
@seeded
@given(seed=seeds)
def test_boxes_follow_their_pixels(transform, seed):
    rng = np.random.default_rng(seed)
    sample = transform(marked(rng), Context(rng))
    assert len(sample["boxes"]) == len(sample["class_ids"]) == len(sample["ignored"])
    if len(sample["boxes"]):
        assert sample["boxes"][0] == pytest.approx(white_box(sample["image"][..., 0]), abs=1)
    else:
        assert not sample["image"].any()


def test_a_crop_ignores_what_it_mostly_cuts_off():
    sample = marked(np.random.default_rng(0))
    whole = np.prod(sample["boxes"][0, 2:] - sample["boxes"][0, :2])
    seen = set()
    for seed in range(60):
        cut = augment.RandomCrop(0.3, 0.5, 1)(sample, Context(np.random.default_rng(seed)))
        if len(cut["boxes"]):
            assert cut["ignored"][0] == ((cut["image"][..., 0] > 0).sum() < whole / 2)
            seen.add(cut["ignored"][0])
    assert seen == {True, False}


def test_each_batch_has_one_size_of_its_own():
    sides = set()
    for seed in range(30):
        rng = np.random.default_rng(seed)
        samples = [marked(rng) for _ in range(3)]
        samples = [s | {"image": s["image"].transpose(2, 0, 1).astype("float32")} for s in samples]
        batch = BatchRandomResize(96, (2 / 3, 4 / 3), 32)(samples, Context(rng))
        (shape,) = {sample["image"].shape for sample in batch}
        sides.add(max(shape))
        for sample in batch:
            assert sample["boxes"][0] == pytest.approx(white_box(sample["image"][0]), abs=1.1)
    assert sides == {64, 96, 128}


def test_distortion_changes_colours_and_leaves_grey_grey():
    sample = marked(np.random.default_rng(0))
    sample["image"] = np.array([[[200, 60, 40], [90, 90, 90]]], np.uint8)
    ctx = Context(np.random.default_rng(0))
    assert (RandomDistort(0, 0, 0, 0, 1)(sample, ctx)["image"] == sample["image"]).all()
    red, grey = RandomDistort(0, 0, 0, 90, 1)(sample, ctx)["image"][0].astype(int)
    assert grey.tolist() == [90, 90, 90]
    assert abs(red - [200, 60, 40]).max() > 10 and red.sum() == pytest.approx(300, abs=2)


@pytest.mark.parametrize("off", [{"off_epochs": 2}, {"off_ratio": 0.2}])
def test_mixup_joins_two_samples_until_the_last_epochs(off):
    rng = np.random.default_rng(0)
    first, second = marked(rng), marked(rng)

    def mixed(epoch):
        ctx = Context(rng, epoch=epoch, epochs=10, other=lambda: second)
        return augment.Mixup(prob=1, **off)(first, ctx)

    both = mixed(7.9)
    assert both["boxes"].tolist() == [*first["boxes"].tolist(), *second["boxes"].tolist()]
    for left, top, right, bottom in both["boxes"].astype(int):
        assert both["image"][top:bottom, left:right].min() > 60
    assert mixed(8) is first


def test_anchors_cover_a_rare_shape_and_stay_apart_for_a_single_one():
    sizes = np.array([[50, 50]] * 950 + [[8, 16]] * 30 + [[200, 90]] * 20, float)
    anchors = np.array(fit_anchors(sizes))
    assert shape_iou(sizes, anchors).max(axis=1).min() > 0.7
    assert (np.diff(anchors.prod(axis=1)) > 0).all()
    assert len(set(fit_anchors(sizes[:1]))) == 9


@seeded
@given(seed=seeds)
def test_every_box_gets_candidates_that_can_reach_its_centre(seed):
    box = marked(np.random.default_rng(seed))["boxes"]
    anchors = np.array([[10, 12], [30, 20], [40, 70]], np.float32)
    grids = [(18, 19), (9, 10), (5, 5)]
    index, owner = Candidates(anchors, grids).assign(box, 0.4)
    cells = np.array(
        [
            (column, row, stride)
            for (rows, columns), stride in zip(grids, (8, 16, 32), strict=True)
            for row in range(rows)
            for column in range(columns)
        ]
    )[index]
    offsets = (box[0, :2] + box[0, 2:]) / 2 / cells[:, 2:] - cells[:, :2]
    assert len(index) and not owner.any()
    assert ((offsets >= -0.5) & (offsets <= 1.5)).all()


def test_nms_works_per_class_in_the_source_pixels_and_keeps_more_for_scoring():
    boxes = np.array([[0, 0, 20, 20], [1, 1, 21, 21], [30, 30, 60, 45], [51, 0, 60, 9]], "float32")
    scores = np.array([[0.9, 0], [0.8, 0.7], [0.1, 0], [0.9, 0]], "float32")
    outputs = {"boxes": np.stack([boxes, boxes]), "scores": np.stack([scores, scores])}
    batch = {"shape": [[100, 100, 0.5, 0.5]] * 2, "meta": [{}, {"objects": None}]}
    shown, scored = NMS(["a", "b"], [1, 90])(outputs, batch)
    assert shown["boxes"].tolist() == [[0, 0, 40, 40], [2, 2, 42, 42]]
    assert (shown["labels"], shown["category_ids"]) == (["a", "b"], [1, 90])
    assert scored["boxes"][2:].tolist() == [[60, 60, 100, 90]]
    assert iou(boxes[:1], boxes[1:3])[0] == pytest.approx([361 / 439, 0])
