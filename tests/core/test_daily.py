"""`train --time`, `taskkit runs` and `taskkit compare`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.config.duration import seconds_in
from taskkit.training import budget
from taskkit.training.trial import Trial


@pytest.fixture
def timed(monkeypatch):
    """The trial really runs, but a step counts as a minute and an evaluation as two."""
    real = budget.try_training

    def slow(job, learner, batches, seconds, most_steps):
        return Trial(real(job, learner, batches, seconds, 3).loss, step=60, evaluation=120)

    monkeypatch.setattr(budget, "try_training", slow)


def settings(run):
    return yaml.safe_load((Path(run) / "config.yml").read_text())["Global"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 Hours", 5400), ("2 min 5 sec", 125)],
)
def test_times(text, seconds):
    assert seconds_in(text, "key") == seconds


@pytest.mark.parametrize("text", ["10", "1:30", "0s", "-5m", "500ms", "soon", ""])
def test_a_time_needs_a_unit(text, capsys):
    assert main(["train", "-c", "toy.yml", f"--time={text}"]) == 2
    assert "with its unit" in capsys.readouterr().err
    assert not Path("output").exists()


def test_a_timed_run_is_the_run_of_the_length_that_it_records(timed, train, tensors, records):
    averaged = "Averaging={name: ModelAverage}"
    run = train("Global.max_time=50m 50s", averaged)
    assert (run.step, settings(run)["max_steps"], settings(run)["eval_batch_step"]) == (46, 46, 23)
    assert records(run, "train")[-1]["lr"] < 3e-2 / 500
    stated = train("Global.max_steps=46", "Global.eval_batch_step=23", averaged)
    np.testing.assert_equal(tensors(run), tensors(stated))


@pytest.mark.parametrize("again", [["Global.max_time=50m 50s"], []])
def test_a_timed_run_resumes_exactly(timed, train, tensors, monkeypatch, caplog, again):
    whole = train("Global.max_time=50m 50s")
    monkeypatch.setenv("TOY_KILL", "7:SIGINT")
    with pytest.raises(KeyboardInterrupt):
        train("Global.max_time=50m 50s")
    monkeypatch.delattr(budget, "try_training")
    resumed = train(*again, resume=True)
    assert resumed.folder != whole.folder and "Changed since" not in caplog.text
    np.testing.assert_equal(tensors(resumed), tensors(whole))


def test_more_time_extends_a_run(timed, train):
    train("Global.max_time=50m 50s")
    assert train("Global.max_time=101m 40s", resume=True).step == 92
    assert train("Global.max_time=null", "Global.max_steps=95", resume=True).step == 95


def test_times_that_cannot_be_kept(timed, train):
    with pytest.raises(UserError, match=r"too short.* about 0:03:"):
        train("Global.max_time=2m")
    train()
    with pytest.raises(UserError, match="started without it"):
        train("Global.max_time=1h", resume=True)


def test_ranks_agree_on_a_measured_length(command):
    slow = "Global.epoch_num=null", "Global.print_batch_step=1000"
    done = command(
        "train",
        "-c",
        "toy.yml",
        "--time",
        "40s",
        "--nproc",
        2,
        "-o",
        *slow,
        "Global.early_stop_patience=1",
        "Global.early_stop_threshold=9",
    )
    assert done.returncode == 0, done.stderr
    assert f"holds {settings('output/toy')['max_steps']} steps" in done.stderr


def listed(capsys, *more):
    assert main(["runs", "--json", *more]) == 0
    return {Path(run["folder"]).name: run for run in json.loads(capsys.readouterr().out)}


def test_runs(train, capsys, monkeypatch):
    class Onlooker:
        def on_eval(self, record):
            states.append(listed(capsys)["toy"]["state"])

    states = []
    first = train(callbacks=[Onlooker()])
    train("Train.dataset.transforms.Jitter.amount=0.5", "Global.seed=0")
    train("Global.early_stop_patience=1", "Global.early_stop_threshold=9")
    with pytest.raises(UserError):
        train("Train.dataset.infinite=[39]", "Train.loader.shuffle=false")
    monkeypatch.setenv("TOY_KILL", "7:SIGINT")
    with pytest.raises(KeyboardInterrupt):
        train()
    Path("output/other").mkdir()
    Path("output/other/metrics.jsonl").write_text("[1]")

    runs = listed(capsys)
    assert set(states) == {"running"}
    wanted = ["finished", "finished", "stopped early", "failed", "interrupted", "unreadable"]
    assert [run["state"] for run in runs.values()] == wanted
    assert [runs["toy"][key] for key in ("indicator", "best", "step")] == ["mae", first.best, 20]
    assert runs["toy"]["seconds"] > 0 and runs["toy-5"]["step"] == 8
    assert runs["toy-2"]["differs"] == {
        "Global.seed": 0,
        "Train.dataset.transforms.Jitter.amount": 0.5,
    }
    assert main(["runs"]) == 0
    table = capsys.readouterr().out
    assert re.search(rf"toy +toy +finished +20 +mae {first.best:.4f} at", table)
    assert "    Train.dataset.transforms.Jitter.amount=0.5\n" in table


def test_runs_elsewhere(train, capsys):
    assert listed(capsys) == {}
    shutil.move(train().folder, "a\nb")
    assert list(listed(capsys, ".")) == ["a\nb"]
    assert main(["runs", "."]) == 0 and len(capsys.readouterr().out.splitlines()) == 2
    assert main(["runs", "absent"]) == 2


def test_a_model_does_not_differ_from_itself(train, capsys):
    run = train()
    assert main(["compare", str(run.folder), str(run.folder), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [found[key] for key in ("difference", "winner", "better", "worse")] == [0, None, 0, 0]
    assert found["verdict"] == "There is no difference in mae."
    assert Path("output/compare.html").is_file()


def test_the_better_model_wins_in_either_place(train):
    weak, strong = train("Global.max_steps=2"), train("Global.max_steps=200")
    found, swapped = taskkit.compare(weak, strong), taskkit.compare(strong, weak)
    assert (found.winner, swapped.winner) == ("B", "A")
    assert [scores["mae"] for scores in found.scores] == pytest.approx([weak.best, strong.best])
    assert found.interval[0] < found.difference < found.interval[1] < 0
    assert (found.better, found.worse) == (swapped.worse, swapped.better) and found.better > 8


def test_models_of_equal_worth_seldom_have_a_winner(train):
    """Two copies of one model, whose outputs are shifted either way from the truth."""
    run, rng = train(), np.random.default_rng(0)
    high = train("Global.max_steps=20", "PostProcess.offset=1")
    points = rng.normal(size=(20, 60, 4)).astype("float32")
    model, winners = taskkit.load(run), []
    for xs in points:
        middles = [found["value"] + 0.5 for found in model.predict([{"x": x} for x in xs])]
        data = [{"x": x, "y": y + rng.normal()} for x, y in zip(xs, middles, strict=True)]
        found = taskkit.compare(run, high, data=data)
        assert found.better + found.worse == 60
        winners.append(found.winner)
    assert winners.count(None) >= 17


def test_too_few_samples_decide_nothing(train):
    weak, strong = train("Global.max_steps=2"), train("Global.max_steps=200")
    found = taskkit.compare(weak, strong, overrides=["Eval.dataset.count=3"])
    assert found.winner is None and "may be noise" in found.verdict


def test_both_models_get_the_first_ones_samples(train, caplog):
    first, other = train(), train("Eval.dataset.count=30", "Train.dataset.count=20")
    assert taskkit.compare(first, other).samples == 11
    assert "may have trained on these samples" in caplog.text


def test_an_extended_run_that_cannot_choose_keeps_its_new_final_weights(train, tensors):
    few = "Global.min_validation=99"
    first = train(few)
    longer = train(
        few, "Global.max_steps=22", "Optimizer.lr={name: Const, learning_rate: 3}", resume=True
    )
    assert longer.best > first.best
    np.testing.assert_equal(
        tensors(longer, "best_accuracy"),
        {k: v for k, v in tensors(longer).items() if k.startswith("model/")},
    )
