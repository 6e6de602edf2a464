import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
from safetensors.numpy import save_file

import taskkit
from taskkit.cli import main
from taskkit_plugins.vision.nets import ResNet
from tests import lettering
from tests.models import FRUGAL

COLOURS = ("blue", "green", "red")


def files(classes, count=8, prefix=""):
    return [f"{prefix}{name}/{index}.png" for name in classes for index in range(count)]


def weights_of(model):
    return {key: tensor.numpy() for key, tensor in taskkit.load(model).model.state_dict().items()}


@pytest.mark.slow
def test_lenet_learns_with_every_regulariser(lenet):
    config = lenet(80)
    config["Train"]["loader"]["batch_transforms"] = [{"Mixup": None}, {"Cutmix": {"prob": 0.3}}]
    config["Train"]["dataset"] = {
        "transforms": [
            {"DecodeImage": None},
            {"ClsLabelEncode": None},
            {"ResizeImage": None},
            {"RandAugment": None},
            {"NormalizeImage": {"order": "hwc"}},
            {"ToCHWImage": None},
        ]
    }
    assert taskkit.train(config).best >= 0.8


@pytest.mark.slow
def test_from_class_folders_to_pictures(lenet, write_images, capsys):
    data = write_images(*files(COLOURS, prefix="train/"), *files(COLOURS[1:], 2, "val/"))
    run = taskkit.train(lenet(25), data)
    assert (run.best, run.scores["recall/red"], run.scores["samples"]) == (1, 1, 4)
    shutil.rmtree(data)
    write_images("red.png", "blue.png", root="new")
    assert main(["predict", str(run.folder), "new", "--draw", "drawn", "--json"]) == 0
    blue, red = json.loads(capsys.readouterr().out)
    assert (blue["label"], red["label"], red["class_id"]) == ("blue", "red", 2)
    assert sum(entry["confidence"] for entry in red["top"]) == pytest.approx(1)
    picture = cv2.imread(str(next(Path("drawn").glob("red*"))))
    assert picture[:200].mean((0, 1)).argmax() == 2 and picture[-30:].min() < 50


def test_ids_keep_their_meaning_in_other_data(lenet, write_images):
    ids = {"red": 90, "green": 1, "blue": 5}
    for root, classes in [("data", COLOURS), ("other", ["red", "blue"])]:
        write_images(*files(classes), root=root)
        lines = [f"{file} {ids[file.split('/')[0]]}\n" for file in files(classes)]
        Path(root, "labels.txt").write_text("".join(lines))
    run = taskkit.train(lenet(25), "data")
    assert taskkit.load(run).derived["classes"] == ["1", "5", "90"]
    scores = taskkit.evaluate(run, data="other")
    assert (scores["acc"], scores["recall/90"], scores["samples"]) == (1, 1, 16)


def test_a_class_that_training_lacks_is_refused(lenet, write_images):
    data = write_images(*files(COLOURS[:2], prefix="train/"), *files(COLOURS, 2, "val/"))
    with pytest.raises(taskkit.UserError, match=r"none of the model's classes.*val/red/0\.png"):
        taskkit.train(lenet(), data)


def test_a_listed_class_without_images_is_named(lenet, write_images, caplog):
    data = write_images(*files(COLOURS, 14))
    taskkit.train(lenet(1), data, {"Global.label_list": ["tan", *COLOURS]})
    assert "never learned. First: tan" in caplog.text


def test_fine_tuning_replaces_only_the_head(lenet, write_images):
    first = taskkit.train(lenet(10), write_images(*files(COLOURS)))
    still = {"Global.pretrained_model": first.folder, "Optimizer.lr.learning_rate": 1e-12}
    other = write_images(*files(["red", "tan", "white"]), root="other")
    before, after = weights_of(first), weights_of(taskkit.train(lenet(1), other, still))
    for key in before:
        if key.startswith("head."):
            np.testing.assert_allclose(after[key][..., 0], before[key][..., 2], atol=1e-7)
            assert np.abs(after[key][..., 1:] - before[key][..., 1:]).max() > 1e-3
        else:
            np.testing.assert_allclose(after[key], before[key], atol=1e-7)


@pytest.mark.slow
def test_the_bundled_config_fine_tunes_and_then_needs_no_source(write_images):
    paddle.seed(0)
    source = {key: tensor.numpy() for key, tensor in ResNet(3).state_dict().items()}
    save_file(source, "start.safetensors")
    overrides = {
        "Architecture.Backbone.pretrained": "start.safetensors",
        "Global": {"image_size": 32, "epoch_num": 48, "eval_batch_epoch": 48},
        "Train.loader.num_workers": 0,
        "Eval.loader.num_workers": 0,
    }
    data = write_images(*files(COLOURS, prefix="train/"), *files(COLOURS, 2, "val/"))
    run = taskkit.train("cls_resnet.yml", data, overrides)
    assert run.best == 1
    Path("start.safetensors").unlink()
    stored = weights_of(run)
    for key, frozen in [("layer2.0.bn1._mean", True), ("layer3.0.conv1.weight", False)]:
        assert np.array_equal(stored[f"backbone.{key}"], source[key]) == frozen


def test_a_score_without_samples_is_a_dash(lenet, write_images, capsys):
    run = taskkit.train(lenet(1), write_images(*files(COLOURS)))
    reds = write_images("red/1.png", root="reds")
    assert main(["eval", str(run.folder), "--data", str(reds)]) == 0
    assert ["recall/blue", "-"] in map(str.split, capsys.readouterr().out.splitlines())


def test_numbers_are_no_names_to_keep_rows_by(lenet, write_images):
    first = taskkit.train(lenet(1), write_images(*files("01")))
    still = {"Global.pretrained_model": first.folder, "Optimizer.lr.learning_rate": 1e-12}
    second = taskkit.train(
        lenet(1), write_images(*files("012"), root="other"), still | {"Global.seed": 7}
    )
    before, after = (weights_of(run)["head.fc.weight"] for run in (first, second))
    assert np.abs(after[:, :2] - before).max() > 1e-3


@pytest.mark.slow
def test_the_direction_config_learns_which_way_is_up():
    crops = lettering.samples()[1]
    Path("words").mkdir()
    for number, crop in enumerate(crops):
        cv2.imwrite(f"words/{number}.png", crop["image"])
    Path("words/train.txt").write_text("".join(f"{n}.png\tword {n}\n" for n in range(len(crops))))
    overrides = {"Global.max_steps": 100, "Train.loader.batch_size_per_card": 8}
    assert taskkit.train("cls_mv3.yml", "words", FRUGAL | overrides).best > 0.9
