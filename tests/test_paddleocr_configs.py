"""PaddleOCR's config files: the stock ones run, and one that needs more is told so."""

from pathlib import Path

import numpy as np
import pytest

import taskkit


@pytest.mark.parametrize(
    ("config", "key", "name", "remedy"),
    [
        ("det_db.yml", "Architecture.Backbone", "ResNet_SAST", "Use one of CompactNet, "),
        ("det_db.yml", "Architecture", "DistillationModel", "Use one of Network,"),
        ("det_db.yml", "Optimizer.lr", "TwoStepCosine", "Use one of Const, Cosine, "),
        ("rec_crnn.yml", "Loss", "SARLoss", "Use one of CTCLoss, "),
        ("rec_crnn.yml", "Architecture.Transform", "TPS", "It has no rectifier: remove this"),
    ],
)
def test_a_component_that_we_lack_is_named_with_those_we_have(config, key, name, remedy):
    with pytest.raises(taskkit.UserError) as refusal:
        taskkit.train(config, overrides={f"{key}.name": name})
    message = str(refusal.value)
    assert message.startswith(f"{key}: {name} is a PaddleOCR component that taskkit's")
    assert remedy in message and "did you mean" not in message


def test_a_misspelling_is_not_blamed_on_paddleocr():
    with pytest.raises(taskkit.UserError, match=r"named DBFNP; did you mean DBFPN\? \(known: "):
        taskkit.train("det_db.yml", overrides={"Architecture.Neck.name": "DBFNP"})


def test_a_rectifier_of_ones_own_runs_before_the_backbone():
    Path("blank.py").write_text("def Blank(channels, /):\n    return lambda image: image * 0\n")
    short = {"Global.max_steps": 1, "Train.dataset.count": 8, "Eval.dataset.count": 2}
    run = taskkit.train("cls_resnet.yml", overrides=short)
    images = [np.full((32, 32, 3), value, "uint8") for value in (0, 255)]
    for overrides, count in [({}, 2), ({"Architecture.Transform.name": "blank:Blank"}, 1)]:
        results = taskkit.load(run, overrides=overrides).predict(images)
        assert len({result["confidence"] for result in results}) == count
