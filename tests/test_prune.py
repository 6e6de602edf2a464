from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit.compress.prune import sensitivity
from tests.test_export import CONFIGS, SHORT

OUT = "pruned.safetensors"
FROM_PRUNED = SHORT | {"Global.pretrained_model": OUT}


@pytest.fixture(autouse=True)
def short_analysis(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sensitivity, "_SHARES", (0.75,))


@pytest.mark.parametrize("config", CONFIGS)
def test_every_bundled_config_prunes_and_fine_tunes(config):
    run = taskkit.train(config, overrides=SHORT)
    pruned = taskkit.prune(run, flops=0.3, out=OUT, overrides={"Eval.dataset.limit": 1})
    assert 0.6 < pruned.after.flops / pruned.before.flops <= 0.7
    assert pruned.after.parameters < pruned.before.parameters

    tuned = taskkit.train(config, overrides=FROM_PRUNED)
    found = load_file(tuned.folder / "best_accuracy.safetensors")
    assert {n: a.shape for n, a in found.items()} == {n: a.shape for n, a in load_file(OUT).items()}
    assert taskkit.evaluate(tuned) == pytest.approx(tuned.scores, nan_ok=True)


def test_nothing_in_a_mobile_detector_is_an_obstacle(caplog):
    overrides = SHORT | {
        "Architecture.Backbone": {"name": "MobileNetV3", "model_name": "small"},
        "Architecture.Head.fix_nan": True,
        "Eval.dataset.size": 96,
    }
    taskkit.prune(taskkit.train("det_db.yml", overrides=overrides), flops=0.75, out=OUT)
    assert next(m for m in caplog.messages if m.startswith("Up to")).endswith("reach an output")


def test_a_pruned_classifier_fine_tunes_to_other_classes():
    pruned = taskkit.prune(taskkit.train("cls_resnet.yml", overrides=SHORT), flops=0.92, out=OUT)
    for name in ("day", "night"):
        Path("data", name).mkdir(parents=True)
        for number in range(3):
            cv2.imwrite(f"data/{name}/{number}.png", np.full((32, 32, 3), number, "uint8"))
    overrides = {key: value for key, value in FROM_PRUNED.items() if key != "Eval.dataset.count"}
    tuned = taskkit.train("cls_resnet.yml", data="data", overrides=overrides)
    features, classes = load_file(pruned.path)["model/head.fc.weight"].shape
    assert features < 512 and classes != 2
    head = load_file(tuned.folder / "best_accuracy.safetensors")["model/head.fc.weight"]
    assert head.shape == (features, 2)
    assert taskkit.load(tuned).predict("data/day/0.png")[0]["label"] in ("day", "night")
