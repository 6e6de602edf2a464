import numpy as np
import pytest

import taskkit
from taskkit import UserError

SGD = "Optimizer={name: Momentum, momentum: 0, lr: {learning_rate: 1}}"


@pytest.fixture
def update(train, tensors):
    """The starting weights, and what one step of plain descent at rate 1 takes from them."""

    def update(*overrides):
        start = train(SGD, "Global.max_steps=1", "Optimizer.lr.learning_rate=0")
        start = tensors(start, group="model/")
        end = tensors(train(SGD, "Global.max_steps=1", *overrides), group="model/")
        moved = [name for name in start if name.endswith("weight") and "unused" not in name]
        trained = moved + [name.replace("weight", "bias") for name in moved]
        return start, {name: start[name] - end[name] for name in trained}

    return update


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lr", "expected"),
    [
        ("{name: Const, learning_rate: 0.01}", {1: 0.01, 20: 0.01}),
        ("{name: Const, learning_rate: 0.06, warmup_epoch: 1}", {1: 0.01, 3: 0.03, 6: 0.06}),
        ("{name: Cosine, learning_rate: 0.02}", {1: 0.02, 11: 0.01}),
        ("{name: Cosine, learning_rate: 0.02, warmup_ratio: 0.2}", {1: 0.004, 5: 0.02, 13: 0.01}),
        ("{name: Polynomial, learning_rate: 0.04, power: 2}", {1: 0.04, 11: 0.01}),
        ("{name: Piecewise, decay_epochs: [2], values: [0.02, 0.001]}", {10: 0.02, 11: 0.001}),
        ("{name: OneCycle, max_lr: 0.05}", {1: 0.002, 4: 0.026, 7: 0.05, 14: 0.025}),
    ],
)
def test_rates(train, records, lr, expected):
    rates = {r["step"]: r["lr"] for r in records(train(f"Optimizer.lr={lr}"), "train")}
    assert {step: rates[step] for step in expected} == pytest.approx(expected, rel=1e-4)


def test_epoch_keys_scale_to_max_steps(train, records):
    lr = "{name: Piecewise, decay_epochs: [600], values: [2e-2, 1e-3], warmup_epoch: 120}"
    run = train(f"Optimizer.lr={lr}", "Global.epoch_num=1200", "Global.max_steps=10")
    assert [r["lr"] for r in records(run, "train")] == [0.01] + [0.02] * 4 + [0.001] * 5


def test_clipping(update):
    _, each = update("Optimizer.clip_norm=0.01")
    assert np.linalg.norm(each["head.weight"]) == pytest.approx(0.01, rel=1e-3)
    assert np.linalg.norm(each["backbone.0.weight"]) == pytest.approx(0.01, rel=1e-3)
    _, whole = update("Optimizer.clip_norm_global=0.01")
    norm = np.linalg.norm(np.concatenate([step.ravel() for step in whole.values()]))
    assert norm == pytest.approx(0.01, rel=1e-3)


@pytest.mark.slow
def test_l2_and_part_rates(update):
    start, plain = update()
    _, decayed = update("Optimizer.regularizer={name: L2, factor: 0.5}")
    extra = decayed["head.weight"] - plain["head.weight"]
    np.testing.assert_allclose(extra, 0.5 * start["head.weight"], atol=1e-5)
    _, scaled = update("Optimizer.lr_scale={backbone: 0.1}")
    name = "backbone.0.weight"
    np.testing.assert_allclose(scaled[name], 0.1 * plain[name], atol=1e-5)
    np.testing.assert_array_equal(scaled["head.weight"], plain["head.weight"])


def test_adamw_decays_only_what_it_should(train, tensors):
    def one_step(decay):
        keys = f"name: AdamW, weight_decay: {decay}, one_dim_param_no_weight_decay: true"
        optimizer = f"Optimizer={{{keys}, lr: {{learning_rate: 0.1}}}}"
        return tensors(train(optimizer, "Global.max_steps=1"), group="model/")

    plain, decayed = one_step(0), one_step(0.5)
    assert np.linalg.norm(decayed["head.weight"]) < 0.98 * np.linalg.norm(plain["head.weight"])
    np.testing.assert_array_equal(decayed["backbone.1.weight"], plain["backbone.1.weight"])


def test_a_frozen_part_keeps_weights_and_statistics(train, tensors):
    early, late = (
        tensors(train("Optimizer.freeze=[backbone]", f"Global.max_steps={steps}"), group="model/")
        for steps in (1, 12)
    )
    assert {name for name in early if (early[name] != late[name]).any()} == {
        "head.weight",
        "head.bias",
    }
    with pytest.raises(UserError, match="Optimizer.freeze.*did you mean backbone"):
        train("Optimizer.freeze=[bakbone]")


def by_hand(name, steps):
    if name == "EMA":
        average = steps[0]
        for t, weights in enumerate(steps[1:], 1):
            decay = min(0.6, (1 + t) / (10 + t))
            average = decay * average + (1 - decay) * weights
        return average
    # Windows of at least 3 steps and at most 5, at rate 0.5, close after steps 3, 6, 11 and 16.
    return np.mean(steps[12:], axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("EMA", "decay: 0.6, log_raw: true"),
        ("ModelAverage", "average_window_rate: 0.5, min_average_window: 3, max_average_window: 5"),
    ],
)
def test_the_average_is_scored_and_saved_while_training_goes_on_raw(
    train, tensors, records, update, name, keys
):
    history = [update()[0]]

    class Collect:
        def on_log(self, record):
            if record["step"] > 1:
                history.append(tensors("plain", group="model/"))

    plain = train("Global.save_batch_step=1", "Global.save_model_dir=plain", callbacks=[Collect()])
    history.append(tensors(plain, group="model/"))
    run = train(f"Averaging={{name: {name}, {keys}}}")
    final = records(run, "eval")[-1]
    assert final["best_step"] == 20

    best = tensors(run, "best_accuracy", "model/")
    for key, raw in history[-1].items():
        np.testing.assert_array_equal(tensors(run, group="model/")[key], raw)
        np.testing.assert_allclose(best[key], by_hand(name, [w[key] for w in history]), atol=1e-5)
    assert final["raw_mae"] == records(plain, "eval")[-1]["mae"] != final["mae"]
    assert taskkit.evaluate(run)["mae"] == final["mae"]
    assert taskkit.evaluate(run.folder / "latest")["mae"] == final["mae"]


def test_default_windows_scale_to_a_short_run(train, capsys):
    train("Averaging={name: ModelAverage}", "Global.max_steps=40")
    assert "windows of 4 to 6 steps (the defaults, scaled" in capsys.readouterr().err
