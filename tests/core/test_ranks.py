import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit.training.launch import launch

pytestmark = pytest.mark.slow
# 41 samples leave a last batch of one, which is less than a sample a rank.
EXACT = ["Architecture={norm: false, dropout: 0}", "Train.dataset.count=41", "Eval.dataset.count=5"]
EXACT += ["Optimizer.clip_norm_global=1", "Eval.loader.batch_size_per_card=1"]
HALF = "Train.loader.batch_size_per_card=4"


@pytest.fixture
def assert_close(tensors, records):
    def assert_close(run, other):
        theirs = tensors(other, group="model/")
        for name, array in tensors(run, group="model/").items():
            np.testing.assert_allclose(array, theirs[name], atol=1e-5)
        for ours, theirs in zip(records(run), records(other), strict=True):
            assert ours.pop("split") == theirs.pop("split")
            assert ours == pytest.approx(theirs, rel=1e-3, abs=1e-5)

    return assert_close


def test_accumulation_matches_a_larger_batch(train, assert_close):
    assert_close(train(*EXACT, HALF, "Global.accumulate_steps=2"), train(*EXACT))


def test_two_ranks(train, tensors, records, assert_close):
    """One launch for all of these, since starting Paddle takes most of the time."""

    def scenarios():
        def run(*overrides, **arguments):
            return taskkit.train("toy.yml", overrides=overrides, **arguments)

        averaged = ["Averaging={name: EMA, log_raw: true}", "Train.dataset.count=48", HALF]
        constant = [*averaged, "Optimizer.lr.name=Const"]
        run(*constant, "Global.save_model_dir=resumed", "Global.epoch_num=2")
        stopping = ["Metric={name: Scripted, scores: [2, 1]}", "Global.early_stop_patience=1"]
        plain = run(*EXACT, HALF)
        return {
            "plain": plain,
            "accumulated": run(
                *EXACT, "Train.loader.batch_size_per_card=2", "Global.accumulate_steps=2"
            ),
            "five": taskkit.evaluate(plain),
            "one": taskkit.evaluate(plain, overrides=["Eval.dataset.count=1"]),
            "unbroken": run(*constant),
            "resumed": run(*constant, "Global.save_model_dir=resumed", resume=True),
            "stopped": run(*stopping, HALF),
        }

    two, one = launch(scenarios, 2), train(*EXACT)
    assert_close(two["plain"], one)
    assert_close(two["accumulated"], one)
    assert two["five"] == taskkit.evaluate(two["plain"]) == taskkit.evaluate(two["plain"], nproc=3)
    assert two["five"]["samples"] == 5
    assert two["one"] == taskkit.evaluate(two["plain"], overrides=["Eval.dataset.count=1"])
    assert taskkit.evaluate(two["unbroken"]) == two["unbroken"].scores  # with BatchNorm
    np.testing.assert_equal(tensors(two["resumed"]), tensors(two["unbroken"]))
    assert records(two["resumed"]) == records(two["unbroken"])
    assert two["stopped"].step == 10

    longer = [*EXACT, "Global.epoch_num=5", f"Global.save_model_dir={two['plain'].folder}"]
    with pytest.raises(UserError, match="was 8 with --nproc 2, is 4"):
        train(*longer, HALF, resume=True)
    assert train(*longer, resume=True).step == 30


def test_one_ranks_error_ends_the_job(train):
    with pytest.raises(RuntimeError, match="(?s)Rank 1 failed.*a bug in a transform"):
        train("Train.dataset.crash=30", "Train.loader.shuffle=false", nproc=2)


def test_a_signal_stops_all_ranks_after_saving(monkeypatch, capfd):
    monkeypatch.setenv("TOY_KILL", "4:SIGTERM")
    assert main(["train", "-c", "toy.yml", "--nproc", "2"]) == 143
    printed = capfd.readouterr().err
    assert printed.count("Saved step 5") == 1 and "--resume --nproc 2" in printed


TWO_NODES = """
import fcntl, os, socket, struct, subprocess, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x49))  # loopback up

def job(port, *more, **env):
    nodes = [
        subprocess.Popen(
            [sys.executable, "-m", "paddle.distributed.launch", "--nnodes", "2", "--rank", rank,
             "--master", f"127.0.0.1:{port}", "--host", "127.0.0.1", "--nproc_per_node", "1",
             "--max_restart", "0", "--log_dir", f"logs/{rank}", "program.py", *sys.argv[1:], *more],
            env=os.environ | env | {"GLOO_SOCKET_IFNAME": "lo"},
        )
        for rank in "01"
    ]
    return [node.wait(200) for node in nodes]

assert all(job(29500, TOY_KILL="13:SIGKILL"))
assert not any(job(29600, "--resume"))
"""


def test_two_nodes_train_lose_one_and_resume(train, assert_close):
    isolated = ["unshare", "--map-root-user", "--net"]  # Paddle's store listens on every interface
    if sys.platform != "linux" or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("cannot make a loopback-only network namespace")
    Path("program.py").write_text("import taskkit.__main__")
    command = [*isolated, sys.executable, "-c", TWO_NODES, "train", "-c", "toy.yml"]
    secret = {"A_TOKEN": "not-for-disk"}
    result = subprocess.run(
        [*command, "-o", *EXACT, HALF], capture_output=True, text=True, env=os.environ | secret
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "at step 12" in Path("output/toy/train.log").read_text()
    assert_close("output/toy", train(*EXACT))
    assert not [p for p in Path().rglob("*") if p.is_file() and b"not-for-disk" in p.read_bytes()]


def test_a_second_ctrl_c_exits_at_once(train):
    class Impatient:
        def on_log(self, record):
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(callbacks=[Impatient()])
    assert not Path("output/toy/latest.safetensors").exists()


def test_random_kills_lose_nothing():
    script = Path(__file__).parents[2] / "tools" / "faults.py"
    command = [sys.executable, script, "--kills", "3", "cls on shards"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_evaluations_leave_no_files_open(train):
    counts = []

    class Count:
        def on_eval(self, record):
            counts.append(len(list(Path("/proc/self/fd").iterdir())))

    settings = ["Global.max_steps=50", "Global.eval_batch_step=1", "Global.use_visualdl=true"]
    train(*settings, "Train.loader.num_workers=1", callbacks=[Count()])
    assert len(counts) == 50
    assert min(counts[40:]) <= max(counts[:10])  # VisualDL has a file open now and then


def test_a_static_graph_trains_alike(train, assert_close):
    assert_close(train(*EXACT, "Global.to_static=true"), train(*EXACT))


def test_float16_on_a_cpu_says_that_it_does_nothing(train, capsys):
    cpu = "Global.device=cpu"
    assert train(cpu, "Global.use_amp=true", "Global.scale_loss=512").best == train(cpu).best
    assert "use_amp has no effect on a CPU" in capsys.readouterr().err


GPUS = paddle.device.cuda.device_count()


@pytest.mark.gpu
@pytest.mark.skipif(GPUS < 1, reason="needs a GPU")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision_learns_and_resumes(train, tensors, dtype):
    settings = ["Global.use_amp=true", f"Global.amp_dtype={dtype}", "Global.scale_loss=64"]
    train(*settings)
    run = train(*settings, "Global.epoch_num=20", resume=True)
    assert run.best < 0.6
    assert ("scale" in tensors(run, group="precision/")) == (dtype == "float16")


@pytest.mark.gpu
@pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
def test_synchronised_batch_norm_matches_one_larger_batch(train, assert_close):
    exact = "Architecture.dropout=0"
    assert_close(train(exact, HALF, "Global.use_sync_bn=true", nproc=2), train(exact))
