"""`taskkit check` on a task that has none of its optional hooks."""

import json
from pathlib import Path

import taskkit
from taskkit.cli import main


def check(capsys, *overrides):
    code = main(["check", "-c", "toy.yml", "--json", "-o", "Global.seed=0", *overrides])
    return code, json.loads(capsys.readouterr().out)


def test_sound_data_is_counted_and_tried_and_no_run_is_made(capsys, train, records):
    code, found = check(capsys)
    assert (code, found["samples"], found["problems"]) == (0, {"train": 40, "val": 11}, [])
    assert not Path("output").exists()
    run, trial = train(), found["trial"]
    assert (trial["steps"], trial["evaluations"]) == (run.step, len(records(run, "eval")))
    assert trial["loss"] == records(run, "train")[0]["loss"]
    assert trial["run_seconds"] > trial["steps"] * trial["step_seconds"] > 0


def test_too_many_bad_samples_exit_2_with_the_whole_document(capsys):
    code, found = check(capsys, "Train.dataset.bad=[3,5,7,9]", "Eval.dataset.bad=[0]")
    assert code == 2 and found["samples"] == {"train": 40, "val": 11}
    assert found["left_out"] == {"train": 4, "val": 1}
    bad, error, in_val = found["problems"]
    assert (bad["count"], bad["places"]) == (4, ["points.txt:4", "points.txt:6", "points.txt:8"])
    assert error["severity"] == "error" and "max_bad_ratio" in error["message"]
    assert (in_val["severity"], in_val["split"]) == ("warning", "val")


def test_a_wrong_config_still_gives_a_document(capsys):
    code, found = check(capsys, "Global.epoch_nmu=3")
    assert (code, found["samples"]) == (2, {})
    assert "did you mean epoch_num" in found["problems"][0]["message"]


def test_a_time_that_train_refuses_is_an_error(capsys):
    code, found = check(capsys, "Global.max_time=10")
    assert code == 2 and "with its unit" in found["problems"][0]["message"]


def test_a_time_sets_the_estimated_length(capsys):
    trial = check(capsys, "Global.max_time=2h")[1]["trial"]
    assert 7200 - trial["step_seconds"] < trial["run_seconds"] <= 7200


def test_workers_find_the_same_duplicates():
    overrides = ["Eval.dataset.seed=0", "Train.dataset.bad=[2]"]
    found = taskkit.check("toy.yml", overrides=overrides)
    assert found.problems[1].count == 10 and "both train and val" in found.problems[1].message
    overrides.append("Train.loader.num_workers=1")
    assert taskkit.check("toy.yml", overrides=overrides).problems == found.problems


def test_a_loss_that_is_not_finite_is_an_error():
    found = taskkit.check("toy.yml", overrides={"Train.dataset.infinite": list(range(40))})
    assert "The loss is" in found.errors[0].message
