"""The task through the public API and the command line."""

import base64
import io
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import taskkit
from taskkit.cli import main
from taskkit_plugins.vision import scene

SMALL = ["Architecture.Backbone.stages=2", "Train.loader.batch_size_per_card=4"]
SMALL += ["Train.loader.num_workers=0", "Eval.loader.num_workers=0"]
BRIEF = [*SMALL, "Global.max_steps=1", "Global.short_side=32"]
BRIEF += ["Architecture.Backbone.pretrained=null"]
BRIEF += ["Train.dataset.transforms.RandomWarp.size=[32,32]"]


@pytest.fixture
def data(save, stripes):
    for name in "abc":
        save(f"images/{name}.jpg")
        save(f"masks/{name}.png", stripes(0, 1, 2))
    save("labels.txt", "sea\nland\nsky")


@pytest.mark.parametrize("config", ["seg_unet.yml", "seg_deeplab.yml"])
def test_it_learns_and_predicts(config, learned, capsys):
    run = learned(config)
    assert run.scores["miou"] > 0.6 and run.scores["iou/background"] > 0.9

    tiles = [scene(np.random.default_rng(n), (61, 67), extent=(0.4, 0.6)) for n in range(6)]
    image, truth = np.hstack([t.image for t in tiles]), np.hstack([t.mask for t in tiles])
    cv2.imwrite("页.png", image)
    [whole] = taskkit.load(run).predict(image)
    assert whole["mask"].shape == truth.shape and (whole["mask"] == truth).mean() > 0.9

    capsys.readouterr()
    options = ["--json", "--draw", "drawn", "-o", "PostProcess.window=64"]
    assert main(["predict", str(run.folder), "页.png", *options]) == 0
    printed = capsys.readouterr().out
    [found] = json.loads(printed)
    mask = np.asarray(Image.open(io.BytesIO(base64.b64decode(found["mask_png"]))))
    assert len(printed) < truth.size / 5 and found["size"] == list(truth.shape)
    assert 0.95 < (mask == whole["mask"]).mean() < 1
    assert found["areas"]["background"] == (mask == 0).mean()
    with Image.open("drawn/页.mask.png") as drawn:
        assert drawn.mode == "P" and (np.asarray(drawn) == mask).all()
    assert cv2.imread("drawn/页.png").shape[1] > image.shape[1]


@pytest.mark.slow
def test_other_classes_replace_only_the_head(data, save, capsys):
    first = taskkit.train("seg_unet.yml", "data", BRIEF)
    save("labels.txt", "sky\nroad\nsea")
    assert main(["eval", str(first.folder), "--data", "data"]) == 2
    assert "but the model was trained with sea, land, sky" in capsys.readouterr().err

    still = [f"Global.pretrained_model={first.folder}", "Optimizer.lr.learning_rate=0"]
    second = taskkit.train("seg_unet.yml", "data", [*BRIEF, *still])
    old, new = (dict(taskkit.load(run).model.named_parameters()) for run in (first, second))
    for name in old:
        if name.startswith("head."):
            before, after = old[name].numpy(), new[name].numpy()
            assert (after[[0, 2]] == before[[2, 0]]).all() and (after[1] != before[1]).any()
        elif not name.endswith(("_mean", "_variance")):
            assert (old[name].numpy() == new[name].numpy()).all()


def test_a_short_resnet_loads_a_whole_one(data):
    from taskkit_plugins.vision.nets import ResNet

    weights = {name: t.numpy() + 0.5 for name, t in ResNet(3).state_dict().items()}
    save_file(weights, "resnet.safetensors")
    source = "Architecture.Backbone.pretrained=resnet.safetensors"
    run = taskkit.train("seg_deeplab.yml", "data", [*BRIEF, source])
    Path("resnet.safetensors").unlink()
    found = taskkit.load(run).model.backbone.state_dict()
    assert (found["layer1.1.conv2.weight"].numpy() == weights["layer1.1.conv2.weight"]).all()
    assert "layer3.0.conv1.weight" not in found


def test_a_bad_mask_stops_the_run_before_step_1(data, save, stripes, capsys):
    save("masks/b.png", stripes(0, 9))
    assert main(["train", "-c", "seg_unet.yml", "--data", "data", "-o", *BRIEF]) == 2
    assert "b.png holds the value 9" in capsys.readouterr().err
    assert not list(Path().rglob("metrics.jsonl"))


def test_arrays_another_backbone_and_no_evaluation(stripes):
    sample = {"image": np.zeros((12, 16, 3), np.uint8), "label": stripes(0, 1, -1, dtype=int)}
    other = ["Architecture.Backbone={name: MobileNetV3, model_name: small}", "Eval=null"]
    other += ["Architecture.Neck.widths=[8,8,8,8]", "Global.ignore_index=-1"]
    other += ["Global.cal_metric_during_train=true"]
    run = taskkit.train("seg_unet.yml", [sample] * 2, [*BRIEF, *other])
    [found] = taskkit.load(run).predict(np.zeros((5, 300), np.uint8))
    assert found["mask"].shape == (5, 300) and list(found["areas"]) == ["0", "1"]
