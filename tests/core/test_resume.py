import signal
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit import UserError


class Crash:
    def __init__(self, step):
        self.step = step

    def on_log(self, record):
        if record["step"] == self.step:
            raise ConnectionError("a crash")


@pytest.fixture
def assert_same(tensors, records):
    def assert_same(run, other):
        for name in ("latest", "best_accuracy"):
            np.testing.assert_equal(tensors(run, name), tensors(other, name))
        assert records(run) == records(other)

    return assert_same


@pytest.mark.slow
def test_sigkill_and_other_workers_change_nothing(train, command, assert_same):
    settings = ["Averaging={name: ModelAverage}", "Global.save_batch_step=4"]
    settings += ["Global.use_visualdl=true", "Train.dataset.bad=[3]"]
    arguments = ["train", "-c", "toy.yml", "-o", *settings, "Train.loader.num_workers=2"]
    assert command(*arguments, TOY_KILL="14:SIGKILL").returncode == -signal.SIGKILL
    with Path("output/toy/metrics.jsonl").open("a") as file:
        file.write('{"step": 15, "spl')

    resumed = train(*settings, "Train.loader.num_workers=1", resume=True)
    unbroken = train(*settings)
    assert resumed.folder == Path("output/toy") != unbroken.folder
    assert "at step 12" in (resumed.folder / "train.log").read_text()
    assert resumed.best == unbroken.best
    assert_same(resumed, unbroken)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["Adam", "AdamW", "Momentum"])
def test_every_optimizer_resumes_exactly(train, assert_same, optimizer):
    settings = [f"Optimizer.name={optimizer}", "Averaging={name: EMA}", "Global.save_batch_step=3"]
    with pytest.raises(ConnectionError):
        train(*settings, callbacks=[Crash(8)])
    assert_same(train(*settings, resume=True), train(*settings))


@pytest.mark.slow
def test_global_checkpoints_resumes_in_place_or_elsewhere(train, assert_same):
    with pytest.raises(ConnectionError):
        train(callbacks=[Crash(12)])
    elsewhere = train("Global.checkpoints=output/toy/latest", "Global.save_model_dir=moved")
    in_place = train("Global.checkpoints=output/toy/latest")
    assert in_place.folder == Path("output/toy")
    assert_same(in_place, train())
    assert_same(elsewhere, in_place)


@pytest.mark.slow
def test_sigterm_saves_and_names_the_resume_command(train, command, assert_same):
    stopped = command("train", "-c", "toy.yml", TOY_KILL="7:SIGTERM")
    assert stopped.returncode == 143
    assert "taskkit train -c output/toy/config.yml --resume" in stopped.stderr
    assert_same(taskkit.train("output/toy/config.yml", resume=True), train())


def test_best_and_patience_survive(train):
    # The script starts again with the resume, so the third evaluation scores 0.9 again.
    settings = ["Metric={name: Scripted, scores: [0.9, 0.1]}", "Global.early_stop_patience=2"]
    with pytest.raises(ConnectionError):
        train(*settings, callbacks=[Crash(12)])
    assert train(*settings, resume=True).step == 15


def test_a_worse_model_never_replaces_the_best_file(train):
    first = train("Global.save_epoch_step=1")
    before = (first.folder / "best_accuracy.safetensors").read_bytes()
    again = train(
        "Global.checkpoints=output/toy/iter_epoch_1",
        "Global.save_model_dir=output/toy",
        "Optimizer.lr.learning_rate=1e-4",
    )
    assert again.best == first.best
    assert (first.folder / "best_accuracy.safetensors").read_bytes() == before


def test_resume_with_nothing_saved_starts_at_zero(train, assert_same):
    with pytest.raises(ConnectionError):
        train(callbacks=[Crash(3)])
    resumed = train(resume=True)
    assert resumed.folder == Path("output/toy")
    assert_same(resumed, train())


def test_a_finished_run_stays_or_extends(train, capsys):
    first = train()
    assert train(resume=True) == first
    assert train("Global.epoch_num=6", resume=True).step == 30
    assert "Global.epoch_num: was 4, is 6" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "change", ["Train.loader.batch_size_per_card=4", "Architecture.hidden=3", "Global.seed=5"]
)
def test_a_resume_that_cannot_be_honoured_is_refused(train, change):
    train()
    key = change.split("=")[0].split(".")[-1]
    with pytest.raises(UserError, match=f"(?s)Cannot resume.*{key}.*: was"):
        train(change, resume=True)


def test_changed_data_is_refused(train):
    import toy

    train(data=toy.Points(80))
    with pytest.raises(UserError, match=r"Train data: it has changed \(80 samples then, 160 now\)"):
        train(data=toy.Points(160), resume=True)


def test_weights_alone_cannot_resume(train):
    train()
    with pytest.raises(UserError, match="holds only weights.*pretrained_model"):
        train("Global.checkpoints=output/toy/best_accuracy")
