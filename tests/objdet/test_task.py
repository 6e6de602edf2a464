"""The task through the public API and the command line."""

import json
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest

import taskkit
from taskkit.cli import main
from taskkit_plugins.objdet.yolo.loss import YOLOv3Loss
from taskkit_plugins.objdet.yolo.network import YOLOv3FPN, YOLOv3Head
from taskkit_plugins.vision.geometry import iou
from taskkit_plugins.vision.nets import DarkNet
from taskkit_plugins.vision.scenes import ShapeBoxes

SMALL = {
    "Global.image_size": 64,
    "Global.use_visualdl": False,
    "Train.loader.num_workers": 0,
    "Eval.loader.num_workers": 0,
    "Architecture.Backbone": {"name": "DarkNet", "width": 4, "blocks": [0, 0, 1, 0, 0]},
    "Architecture.Neck": {"widths": [16, 16, 16], "depth": 0},
}
BRIEF = SMALL | {"Global.max_steps": 2, "Train.loader.batch_size_per_card": 2}
CAT, DOG = ("cat", 10, 5, 30, 25), ("dog", 40, 10, 80, 40)
ANCHORS = [(side, side) for side in range(8, 80, 8)]


@pytest.fixture(scope="module")
def trained(learned):
    return learned("objdet_yolov3.yml")


def test_yolo_learns_and_scores_alike_at_any_batch_size(trained):
    assert trained.scores["map50"] > 0.6
    for size in (1, 5):
        scores = taskkit.evaluate(trained, overrides={"Eval.loader.batch_size_per_card": size})
        assert scores == pytest.approx(trained.scores, abs=1e-4)


def test_predict_finds_an_object_in_the_images_own_pixels_and_draws_it(trained, capsys):
    image = np.full((300, 450, 3), 128, np.uint8)
    cv2.circle(image, (300, 120), 70, (30, 30, 230), -1)
    cv2.imwrite("wide.png", image)
    assert main(["predict", str(trained.folder), "wide.png", "--json", "--draw", "out"]) == 0
    (found,) = json.loads(capsys.readouterr().out)
    assert found["labels"][0] == "circle" and min(found["scores"]) > 0.4
    assert iou(np.array(found["boxes"][:1]), np.array([[230, 50, 370, 190]])) > 0.5
    picture = cv2.imread("out/wide.png")
    assert (picture != cv2.resize(image, picture.shape[1::-1], interpolation=0)).any()


def test_fine_tuning_to_other_classes_and_anchors_changes_only_the_head(trained):
    overrides = BRIEF | {
        "Global.pretrained_model": trained.folder,
        "Global.label_list": ["star", "moon", "circle"],
        "Global.anchors": ANCHORS,
        "Optimizer.lr.learning_rate": 1e-12,
        "Optimizer.freeze": ["backbone", "neck"],
        "Eval.dataset.count": 2,
    }
    before = taskkit.load(trained)
    after = taskkit.load(taskkit.train("objdet_yolov3.yml", overrides=overrides))
    assert after.model.head.anchors.numpy().tolist() == [list(anchor) for anchor in ANCHORS]
    image = paddle.to_tensor(np.random.default_rng(0).normal(size=(1, 3, 64, 64)), "float32")
    old, new = before.model(image), after.model(image)
    assert new["boxes"].numpy() == pytest.approx(old["boxes"].numpy(), abs=0.01)
    kept = [before.derived["classes"].index(name) for name in ("star", "circle")]
    assert new["scores"].numpy()[..., [0, 2]] == pytest.approx(
        old["scores"].numpy()[..., kept], abs=1e-5
    )


def test_faults_are_named_before_the_first_step_and_the_ids_are_stored(files, capsys):
    faulty = [CAT, ("cat", 5, 5, 5, 9), ("dog", 70, 5, 99, 30)]
    files.image("a.jpg", "b.jpg", "c.jpg", "d.jpg")
    files.coco("train.json", {"a.jpg": faulty, "b.jpg": [], "c.jpg": [DOG]})
    files.coco("val.json", {"d.jpg": [DOG]}, {"no": 1, "dog": 90})
    run = taskkit.train("objdet_yolov3.yml", "data", BRIEF)
    log = capsys.readouterr().err.partition("Training in")[0]
    assert "1 x a box has zero area" in log and "1 x a box reaches outside" in log
    assert "train.json: a.jpg" in log
    assert [name for name in run.scores if name.startswith("ap/")] == ["ap/dog"]
    derived = taskkit.load(run).derived
    assert (derived["classes"], derived["category_ids"]) == (["cat", "dog", "no"], [1, 5, 90])


def test_data_without_a_box_is_refused(files):
    files.image("a.jpg", "b.jpg")
    files.voc("a.xml"), files.voc("b.xml")
    with pytest.raises(taskkit.UserError, match="no box to learn"):
        taskkit.train("objdet_yolov3.yml", "data", BRIEF)


@pytest.mark.slow
@pytest.mark.parametrize("backbone", [{"name": "ResNet"}, {"name": "MobileNetV3", "scale": 0.35}])
def test_the_light_backbones_train_and_predict_without_an_eval_section(backbone):
    overrides = BRIEF | {"Architecture.Backbone": backbone, "Eval": None}
    run = taskkit.train("objdet_yolov3.yml", overrides=overrides)
    record = json.loads(Path(run.folder, "metrics.jsonl").read_text().splitlines()[-1])
    assert 0 < record["loss"] < 100
    predictor = taskkit.load(run, overrides={"PostProcess.score_threshold": 0})
    (found,) = predictor.predict(ShapeBoxes()[0]["image"][:75])
    assert len(found["boxes"]) and (found["boxes"] <= [128, 75, 128, 75]).all()


def test_the_defaults_are_the_published_network():
    with paddle.LazyGuard():
        backbone = DarkNet(3)
        neck = YOLOv3FPN(backbone.out_channels)
    head = YOLOv3Head(neck.out_channels, [str(number) for number in range(80)], ANCHORS)
    layers = (backbone, neck, head)
    sizes = [np.prod(p.shape) for part in layers for p in part.parameters() if p.trainable]
    assert sum(sizes) == 61_949_149


@pytest.mark.parametrize("crowds", [0, 1])
def test_an_empty_image_is_background_except_inside_a_crowd(crowds):
    head = YOLOv3Head([2, 2, 2], ["cat"], ANCHORS)
    outputs = head([paddle.zeros([1, 2, side, side]) for side in (8, 4, 2)])
    outputs["logits"].retain_grads()
    batch = {
        "boxes": paddle.to_tensor(np.array([[[0, 0, 32, 64]]], "float32")[:, :crowds]),
        "class_ids": paddle.to_tensor(np.zeros((1, crowds), "int64")),
        "ignored": paddle.to_tensor(np.ones((1, crowds), bool)),
    }
    loss = YOLOv3Loss(ignore_thresh=1)(outputs, batch)["loss"]
    loss.backward()
    assert 0 < loss.item() < 10
    boxes, pushed = outputs["boxes"].numpy()[0], outputs["logits"].grad.numpy()[0, :, 0] > 0
    assert (pushed == ((boxes[:, 0] + boxes[:, 2]) / 2 > 32 * crowds)).all()
