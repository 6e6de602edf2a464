"""Faults of the machine, and the branches for a GPU, forced on a CPU."""

import errno
import io
import math
import os
import signal
import sys

import numpy as np
import paddle
import psutil
import pytest

from taskkit import UserError, runtime
from taskkit.cli import main
from taskkit.config import yaml_io
from taskkit.files import Names
from taskkit.inference import device
from taskkit.training.meter import Meter
from taskkit_plugins.vision import fast

WORKER = "Train.loader.num_workers=1"


class KillsWorkers:
    def __init__(self, *steps):
        self.steps, self.others = steps, psutil.Process().children()

    def on_log(self, record):
        if record["step"] in self.steps:
            for child in set(psutil.Process().children()) - set(self.others):
                child.kill()


@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_then_the_run_is_saved(train, tensors, caplog):
    whole = tensors(train())
    np.testing.assert_equal(tensors(train(WORKER, callbacks=[KillsWorkers(3)])), whole)
    assert caplog.text.count("Starting another") == 1

    with pytest.raises(UserError, match=r"That makes 3 times.* Step 1\d is saved"):
        train(WORKER, callbacks=[KillsWorkers(1, 6, 11)])
    np.testing.assert_equal(tensors(train(resume=True)), whole)


def test_on_a_gpu_a_signal_does_not_wait_for_the_next_log_record(train, monkeypatch, caplog):
    def interrupt(*_):
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Meter, "batch_read", interrupt)
    monkeypatch.setattr("taskkit.training.trainer.device", type("Gpu", (), {"on_cpu": bool}))
    with pytest.raises(KeyboardInterrupt):
        train("Global.print_batch_step=100")
    assert "Saved step 1." in caplog.text and "Device: cpu, with Paddle 3." in caplog.text


def test_synchronised_batch_norm_keeps_what_a_subclass_adds(monkeypatch):
    model = paddle.nn.Sequential(fast.BatchNorm2D(2, "relu"))
    monkeypatch.setattr(device, "on_cpu", bool)
    monkeypatch.setattr(paddle._C_ops, "sync_batch_norm_", lambda x, *_: [2 * x] * 6)  # CUDA only
    device.synchronize_batch_norm(model)
    with runtime.plain_layers():
        assert model(paddle.to_tensor([[[[-1.0]], [[3.0]]]])).flatten().tolist() == [0, 6]


def test_with_a_loss_scaler_only_many_overflows_in_a_row_end_a_run(caplog):
    meter = Meter({}, 5, lenient=True)
    for step, loss in enumerate([math.inf] * 10 + [1.0] + [math.nan] * 11, 1):
        meter.add(step, {"loss": loss}, [])
    with pytest.raises(UserError, match="nan at step 22"):
        meter.settle()
    assert caplog.text.count("which is skipped") == 20


def test_lack_of_memory_names_smaller_parts_that_work(train, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UserError, match="Out of memory") as caught:
        patch.setattr(device, "to_tensors", lambda _: np.empty(1 << 58, np.uint8))
        train("Eval=null")
    remedy = str(caught.value).split("-o ")[1].split()
    assert remedy == ["Global.accumulate_steps=2", "Train.loader.batch_size_per_card=4"]
    assert train(*remedy).step == 20


def test_ranks_are_refused_where_paddle_has_no_backend(train, monkeypatch):
    monkeypatch.setattr("taskkit.training.launch.sys", type("Windows", (), {"platform": "win32"}))
    with pytest.raises(UserError, match="gloo or NCCL"):
        train(nproc=2)


def test_stdout_on_a_full_disk_is_one_message(capsys, monkeypatch):
    class Full(io.StringIO):
        def flush(self):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(sys, "stdout", Full())
    assert main(["list", "--json"]) == 2
    assert capsys.readouterr().err.startswith("error: Cannot write the output (No space left")


def test_aliases_cannot_multiply_a_long_text():
    text = f"a: &a {'x' * 500_000}\nb: [{', '.join(['*a'] * 8000)}]"
    with pytest.raises(UserError, match="big.yml:2: aliases expand"):
        yaml_io.parse(text, "big.yml")


def test_names_that_repeat_are_numbered():
    names = Names()
    given = [names.unused(stem) for stem in ["a-3", "a", "A", "a", *["b"] * 10_000]]
    assert given[:4] == ["a-3", "a", "A-2", "a-4"] and given[-1] == "b-10000"
