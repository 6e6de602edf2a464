from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit.compress.prune import sensitivity
from tests.models import FRUGAL, MODELS

OUT = "pruned.safetensors"
FEW = {"Eval.dataset.limit": 2, "Train.dataset.limit": 32}
SHORT = FRUGAL | {"Global.max_steps": 1, "Train.loader.batch_size_per_card": 2}


@pytest.fixture(autouse=True)
def short_analysis(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sensitivity, "_SHARES", (0.75,))


# One ViT stands for the three.
@pytest.mark.parametrize("config", sorted(MODELS.keys() - {"seg_vit.yml", "tags_vit.yml"}))
def test_a_pruned_model_keeps_what_it_learned_and_fine_tunes(config, learned):
    run = learned(config)
    pruned, score = taskkit.prune(run, flops=0.3, out=OUT, overrides=FEW), run.scores[run.indicator]
    assert 0.6 < pruned.after.flops / pruned.before.flops <= 0.7
    assert pruned.after.parameters < pruned.before.parameters
    for model, figures in (run, pruned.before), (pruned, pruned.after):
        assert figures.scores[run.indicator] > 0
        assert taskkit.evaluate(model, overrides=FEW) == pytest.approx(figures.scores, nan_ok=True)
    assert taskkit.evaluate(pruned)[run.indicator] > 0.7 * score

    brief = {"Global.max_steps": 10, "Optimizer.lr.learning_rate": 5e-4}
    tuned = taskkit.train(config, None, run.overrides | brief | {"Global.pretrained_model": OUT})
    assert tuned.scores[run.indicator] > 0.8 * score
    before, after = load_file(OUT), load_file(tuned.folder / "best_accuracy.safetensors")
    assert {n: a.shape for n, a in after.items()} == {n: a.shape for n, a in before.items()}
    last = load_file(tuned.folder / "latest.safetensors")  # the best may be those of step 0
    assert any((last[name] != before[name]).any() for name in after if name.endswith("weight"))
    assert taskkit.evaluate(tuned) == pytest.approx(tuned.scores, nan_ok=True)


@pytest.mark.slow
def test_nothing_in_a_mobile_detector_is_an_obstacle(caplog):
    overrides = SHORT | {
        "Architecture.Backbone": {"name": "MobileNetV3", "model_name": "small"},
        "Architecture.Head.fix_nan": True,
        "Train.dataset.limit": 2,
        "Eval.dataset": {"size": 96, "count": 2},
    }
    taskkit.prune(taskkit.train("det_db.yml", overrides=overrides), flops=0.75, out=OUT)
    assert next(m for m in caplog.messages if m.startswith("Up to")).endswith("reach an output")


def test_a_pruned_classifier_fine_tunes_to_other_classes(learned):
    run = learned("cls_resnet.yml")
    pruned = taskkit.prune(run, flops=0.85, out=OUT)
    for name, shade in ("day", 220), ("night", 20):
        Path("data", name).mkdir(parents=True)
        for number in range(8):
            cv2.imwrite(f"data/{name}/{number}.png", np.full((32, 32, 3), shade + number, "uint8"))
    overrides = FRUGAL | {
        "Global": {"pretrained_model": OUT, "image_size": 32, "max_steps": 20},
        "Architecture.Backbone": {"stages": 2, "frozen_stages": 0},
        "Eval": None,
    }
    overrides.pop("Eval.loader.num_workers")
    tuned = taskkit.train("cls_resnet.yml", data="data", overrides=overrides)
    features, classes = load_file(pruned.path)["model/head.fc.weight"].shape
    assert features < 128 and classes != 2
    head = load_file(tuned.folder / "latest.safetensors")["model/head.fc.weight"]
    assert head.shape == (features, 2)
    found = taskkit.load(tuned).predict(["data/day/0.png", "data/night/0.png"])
    assert [result["label"] for result in found] == ["day", "night"]
