"""The anchor-free detector: its assignment, its neck on any backbone, mosaics and fine-tuning."""

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

import taskkit
from taskkit import Context
from taskkit_plugins.objdet.anchor_free.assignment import assign, covered
from taskkit_plugins.objdet.anchor_free.head import AnchorFreeHead
from taskkit_plugins.objdet.anchor_free.loss import AnchorFreeLoss
from taskkit_plugins.objdet.anchor_free.neck import PAN
from taskkit_plugins.objdet.instances.labels import InstanceLabelEncode
from taskkit_plugins.objdet.transforms import Mosaic
from taskkit_plugins.vision import nets
from taskkit_plugins.vision.scenes import CLASSES, ShapeInstances

CELLS = np.array([(x + 4, y + 4, 8) for y in range(0, 64, 8) for x in range(0, 64, 8)], np.float32)


def some_boxes(rng, count):
    corners = rng.uniform(0, 60, (count, 2))
    return np.hstack([corners, (corners + rng.uniform(1, 30, (count, 2))).clip(0, 64)])


@given(st.integers(0, 10**6), st.integers(0, 9))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_a_cell_learns_one_object_that_covers_it_and_the_best_cell_comes_first(seed, count):
    rng = np.random.default_rng(seed)
    boxes, classes = some_boxes(rng, count), rng.integers(2, size=count)
    found = assign(CELLS, some_boxes(rng, 64), rng.random((64, 2)), boxes, classes, 3)
    assert len(set(found.cells)) == len(found.cells)
    assert covered(CELLS, boxes)[found.objects, found.cells].all()
    assert bool(len(found.cells)) == bool(count) and (np.diff(found.objects) >= 0).all()
    for number in set(found.objects):
        targets = found.targets[found.objects == number]
        assert len(targets) <= 3 and targets[0] + 1e-6 >= 0.3 and (np.diff(targets) <= 0).all()


def test_the_cell_that_already_finds_an_object_gets_its_iou_as_target():
    box, found = np.array([[8.0, 8, 40, 40]]), np.tile([0.0, 0, 9, 9], (64, 1))
    found[19] = 8, 8, 40, 32
    given = assign(CELLS, found, np.full((64, 1), 0.5), box, np.array([0]), 10)
    assert (given.cells[0], given.targets[0]) == (19, pytest.approx(0.75))
    assert len(given.cells) == 10 and given.targets[1] < 0.001


BACKBONES = {
    "ViT": (lambda: nets.ViT(3, "tiny", maps=[1, 2]), [7, 14, 28]),
    "two stages": (lambda: nets.ResNet(3, stages=2), [8, 16, 32]),
    "dilated": (lambda: nets.ResNet(3, output_stride=8, stages=3), [8, 16, 32]),
    "MobileNetV3": (lambda: nets.DetMobileNetV3(3, model_name="small"), [8, 16, 32]),
}


@pytest.mark.parametrize(("make", "strides"), BACKBONES.values(), ids=BACKBONES)
def test_any_backbone_gives_boxes_round_the_cells_that_training_sees(make, strides):
    backbone = make()
    neck = PAN(backbone.out_channels, 8)
    head = AnchorFreeHead(neck.out_channels, ["a"], 1)
    maps = neck(backbone(paddle.rand([2, 3, 56, 84])))
    outputs = head(maps)
    cells = outputs["cells"]
    assert sorted(set(cells[:, 2])) == strides and 76 <= cells[cells[:, 2] < 9, 0].max() <= 84
    labels = {"boxes": np.array([[3, 4, 30, 40]], np.float32), "class_ids": np.array([0])}
    labels["ignored"] = np.array([False])
    batch = {key: [value, value[:0]] for key, value in labels.items()}
    AnchorFreeLoss()(outputs, batch)["loss"].backward()
    assert backbone.parameters()[0].grad.abs().sum() > 0
    head.eval()
    boxes = head(maps)["boxes"].numpy()[0]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    assert (np.abs(centres - cells[:, :2]) < cells[:, 2:] / 2).all()


def test_the_background_does_not_lower_all_the_weights_of_a_rare_class():
    """If it did, the class's objects would do best with no features, and never pass the prior."""
    paddle.seed(0)
    head = AnchorFreeHead(nets.Channels([32], [8]), ["common", "rare"], 1)
    batch = {"boxes": [np.empty((0, 4))], "class_ids": [np.empty(0, int)]}
    batch["ignored"] = [np.empty(0, bool)]
    AnchorFreeLoss()(head([paddle.randn([1, 32, 8, 8])]), batch)["loss"].backward()
    lowered = head.classify[0][-1].weight.grad.numpy()[1] > 0
    assert 0.2 < lowered.mean() < 0.8


def test_a_backbone_with_one_map_is_refused():
    with pytest.raises(taskkit.UserError, match=r"give a ViT two `maps`"):
        PAN(nets.ViT(3, "tiny").out_channels)


@pytest.mark.parametrize("seed", range(5))
def test_a_mosaic_keeps_each_box_on_its_own_pixels(seed):
    ctx, encode = Context(np.random.default_rng(seed)), InstanceLabelEncode(list(CLASSES))

    def sample():
        made = encode(ShapeInstances(size=(40 + seed, 70))[int(ctx.rng.integers(99))], ctx)
        colours = np.append(0, made["class_ids"] + 1).astype(np.uint8)
        return made | {"image": np.dstack([colours[made["instances"]]] * 3)}

    ctx.other = sample
    made = Mosaic(prob=1)(sample(), ctx)
    ids = made["instance_ids"].tolist()
    assert made["image"].shape == (40 + seed, 70, 3) and len(set(ids)) == len(ids) > 0
    assert set(np.unique(made["instances"])) <= {0, *ids}
    for number, box, kind in zip(ids, made["boxes"], made["class_ids"], strict=True):
        y, x = np.nonzero(made["instances"] == number)
        assert ((box[0] <= x) & (x < box[2]) & (box[1] <= y) & (y < box[3])).all()
        assert (made["image"][y, x] == kind + 1).all()
    ctx.epoch, last = 0.9, sample()
    assert Mosaic(prob=1)(last, ctx) is last


def test_fine_tuning_to_other_classes_keeps_the_boxes_and_the_common_classes(learned):
    run = learned("objdet_anchorfree.yml")
    changes = {"Global.pretrained_model": run.folder, "Global.label_list": ["star", "moon"]}
    changes |= {"Global.max_steps": 1, "Optimizer.lr.learning_rate": 1e-9, "Eval": None}
    overrides = {key: value for key, value in run.overrides.items() if "Eval" not in key}
    tuned = taskkit.train("objdet_anchorfree.yml", overrides=overrides | changes)
    old = load_file(run.folder / "best_accuracy.safetensors")
    new = load_file(tuned.folder / "latest.safetensors")
    boxes, classes = "model/head.locate.0.1.weight", "model/head.classify.0.2.weight"
    assert new[boxes] == pytest.approx(old[boxes], abs=1e-6) and len(new[classes]) == 2
    assert new[classes][0] == pytest.approx(old[classes][CLASSES.index("star")], abs=1e-6)
    assert "anchors" not in taskkit.load(tuned).derived
