"""Which weights, data and folder a command means."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit import UserError


@pytest.fixture
def held(train):
    """A run that held 4 of its 40 samples out."""
    source = "Eval.dataset={count: 40, seed: 0, holdout: val}"
    return train("Global.max_steps=1", "Train.dataset.holdout=train", source)


def test_other_data_named_by_an_override_is_scored_whole(held):
    assert taskkit.evaluate(held, overrides=["Eval.dataset.count=30"])["samples"] == 30
    assert taskkit.evaluate(held, overrides=["Eval.dataset.names=[a]"])["samples"] == 4


def test_training_never_scores_a_tenth_of_other_data(train):
    import toy

    other = ["Global.max_steps=1", "Eval.dataset={name: Points, count: 30, holdout: val}"]
    data = {"train": toy.Points(40), "test": toy.Points(30)}
    with pytest.raises(UserError, match="Eval.dataset.holdout=null"):
        train("Eval.dataset.split=test", data=data)
    assert train(*other, "Eval.dataset.holdout=null", data=data).scores["samples"] == 30


def test_a_tenth_is_called_held_out_only_if_it_was(train, caplog):
    import toy

    run = train("Global.max_steps=1")
    taskkit.evaluate(run, data={"train": toy.Points(40), "test": toy.Points(5)})
    assert "may have trained on it" in caplog.text and "tenth held out" not in caplog.text
    with pytest.raises(UserError, match="leave out --split"):
        taskkit.evaluate(run, data=toy.Points(5), split="test")


@pytest.mark.slow
def test_a_changed_eval_section_keeps_the_runs_data():
    import toy

    base = "_base_: toy.yml\nGlobal: {max_steps: 1}\n"
    Path("mine.yml").write_text(base)
    run = taskkit.train("mine.yml", overrides=["Eval.dataset.count=7"])
    taskkit.train(run.folder / "config.yml", overrides=["Global.max_steps=2"], resume=True)
    assert taskkit.evaluate(config="mine.yml")["samples"] == 7
    Path("mine.yml").write_text(base + "Eval: {loader: {batch_size_per_card: 2}}")
    assert taskkit.evaluate(config="mine.yml")["samples"] == 7

    taskkit.train("mine.yml", data=toy.Points(40))
    Path("mine.yml").write_text(base + "WithData: {PostProcess: {offset: 100}}")
    assert taskkit.evaluate(config="mine.yml", data=toy.Points(40))["mae"] > 50


def test_a_config_supplies_a_missing_eval_section(train):
    run = train("Global.max_steps=1", "Eval=null")
    assert taskkit.evaluate(run, config="toy.yml")["samples"] == 11


@pytest.mark.parametrize("transfer", [shutil.move, shutil.copytree])
def test_a_runs_config_means_the_folder_it_is_in(train, transfer):
    run = train("Global.max_steps=2")
    transfer(run.folder, "elsewhere")
    assert taskkit.evaluate(config="elsewhere/config.yml") == run.scores
    longer = taskkit.train("elsewhere/config.yml", overrides=["Global.max_steps=3"], resume=True)
    assert longer.folder == Path("elsewhere")
    assert "Resuming from elsewhere" in Path("elsewhere/train.log").read_text()


def test_moved_data_resumes(train, tmp_path):
    train("Global.max_steps=1", f"Train.dataset.names=[{tmp_path}/old]")
    assert (
        train("Global.max_steps=2", f"Train.dataset.names=[{tmp_path}/new]", resume=True).step == 2
    )
    with pytest.raises(UserError, match="Train.dataset.names: was"):
        train("Train.dataset.names=[cat]", resume=True)


def test_weights_named_by_an_override_are_never_ignored(train, caplog):
    first, _ = train("Global.max_steps=1"), train("Global.max_steps=2")
    assert taskkit.evaluate(overrides={"Global.checkpoints": first}) == first.scores
    with pytest.raises(UserError, match="Name the weights once"):
        taskkit.evaluate(first, overrides={"Global.checkpoints": "other"})
    named = {"Global.pretrained_model": first}
    assert taskkit.evaluate(overrides=named) == first.scores
    assert taskkit.evaluate(config="toy.yml", overrides=named) == first.scores
    assert taskkit.evaluate(config="toy.yml") != first.scores
    taskkit.evaluate(config="toy.yml", overrides=named | {"Global.checkpoints": first})
    assert "Global.pretrained_model is not used" in caplog.text
    with pytest.raises(UserError, match="train.log: not a checkpoint"):
        taskkit.evaluate(first.folder / "train.log")


def test_a_config_names_a_model_wherever_a_run_can(train, tensors):
    first = train()
    assert taskkit.evaluate("toy.yml") == first.scores
    by_config = train("Global.pretrained_model=toy.yml", "Global.max_steps=1")
    by_folder = train(f"Global.pretrained_model={first.folder}", "Global.max_steps=1")
    np.testing.assert_equal(tensors(by_config), tensors(by_folder))
    assert taskkit.evaluate(first.folder / "config.yml") == first.scores


def test_training_from_an_export_is_refused(train):
    taskkit.export(train("Global.max_steps=1"), out="out", format="paddle")
    for key in ("pretrained_model", "checkpoints"):
        with pytest.raises(UserError, match="out: an export, not a checkpoint"):
            train(f"Global.{key}=out")


def test_resume_never_restarts_a_run_whose_latest_was_deleted(train):
    (train("Global.epoch_num=2").folder / "latest.safetensors").unlink()
    with pytest.raises(UserError, match="latest.safetensors is gone"):
        train("Global.epoch_num=2", resume=True)


@pytest.mark.parametrize("data", [{"train": "folder"}, iter([])])
def test_data_that_is_no_dataset_is_refused(train, data):
    with pytest.raises(UserError, match="data: the train split is a"):
        train(data=data)
