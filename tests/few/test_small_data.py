"""What every task does about little or unbalanced data."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit
from taskkit.cli import main
from taskkit.data.holdout import hold_out
from taskkit.inference import intervals
from taskkit_plugins.cls.network import ClsLoss
from taskkit_plugins.cls.postprocess import ClsPostProcess


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 80), min_size=2, max_size=12))
def test_a_held_out_tenth_has_about_a_tenth_of_each_class(sizes):
    classes = [[str(name)] for name, size in enumerate(sizes) for _ in range(size)]
    groups = [f"{index}.png" for index in range(len(classes))]
    held = hold_out(groups, [], classes)
    counts = Counter(classes[at][0] for at in np.flatnonzero(held))
    assert held.sum() == max(1, round(len(groups) / 10))
    for name, size in enumerate(sizes):
        assert abs(counts[str(name)] - size / 10) <= 1 + size / 20
        assert counts[str(name)] < size or max(sizes) == 1
    assert (hold_out(groups[::-1], [], classes[::-1]) == held[::-1]).all()


def test_ten_photos_a_class(photos, small, caplog, capsys):
    caplog.set_level("INFO", "taskkit")
    photos("data", red=10, green=10, blue=10, red_green=10, red_blue=10)
    del small["Global.max_steps"]
    length = {"Global.min_steps": 100, "Global.epoch_num": 30, "Global.eval_batch_epoch": 15}
    run = taskkit.train("cls_vit.yml", "data", small | length)
    assert run.step == 180 and "2 times Global.epoch_num" in caplog.text
    assert "too few to pick weights by" in caplog.text and "Final acc: 1.0000 (95%" in caplog.text
    evaluations = [json.loads(line) for line in (run.folder / "metrics.jsonl").open()]
    assert [r.get("best_step") for r in evaluations if r["split"] == "eval"] == [None, 180]
    assert [score for name, score in run.scores.items() if "recall/" in name] == [1] * 5
    assert taskkit.evaluate(run) == run.scores
    assert main(["eval"]) == 0
    assert "1.0000  95% interval 0.566 to 1.000" in capsys.readouterr().out
    assert taskkit.train("cls_vit.yml", "data", small | {"Global.epoch_num": 1}).step == 3


def test_wilsons_interval_of_four_in_five():
    assert intervals.of_share(0.8, 5) == pytest.approx((0.3755, 0.9638), abs=1e-4)


@pytest.mark.parametrize(("rising", "mean"), [(True, 0.8), (False, 0.8), (True, 30)])
def test_an_interval_from_parts_holds_the_truth_19_times_in_20(rising, mean):
    draws = np.random.default_rng(0).normal(mean, 0.05, (1000, 10))
    found = [intervals.of_parts(parts.mean(), parts.tolist(), 50, rising) for parts in draws]
    assert 0.93 < np.mean([low <= mean <= high for low, high in found]) < 0.97


def test_leaving_a_part_out_gives_a_mean_the_same_interval():
    parts = np.random.default_rng(0).normal(0.8, 0.05, 10)
    others = ((parts.sum() - parts) / 9).tolist()
    expected = intervals.of_parts(parts.mean(), parts.tolist(), 50, True)
    assert intervals.of_parts(parts.mean(), others, 50, True, True) == pytest.approx(expected)


def test_a_score_that_is_no_share_gets_an_interval_whatever_the_batches(learned):
    run, key = learned("seg_unet.yml"), "Eval.loader.batch_size_per_card"
    one, all_ = (taskkit.evaluate(run, overrides={key: size}) for size in (1, 12))
    assert 0 < one["miou_low"] < one["miou"] < one["miou_high"] < 1
    assert one == pytest.approx(all_, abs=1e-3, nan_ok=True)


def test_rare_classes_weigh_as_much_as_common_ones(photos, small):
    photos("data/train", grey=90, rare=2)  # which look alike, so that only their weights decide
    photos("data/val", grey=9, rare=1)
    small |= {"Train.loader.batch_size_per_card": 92, "Optimizer.lr.learning_rate": 0.002}
    small |= {"Global.max_steps": 20}
    runs = [
        taskkit.train("cls_vit.yml", "data", small | {"Global.balance_classes": setting})
        for setting in ("auto", False)
    ]
    balanced, plain = (taskkit.load(run) for run in runs)
    assert balanced.derived["balancing_weights"] == [0.5111, 23]
    assert runs[0].best == runs[0].scores["balanced_acc"] and runs[1].best == 0.9

    def chance_of_rare(model):
        tops = (result["top"] for result in model.predict("data/val"))
        return np.mean([e["confidence"] for top in tops for e in top if e["label"] == "rare"])

    assert chance_of_rare(plain) < 0.15 < 0.3 < chance_of_rare(balanced)


def test_a_scarce_class_must_win_by_more_and_a_large_one_need_not():
    def margin(sizes):
        loss = ClsLoss(0, [1, 1], 10, sizes)
        value = loss({"logits": paddle.zeros([1, 2])}, {"label": paddle.to_tensor([1])})["loss"]
        return np.log(np.expm1(value.item()))

    assert margin([100, 25]) == pytest.approx(1, abs=1e-4)
    assert margin([10**6, 10**4]) == pytest.approx(0.09, abs=1e-4)
    assert margin([100, 1]) == margin([100, 10])


def test_the_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (3000, 4))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    process = ClsPostProcess(list("abcd"))
    sums = process.calibration_sums({"logits": 3 * logits}, {"label": truth})
    assert process.calibrate(sums)["temperature"] == pytest.approx(3, rel=0.1)


@pytest.mark.slow
def test_the_temperature_stays_with_the_model_and_the_report_shows_it(photos, small):
    photos("data/train", red=5, blue=5)
    photos("data/val", red=15, blue=15)
    run = taskkit.train("cls_vit.yml", "data", small | {"Global.max_steps": 3})
    model = taskkit.load(run)
    temperature = model.derived["temperature"]
    [raw], [fitted] = (model.predict("data/val/red/0.png", **k) for k in ({"temperature": 1}, {}))
    assert temperature < 1 and raw["confidence"] < fitted["confidence"] < 0.9999
    [exported] = taskkit.load(taskkit.export(run, out="onnx")).predict("data/val/red/0.png")
    assert exported["confidence"] == pytest.approx(fitted["confidence"], abs=1e-4)
    taskkit.evaluate(run, report="report.html")
    page = Path("report.html").read_text()
    assert f"The temperature is {temperature:g}" in page and "95% interval 0.886 to 1.000" in page


def test_wrong_labels_lead_the_suspects(photos, small, capsys):
    photos("data", red=20, green=20, blue=4)
    wrong = {"data/red/wrong1.png": "data/green/0.png", "data/blue/wrong2.png": "data/red/0.png"}
    for new, old in wrong.items():
        Path(old).rename(new)
    options = [f"{key}={json.dumps(value)}" for key, value in small.items()]
    assert main(["check", "-c", "cls_vit.yml", "--data", "data", "--suspects", "-o", *options]) == 0
    assert "red/wrong1.png  label: red, rival: green" in capsys.readouterr().out
    found = taskkit.check("cls_vit.yml", "data", small, suspects=True)
    doubted = {Path(entry["source"]).name for entry in found.suspects if entry["doubt"] > 0}
    assert doubted == {"wrong1.png", "wrong2.png"}
    page = Path(found.suspects_page).read_text()
    assert page.count("data:image/png") == 30 and page.index("wrong") < page.index("/1.png")


@pytest.mark.parametrize(
    ("config", "message"),
    [("det_db.yml", "det task cannot rank"), ("cls_vit.yml", "starts from random weights")],
)
def test_suspects_that_would_mean_nothing_are_refused(config, message):
    [error] = taskkit.check(config, overrides={"Train.dataset.count": 8}, suspects=True).errors
    assert message in error.message
