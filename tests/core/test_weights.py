import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import taskkit
from taskkit import UserError

STILL = ["Global.max_steps=1", "Optimizer.lr.learning_rate=0", "Global.seed=9"]
POINT = {"x": np.ones(4, "float32")}


@pytest.fixture
def source(train, tensors):
    return tensors(train("Global.save_model_dir=source"), "best_accuracy", "model/")


def test_a_checkpoint_alone_predicts(train, source):
    run = train("Global.pretrained_model=source")
    expected = taskkit.load(run).predict([POINT])
    shutil.move(run.folder / "best_accuracy.safetensors", "model.safetensors")
    shutil.rmtree("source")
    shutil.rmtree("output")
    assert taskkit.load("model.safetensors").predict([POINT]) == expected


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [2, 4])
def test_paddles_own_files_load(train, tensors, source, protocol):
    import paddle

    paddle.save(taskkit.load("source").model.state_dict(), "theirs.pdparams", protocol=protocol)
    given = {"Global.pretrained_model": "theirs"}
    assert taskkit.evaluate(config="toy.yml", overrides=given) == taskkit.evaluate("source")
    with pytest.raises(UserError, match="does not fit this network.*backbone.0.weight"):
        taskkit.load(config="toy.yml", overrides=given | {"Architecture.hidden": 3})
    loaded = tensors(train("Global.pretrained_model=theirs", *STILL), group="model/")
    np.testing.assert_array_equal(loaded["head.weight"], source["head.weight"])


def test_bfloat16_weights_keep_their_values(train, tensors, source):
    import paddle

    halved = {name: paddle.to_tensor(value).astype("bfloat16") for name, value in source.items()}
    paddle.save(halved, "halved.pdparams")
    loaded = tensors(train("Global.pretrained_model=halved", *STILL), group="model/")
    np.testing.assert_allclose(loaded["head.weight"], source["head.weight"], rtol=2**-7)


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "Student.backbone.", "backbone."])
def test_a_backbone_loads_under_any_prefix(train, tensors, source, prefix, capsys):
    backbone = {prefix + k[9:]: v for k, v in source.items() if k.startswith("backbone.")}
    Path("backbone.pdparams").write_bytes(pickle.dumps(backbone))
    loaded = tensors(train("Global.pretrained_model=backbone.pdparams", *STILL), group="model/")
    np.testing.assert_array_equal(loaded["backbone.0.weight"], source["backbone.0.weight"])
    assert "backbone 100% (6/6 tensors), head 0%" in capsys.readouterr().err


def test_only_the_named_parts_load(train, tensors, source):
    run = train("Global.pretrained_model=source", "Global.pretrained_parts=[backbone]", *STILL)
    loaded = tensors(run, group="model/")
    np.testing.assert_array_equal(loaded["backbone.0.weight"], source["backbone.0.weight"])
    assert (loaded["head.weight"] != source["head.weight"]).all()


def test_weights_for_another_network_are_refused(train):
    Path("other.pdparams").write_bytes(pickle.dumps({"conv.weight": np.ones((3, 3))}))
    with pytest.raises(UserError, match="almost nothing in other.pdparams fits"):
        train("Global.pretrained_model=other")


def test_a_pickle_that_names_code_is_refused_unrun(train):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    Path("odd.pdparams").write_bytes(pickle.dumps({"w": MakesFolder()}))
    with pytest.raises(UserError, match="asks to run .*mkdir"):
        train("Global.pretrained_model=odd.pdparams")
    assert not Path("ran").exists()


def test_damaged_and_newer_files_are_refused(source):
    Path("cut.safetensors").write_bytes(Path("source/latest.safetensors").read_bytes()[:-9])
    with pytest.raises(UserError, match="cut.safetensors: not a readable checkpoint"):
        taskkit.load("cut.safetensors")
    save_file(source, "new.safetensors", {"taskkit": json.dumps({"format": 99})})
    with pytest.raises(UserError, match="format 99.*Upgrade"):
        taskkit.load("new.safetensors")


def test_a_config_stands_for_its_newest_run(train):
    with pytest.raises(UserError, match="has no run"):
        taskkit.evaluate(config="toy.yml")
    train()
    newest = train("Architecture.hidden=5", "Eval.dataset.count=7")
    assert taskkit.evaluate(config="toy.yml") == newest.scores
    Path("toy.yml").write_text("_base_: toy.yml\nEval: {dataset: {count: 9}}\n")
    assert taskkit.evaluate(config="toy.yml")["samples"] == 9


def test_a_checkpoint_imports_nothing_unasked(train):
    Path("mine.py").write_text("from toy import Value\nfrom toy_net import Squares\n")
    assert taskkit.load(train("Loss.name=mine:Squares")).predict(POINT)
    run = train("PostProcess.name=mine:Value")
    with pytest.raises(UserError, match="mine:Value.*--allow-imports"):
        taskkit.load(run)
    assert taskkit.evaluate(run, allow_imports=True) == run.scores


def test_a_checkpoint_names_its_missing_plugin(source, toy):
    shutil.rmtree(toy)
    with pytest.raises(UserError, match="Install the package toy-plugin"):
        taskkit.load("source")
