import math
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit import UserError
from taskkit.model.checkpoint import Checkpoint


def scripted(*scores, higher=True):
    return f"Metric={{name: Scripted, scores: {list(scores)}, higher_is_better: {higher}}}"


def best_step(run):
    return Checkpoint(run.folder / "best_accuracy.safetensors").progress.step


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimizer",
    ["Adam", "AdamW", "Momentum"],
)
def test_it_learns_and_eval_repeats_the_score(train, optimizer):
    run = train(f"Optimizer.name={optimizer}", "Global.max_steps=80", "Train.dataset.count=80")
    assert run.best < 0.4  # predicting the mean gives 1.8
    assert taskkit.evaluate() == run.scores
    assert run.scores["mae_low"] < run.scores["mae"] == run.best < run.scores["mae_high"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "steps"),
    [
        ("Global.eval_batch_step=7", [7, 14, 20]),
        ("Global.eval_batch_step=[4, 6]", [10, 16, 20]),
        ("Global.eval_batch_step=[0, 2000]", [20]),
        ("Global.eval_batch_epoch=3", [15, 20]),
        ("Global.max_steps=7", [5, 7]),
    ],
)
def test_evaluation_steps(train, records, setting, steps):
    assert [record["step"] for record in records(train(setting), "eval")] == steps


def test_the_best_is_saved_whatever_the_save_epoch(train):
    run = train(scripted(0.1, 0.9, 0.5, 0.2), "Global.save_epoch_step=3")
    assert (run.best, best_step(run)) == (0.9, 10)
    assert Checkpoint(run.folder / "latest.safetensors").progress.step == 20


def test_the_metric_gives_the_direction_and_zero_is_no_floor(train):
    assert train(scripted(5, 3, 4, 6, higher=False)).best == 3
    assert train(scripted(-5, -3, -4, -6)).best == -3


def test_a_tie_keeps_the_newer_weights_but_spends_patience(train):
    run = train(scripted(0.5, 0.5, 0.5, 0.9), "Global.early_stop_patience=2")
    assert (run.step, best_step(run)) == (15, 15)


def test_a_gain_under_the_threshold_is_saved_but_spends_patience(train):
    stop = ["Global.early_stop_patience=2", "Global.early_stop_threshold=0.1"]
    run = train(scripted(0.5, 0.55, 0.52, 0.9), *stop)
    assert (run.step, run.best) == (15, 0.55)


def test_snapshots_keep_the_last_few(train):
    run = train("Global.save_epoch_step=1", "Global.keep_checkpoint_max=2")
    names = sorted(path.stem for path in run.folder.glob("*.safetensors"))
    assert names == ["best_accuracy", "iter_epoch_3", "iter_epoch_4", "latest"]


@pytest.mark.parametrize("setting", ["Eval=null", "Eval.dataset.count=0"])
def test_training_without_evaluation_still_predicts(train, setting, capsys):
    run = train(setting)
    assert (run.step, run.best) == (20, None)
    assert "no best weights are chosen" in capsys.readouterr().err
    assert math.isfinite(taskkit.load(run).predict({"x": np.ones(4, "float32")})[0]["value"])


def test_the_log_shows_the_median_over_the_window(train, records):
    losses = [r["loss"] for r in records(train("Global.log_smooth_window=1"), "train")]
    smooth = records(train("Global.log_smooth_window=3", "Global.print_batch_step=8"), "train")
    assert {r["step"]: r["loss"] for r in smooth} == {
        step: np.median(losses[step - 3 : step]) for step in (8, 16, 20)
    }


def test_training_batches_are_scored_on_request(train, records):
    logged = records(train("Global.cal_metric_during_train=true"), "train")
    assert logged[-1]["mae"] < logged[0]["mae"]


def test_a_non_finite_loss_names_the_step_and_samples(train, tensors):
    with pytest.raises(UserError, match=r"loss is inf at step 3\b.*points.txt:18,"):
        train(
            "Train.dataset.infinite=[17]", "Train.loader.shuffle=false", "Global.save_batch_step=1"
        )
    assert all(np.isfinite(array).all() for array in tensors("output/toy").values())


def test_visualdl_and_callbacks_see_the_records(train, records):
    from visualdl import LogReader

    seen = []

    class Watcher:
        def on_eval(self, record):
            seen.append(record)

    run = train("Global.use_visualdl=true", callbacks=[Watcher()])
    assert seen == records(run, "eval")
    reader = LogReader(file_path=str(next(run.folder.glob("vdl/*"))))
    curve = [point.value for point in reader.get_data("scalar", "EVAL/best_mae")]
    assert curve == pytest.approx([record["best_mae"] for record in seen])
    assert len(reader.get_data("scalar", "TRAIN/loss")) == 20
    assert len(reader.get_data("scalar", "EVAL/mae")) == 4
    assert "global_step: 20" in (run.folder / "train.log").read_text()


def test_a_missing_gpu(train, capsys):
    import paddle

    if paddle.device.cuda.device_count():
        pytest.skip("this machine has a GPU")
    train("Global.use_gpu=true", "Global.max_steps=1")
    assert "running on the CPU" in capsys.readouterr().err
    with pytest.raises(UserError, match="Global.device: gpu"):
        train("Global.device=gpu")


def test_dataset_objects_get_a_held_out_tenth():
    import toy

    points = toy.Points(50)
    run = taskkit.train("toy.yml", data=points, overrides={"Train.loader.drop_last": True})
    assert run.scores["samples"] == 5
    assert taskkit.evaluate(run, data=points) == run.scores
    assert taskkit.evaluate(run, data=points, split="train")["samples"] == 45
    assert taskkit.evaluate(run, data=toy.Points(30))["samples"] == 30
    with pytest.raises(UserError, match="was a Python object"):
        taskkit.evaluate(run)


def test_a_test_split_never_picks_the_weights():
    import toy

    data = {"train": toy.Points(80), "test": toy.Points(13, seed=3)}
    run = taskkit.train("toy.yml", data=data)
    assert run.scores["samples"] == 8
    assert taskkit.evaluate(run, data=data, split="test")["samples"] == 13


def test_a_run_is_never_overwritten(train, tensors):
    first, second = train(), train("Global.seed=1")
    assert (first.folder, second.folder) == (Path("output/toy"), Path("output/toy-2"))
    before = (first.folder / "latest.safetensors").read_bytes()
    with pytest.raises(UserError, match="--resume"):
        train("Global.save_model_dir=output/toy")
    assert (first.folder / "latest.safetensors").read_bytes() == before


def test_a_file_at_the_save_path_is_kept(train):
    Path("notes").write_text("mine")
    with pytest.raises(UserError, match="cannot use notes as a folder"):
        train("Global.save_model_dir=notes")
    assert Path("notes").read_text() == "mine"


def test_a_second_run_into_a_busy_folder_is_refused(train):
    refusals = []

    class Intruder:
        def on_start(self, folder, config):
            with pytest.raises(UserError) as refusal:
                train(resume=True)
            refusals.append(str(refusal.value))

    assert train(callbacks=[Intruder()]).step == 20
    assert "another process is training here" in refusals[0]


def test_a_run_that_fails_at_once_leaves_its_folder_free(train):
    with pytest.raises(UserError, match="KeepKeys lists z"):
        train("Train.dataset.transforms.KeepKeys.keep_keys=[z]", "Global.save_model_dir=run")
    assert train("Global.save_model_dir=run").step == 20


def test_a_failed_write_keeps_the_previous_checkpoint(train):
    class FillDisk:
        def on_log(self, record):
            if record["step"] == 7:
                Path("output/toy/latest.safetensors.partial").symlink_to("/dev/full")

    if not Path("/dev/full").exists():
        pytest.skip("no /dev/full")
    with pytest.raises(UserError, match="No space left.*intact"):
        train(callbacks=[FillDisk()])
    assert Checkpoint(Path("output/toy/latest.safetensors")).progress.step == 5


def test_evaluation_input_that_the_network_cannot_take_is_refused_before_training(train, caplog):
    with pytest.raises(UserError, match="The network reads 'x'"):
        train("Eval.dataset.transforms=[{KeepKeys: {keep_keys: [y]}}]")
    assert "global_step" not in caplog.text
