"""Reports and pre-labels for a task that has no code for them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit.cli import main
from taskkit.report.charts import curves, series_of
from taskkit.review import Reviewer

MANY = {"Eval.dataset.count": 150}


def lines_of(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def sources_in(name):
    return re.findall(r'<span class="source">(.*?)</span>', Path(name).read_text())


@pytest.mark.slow
def test_any_task_gets_its_worst_samples_and_the_same_scores(train):
    run = train().folder
    scores = taskkit.evaluate(run, overrides=MANY, report="new/r.html", details="d.jsonl")
    assert scores == taskkit.evaluate(run, overrides=MANY)
    details = lines_of("d.jsonl")
    assert [line["index"] for line in details] == list(range(150))
    assert np.mean([line["mae"] for line in details]) == pytest.approx(scores["mae"])
    assert set(details[0]["prediction"]) == {"value"}
    worst = sorted(details, key=lambda line: -line["mae"])[: Reviewer.kept]
    assert sources_in("new/r.html") == [line["source"] for line in worst]
    page = Path("new/r.html").read_text()
    assert "Training loss" in page and f"{scores['mae']:.4f}" in page and "<dt>y</dt>" in page


@pytest.mark.slow
def test_ranks_write_what_one_process_does(train):
    run = train().folder
    for count in (1, 2):
        files = {"report": f"{count}.html", "details": f"{count}.jsonl"}
        taskkit.evaluate(run, overrides=MANY, nproc=count, **files)
    assert lines_of("2.jsonl") == lines_of("1.jsonl")
    assert sources_in("2.html") == sources_in("1.html") != []


def test_a_lone_checkpoint_reports_what_was_skipped(train):
    model = (train().folder / "best_accuracy.safetensors").rename("model.safetensors")
    Path("metrics.jsonl").write_text('{"of": "another program"}\n')
    assert main(["eval", str(model), "--report", "r.html", "-o", "Eval.dataset.bad=[2]"]) == 0
    page = Path("r.html").read_text()
    assert "the point is unreadable" in page and "<dt>skipped</dt>" in page
    assert "Training loss" not in page


def test_a_metric_that_one_sample_cannot_have_leaves_them_unranked(train, monkeypatch):
    run = train().folder
    monkeypatch.setattr("toy.Error.summarize", lambda _, sums: {"mae": 1 / (sums["count"] - 1)})
    taskkit.evaluate(run, report="r.html")
    assert "not ranked" in Path("r.html").read_text()
    assert sources_in("r.html")[:2] == ["points.txt:1", "points.txt:2"]


def test_a_sample_that_adds_nothing_to_the_score_is_not_among_the_worst(train, monkeypatch):
    def measure(_, predictions, batch):
        wanted = sum(meta["source"] == "points.txt:5" for meta in batch["meta"])
        return {"wanted": np.array([wanted, 0])}

    run = train().folder
    monkeypatch.setattr("toy.Error.higher_is_better", True)
    monkeypatch.setattr("toy.Error.measure", measure)
    monkeypatch.setattr("toy.Error.summarize", lambda _, sums: {"mae": sums["wanted"][0] / 2})
    taskkit.evaluate(run, report="r.html")
    assert sources_in("r.html")[0] == "points.txt:5"


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--report", "train.txt", "ends in .html"),
        ("--report", "train.txt/r.html", "cannot write there"),
        ("--details", "d.json", "ends in .jsonl"),
        ("--details", "metrics.jsonl", "holds something else"),
    ],
)
def test_a_wrong_file_is_refused_before_the_model_is_opened(option, name, message, capsys):
    kept = [Path("train.txt"), Path("metrics.jsonl")]
    for path in kept:
        path.write_text('{"step": 1}\n')
    assert main(["eval", "no-model", option, name]) == 2
    assert message in capsys.readouterr().err
    assert all(path.read_text() == '{"step": 1}\n' for path in kept)


def test_long_and_broken_curves_are_drawn_within_their_axes():
    records = [
        {"step": step, "split": "train", "loss": 1000 / step if step % 7 else None, "lr": 0.1}
        for step in range(1, 5000)
    ]
    loss, rate = curves(series_of(records), "acc", 6000)
    assert loss.y.log and len(loss.lines["loss"]) == 300
    for chart in (loss, rate):
        for step, value in next(iter(chart.lines.values())):
            assert chart.x.start <= chart.x(step) <= chart.x(6000) <= chart.x.end
            assert chart.y.end <= chart.y(value) <= chart.y.start


def test_a_task_without_labels_says_so_and_leaves_no_folder(train, monkeypatch, capsys):
    monkeypatch.setattr("toy.Toy.read_inputs", lambda *_: [{"x": np.zeros(4, "float32")}])
    assert main(["predict", str(train().folder), "point", "--labels", "new"]) == 2
    assert "writes no labels" in capsys.readouterr().err
    assert not Path("new").exists()
