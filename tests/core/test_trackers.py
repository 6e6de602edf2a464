"""Each tracker gets a run's curves through its real client, which stays on this machine."""

import json
import os
import signal
import struct
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import taskkit
from taskkit import UserError

pytestmark = pytest.mark.slow
ODD = ["a b", "a_b", "a%b", "a*b", "a", "a/b", "..", "", "猫", "\x1b[2J", "x" * 300, "x" * 301]
METRIC = f"""
from toy import Error

class ByClass(Error):
    def summarize(self, sums):
        scores = {{f"f1/{{name}}": at + 100.0 for at, name in enumerate({ODD!r})}}
        return super().summarize(sums) | {{"f1": 99.0, "f1/absent": float("nan")}} | scores
"""


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "DO_NOT_TRACK": "true"}
    settings |= {f"WANDB_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "CACHE", "DATA")}
    # Without these, W&B's service asks the machine and its cloud about themselves.
    settings |= {f"WANDB_X_DISABLE_{kind}": "true" for kind in ("STATS", "META", "MACHINE_INFO")}
    settings |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    for name, value in (settings | {"MLFLOW_TRACKING_URI": (tmp_path / "store").as_uri()}).items():
        monkeypatch.setenv(name, value)
    yield
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()


def read_visualdl(folder):
    from visualdl import LogReader

    reader = LogReader(file_path=str(folder / "vdl/vdlrecords.taskkit.log"))
    for tag in reader.get_tags()["scalar"]:
        yield from ((tag, point.id, point.value) for point in reader.get_data("scalar", tag))


def read_tensorboard(folder):
    from tensorboardX.proto.event_pb2 import Event

    for file in sorted((folder / "tensorboard").iterdir()):
        data = file.read_bytes()
        while data:
            [size] = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
            yield from ((v.tag, event.step, v.simple_value) for v in event.summary.value)


def mlflow_run(experiment="taskkit"):
    from mlflow import MlflowClient

    client = MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return client, run


def read_mlflow(folder):
    client, run = mlflow_run()
    for tag in run.data.metrics:
        yield from ((tag, m.step, m.value) for m in client.get_metric_history(run.info.run_id, tag))


def wandb_records(folder, kind):
    """Read W&B's transaction log, which has LevelDB's format after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    [file] = folder.glob("wandb/offline-run-*/*.wandb")
    data, at, whole = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) in range(1, 7):
            at += left
            continue
        size, part = struct.unpack_from("<HB", data, at + 4)
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        if part in (1, 4):
            record, whole = Record.FromString(whole), b""
            if record.HasField(kind):
                yield getattr(record, kind)


def read_wandb(folder):
    for history in wandb_records(folder, "history"):
        row = {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in history.item}
        step = row.get("TRAIN/step", row.get("EVAL/step"))
        yield from ((tag, step, value) for tag, value in row.items())


READERS = {"TensorBoard": read_tensorboard, "MLflow": read_mlflow, "WandB": read_wandb}
READERS["VisualDL"] = read_visualdl
ALL = ["Callbacks=[TensorBoard, MLflow, WandB, Kill]", "Global.use_visualdl=true"]


def curves(tracker, folder):
    found = defaultdict(list)
    for tag, step, value in READERS[tracker](folder):
        found[tag].append((step, pytest.approx(value, rel=1e-5)))
    return found


def test_a_killed_run_resumes_as_one_curve_with_every_step(train, command, records):
    settings = [*ALL, "Global.save_batch_step=4"]
    killed = command("train", "-c", "toy.yml", "-o", *settings, TOY_KILL="14:SIGKILL")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    ids = {file: file.read_text() for file in Path("output/toy").glob("*.id")}
    assert curves("MLflow", None)["TRAIN/loss"][-1][0] == 14  # the save was at 12

    run = train(*settings, "Global.epoch_num=5", resume=True)
    assert len(ids) == 2 and all(file.read_text() == known for file, known in ids.items())
    for tracker in READERS:
        found = curves(tracker, run.folder)
        assert [step for step, _ in found["TRAIN/loss"]] == list(range(1, 26)), tracker
        assert found["TRAIN/loss"][-1] == (25, records(run, "train")[-1]["loss"]), tracker
        assert found["EVAL/mae"] == [(r["step"], r["mae"]) for r in records(run, "eval")], tracker
    tracked = mlflow_run()[1]
    assert (tracked.info.status, tracked.info.run_name) == ("FINISHED", "toy")
    assert tracked.data.params["Global.epoch_num"] == "4"
    assert tracked.data.tags["resumed.Global.epoch_num"] == "5"
    assert next(wandb_records(run.folder, "run")).run_id == ids[run.folder / "wandb.id"]


def test_every_odd_class_keeps_a_curve_of_its_own(train, caplog):
    Path("by_class.py").write_text(METRIC)
    run = train(*ALL, "Metric.name=by_class:ByClass", "Global.max_steps=2")
    for tracker in READERS:
        values = [value for tag, _, value in READERS[tracker](run.folder) if "f1" in tag]
        assert sorted(values) == list(range(99, 100 + len(ODD))), tracker
        assert sum("f1" in tag for tag in curves(tracker, run.folder)) == len(values), tracker
        assert f"{tracker} shows EVAL/f1/" in caplog.text
    assert curves("TensorBoard", run.folder)["EVAL/f1/a_b"] == [(2, 101)]
    assert "EVAL/f1/a b as EVAL/f1/a_b_2" in caplog.text


def test_paddleocrs_keys_start_a_wandb_run(train):
    section = "wandb={project: ocr, name: first, id: abc, entity: us, tags: [x], save_dir: y}"
    run = train("Global.use_wandb=true", section, "Global.max_steps=2")
    started = next(wandb_records(run.folder, "run"))
    assert (started.project, started.display_name, started.run_id) == ("ocr", "first", "abc")
    assert (started.entity, list(started.tags)) == ("us", ["x"])
    assert len(curves("WandB", run.folder)["TRAIN/loss"]) == 2
    assert taskkit.evaluate(run)["samples"] == 11
    off = train("Global.use_wandb=false", section, "Global.max_steps=1")
    assert not (off.folder / "wandb").exists()
    with pytest.raises(UserError, match="wandb.projet: unknown key; did you mean project"):
        train("wandb.projet=ocr")
    with pytest.raises(UserError, match="in one place"):
        train(section, "Callbacks=[WandB]")


def test_mlflow_catches_up_after_its_store_was_away(train, caplog, records):
    class Outage:
        def on_log(self, record):
            if record["step"] == 3:
                Path("store").rename("away")

    train("Callbacks=[MLflow]", "Global.epoch_num=1", callbacks=[Outage()])
    assert caplog.text.count("MLflow gets nothing from step 4 on") == 1
    Path("away").rename("store")
    run = train("Callbacks=[MLflow]", "Global.epoch_num=2", resume=True)
    expected = [(record["step"], record["loss"]) for record in records(run, "train")]
    assert curves("MLflow", None)["TRAIN/loss"] == expected


def test_mlflow_marks_a_crash_and_explains_a_wrong_store(train):
    class Crash:
        def on_log(self, record):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        train("Callbacks=[{MLflow: {experiment: mine, tags: {by: me}}}]", callbacks=[Crash()])
    run = mlflow_run("mine")[1]
    assert (run.info.status, run.data.tags["by"]) == ("FAILED", "me")
    with pytest.raises(UserError, match="cannot start the run.*tracking_uri"):
        train("Callbacks=[{MLflow: {tracking_uri: 'nothing://here'}}]")


@pytest.mark.parametrize(
    ("setting", "client"),
    [
        ("Callbacks=[TensorBoard]", "tensorboardX"),
        ("Callbacks=[MLflow]", "mlflow"),
        ("Global.use_wandb=true", "wandb"),
    ],
)
def test_a_missing_client_is_named_before_any_work(train, monkeypatch, setting, client):
    monkeypatch.setitem(sys.modules, client, None)
    with pytest.raises(UserError, match=f"pip install {client}"):
        train(setting)
    assert not Path("output").exists()
    assert client in taskkit.check("toy.yml", overrides=[setting]).errors[0].message


def test_listing_and_conformance_need_no_client():
    code = (
        "import sys; sys.modules.update(wandb=None, mlflow=None, tensorboardX=None)\n"
        "from taskkit.cli import main; from taskkit.testing import check_task\n"
        "main(['list', 'toy']); check_task('toy')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "MLflow [taskkit] tracking_uri=null" in done.stdout
