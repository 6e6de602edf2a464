"""The task through the public API and the command line."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import taskkit
from taskkit.cli import main

WORD = [[8, 20], [56, 20], [56, 40], [8, 40]]
BRIEF = ["Global.max_steps=2", "Train.loader.batch_size_per_card=2", "Train.loader.num_workers=0"]
BRIEF += ["Eval.loader.num_workers=0"]


def line(name, *outlines, text="word"):
    return f"{name}\t" + json.dumps([{"transcription": text, "points": p} for p in outlines])


def make_data(lines, images=None):
    Path("data").mkdir()
    page = np.full((64, 64, 3), 255, np.uint8)
    cv2.putText(page, "word", (10, 36), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 0, 0))
    for name in [entry.split("\t")[0] for entry in lines] if images is None else images:
        cv2.imwrite(f"data/{name}", page)
    Path("data/train.txt").write_text("\n".join(lines))


def train(*overrides):
    return main(["train", "-c", "det_db.yml", "--data", "data", "-o", *BRIEF, *overrides])


def test_db_learns_and_predicts(learned, capsys):
    run = learned("det_db.yml")
    assert run.scores["hmean"] > 0.5

    from taskkit_plugins.vision.synth.pages import SyntheticPages

    page = SyntheticPages(size=(200, 300), font_size=(14, 20), seed=7)[0]
    cv2.imwrite("页.png", page["image"])
    capsys.readouterr()
    assert main(["predict", str(run.folder), "页.png", "--json", "--draw", "drawn"]) == 0
    [found] = json.loads(capsys.readouterr().out)
    assert len(found["scores"]) == len(found["boxes"]) > len(page["label"]) / 2
    assert taskkit.load(run.folder).predict([page["image"]])[0]["boxes"] == found["boxes"]
    [picture] = Path("drawn").iterdir()
    assert (cv2.imread(str(picture)) != page["image"]).any()


@pytest.mark.slow
def test_faulty_data_is_named_and_training_goes_on(capsys):
    lines = [
        line("empty.png"),
        line("dont-care.png", WORD, text="###"),
        line("bow-tie.png", [WORD[at] for at in (0, 1, 3, 2)]),
        line("outside.png", [[8, 20], [99, 20], [99, 40], [8, 40]]),
        line("tiny.png", [[8, 8], [30, 8], [30, 10], [8, 10]]),
        line("missing.png", WORD),
    ]
    make_data(lines)
    Path("data/missing.png").unlink()
    Path("data/val.txt").write_text(lines[0])
    assert train("Architecture.Backbone.name=ResNet") == 0
    said = " ".join(capsys.readouterr().err.split())
    for phrase in ["crosses itself", "clipped", "33.33% of the regions", "missing.png"]:
        assert phrase in said
    assert all(f"train.txt:{number}" in said for number in (3, 4, 5, 6))


@pytest.mark.parametrize(
    ("lines", "images", "message"),
    [
        ([line(f"{n}.png", WORD) for n in range(9)], [], "0.png"),
        ([line(f"{n}.png", WORD) for n in range(9)], ["0.png", "1.png"], "max_bad_ratio"),
        ([f"{n}.png\tword" for n in range(9)], None, "no text detection labels"),
        ([f"{n}.png\t[{{'points': []}}]" for n in range(9)], None, "not JSON"),
    ],
)
def test_unusable_data_is_refused(capsys, lines, images, message):
    make_data(lines, images)
    assert train() == 2
    assert message in " ".join(capsys.readouterr().err.split())


def test_a_model_trained_without_eval_predicts():
    make_data([line("a.png", WORD), line("b.png", WORD)])
    overrides = [*BRIEF[:3], "Eval=null"]
    run = taskkit.train("det_db.yml", "data", overrides)
    everything = ["PostProcess.thresh=0", "PostProcess.box_thresh=0"]
    [found] = taskkit.load(run.folder, overrides=everything).predict(["data/a.png"])
    assert found["boxes"] == [[[0, 0], [64, 0], [64, 64], [0, 64]]]


def test_paddleocrs_weights_score_as_they_did_there(shared, monkeypatch):
    monkeypatch.chdir(shared / "paddleocr")
    expected = json.loads(Path("trained/expected.json").read_text())["funsd_db"]
    model = {
        "config": "trained/funsd_db.yml",
        "overrides": {"Global.checkpoints": "trained/funsd_db.pdparams"},
    }
    scores = taskkit.evaluate(**model)
    assert scores["samples"] == 50
    for key in ("precision", "recall", "hmean"):
        assert scores[key] == pytest.approx(expected[key], abs=0.005)
    [(name, boxes)] = expected["boxes"].items()
    [found] = taskkit.load(**model).predict([shared / "data/funsd" / name])
    assert list(map(sorted, found["boxes"])) == list(map(sorted, boxes))


def test_eval_warns_once_the_list_that_it_holds_out_from_has_changed(caplog):
    lines = [line("a.png", WORD), line("b.png", WORD)]
    make_data(lines)
    run = taskkit.train("det_db.yml", "data", BRIEF)
    taskkit.evaluate(run)
    assert "held out of the training data: 1 sample\n" in caplog.text
    assert "has changed" not in caplog.text
    Path("data/train.txt").write_text("\n".join([line("a.png"), lines[1]]))
    taskkit.evaluate(run)
    assert "The data has changed since training" in caplog.text
