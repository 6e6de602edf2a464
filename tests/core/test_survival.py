"""Faults of the machine, and the branches for a GPU, forced on a CPU."""

import errno
import io
import math
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import paddle
import psutil
import pytest

import taskkit
from taskkit import UserError, files, logs, runtime
from taskkit.cli import main
from taskkit.config import yaml_io
from taskkit.data import compact
from taskkit.data.workers import Workers
from taskkit.files import Names
from taskkit.inference import device
from taskkit.training import feeding, memory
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
        patch.setattr(device, "inputs_of", lambda *_: np.empty(1 << 58, np.uint8))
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


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Take the branches for a GPU, with the CPU as the device."""
    gpu = type("Gpu", (), {**vars(device), "on_cpu": bool, "describe": str})
    for module in ("assembly", "feeding", "precision"):
        monkeypatch.setattr(f"taskkit.training.{module}.device", gpu)


def test_batches_that_are_compacted_and_uploaded_ahead_train_alike(
    train, tensors, request, monkeypatch
):
    options = "Global.cal_metric_during_train=true", "Global.accumulate_steps=2"
    monkeypatch.setattr("toy.Target.__call__", lambda _, s, c: s | {"y": np.float32(s["y"] > 1)})
    plain = train(*options)
    request.getfixturevalue("as_on_a_gpu")
    monkeypatch.setattr(compact, "_WORTH_IT", 1)
    seen, upload = [], feeding.uploaded
    monkeypatch.setattr(feeding, "uploaded", lambda parts: seen.append(parts) or upload(parts))
    np.testing.assert_equal(tensors(train(*options)), tensors(plain))
    batch = seen[0][0][0]
    assert batch["y"].values.dtype == np.uint8 and batch["x"].dtype == np.float32


def test_level_o2_steps_on_16_bit_weights_and_stores_exact_ones(
    train, tensors, request, monkeypatch
):
    """A CPU has no 16-bit kernels, so these two stand in for a GPU's."""
    types, linear, adam = set(), paddle.nn.functional.linear, paddle._C_ops.adam_

    def widening_linear(x, weight, bias, name=None):
        types.add((paddle.is_grad_enabled(), weight.dtype))
        return linear(x, weight.astype("float32"), bias.astype("float32"))

    def adam_with_master(weight, gradient, *state):
        if (master := state[6]) is None:
            return adam(weight, gradient, *state)
        state = [*state[:6], None, *state[7:13], False, *state[14:]]
        results = adam(master, gradient.astype("float32"), *state)
        rounded = master.astype("float16")  # get_tensor() does not keep it alive
        weight.get_tensor()._share_data_with(rounded.get_tensor())
        return results

    options = "Averaging=EMA", "Global.eval_batch_step=5", "Global.save_batch_step=5"
    options += ("Architecture.norm=false",)  # before a BatchNorm, a bias learns only rounding noise
    plain = tensors(train(*options))
    request.getfixturevalue("as_on_a_gpu")
    monkeypatch.setattr(paddle.nn.functional, "linear", widening_linear)
    monkeypatch.setattr(paddle._C_ops, "adam_", adam_with_master)
    gpu = type("Tracer", (), {"_expected_place": Mock(is_xpu_place=bool, is_custom_place=bool)})
    monkeypatch.setattr(sys.modules["paddle.amp.auto_cast"], "_dygraph_tracer", gpu)
    monkeypatch.setattr(sys.modules["paddle.amp.auto_cast"], "_is_gpu_float16_supported", gpu)
    monkeypatch.setattr(paddle.amp, "auto_cast", lambda **_: nullcontext())
    monkeypatch.setattr(paddle.amp, "GradScaler", lambda **_: None)
    options += "Global.use_amp=true", "Global.amp_level=O2"
    mixed = tensors(train(*options))
    assert types == {(True, paddle.float16), (False, paddle.float32)}
    assert {k: v.dtype for k, v in mixed.items()} == {k: v.dtype for k, v in plain.items()}
    for key in (key for key in plain if not key.startswith("optimizer")):
        np.testing.assert_allclose(mixed[key], plain[key], atol=0.002)
    assert any((v != v.astype("float16")).any() for k, v in mixed.items() if "model/" in k)

    monkeypatch.setenv("TOY_KILL", "7:SIGTERM")
    with pytest.raises(KeyboardInterrupt):
        train(*options)
    np.testing.assert_equal(tensors(train(*options, resume=True)), mixed)


def test_a_training_metric_copies_only_the_outputs_that_it_reads():
    outputs = device.LazyArrays({"read": paddle.ones([2]), "maps": paddle.ones([9])})
    assert outputs["read"].tolist() == [1, 1] and "maps" in outputs
    assert [type(value) for value in outputs.data.values()] == [np.ndarray, paddle.Tensor]


def test_a_batch_too_large_for_memory_is_named_before_the_first_step(train, monkeypatch, caplog):
    train("Global.max_steps=1")
    assert "may need" not in caplog.text
    monkeypatch.setattr(memory, "bytes_a_sample", lambda *_: 1 << 30)
    monkeypatch.setattr(memory, "free_bytes", lambda: 3 << 30)
    train("Global.max_steps=1")
    assert "about 8.0 GB of memory, and 3.0 GB are free" in caplog.text
    assert "Global.accumulate_steps=4 Train.loader.batch_size_per_card=2" in caplog.text


def test_the_estimate_grows_with_the_image(monkeypatch):
    sizes, estimate = [], memory.bytes_a_sample
    monkeypatch.setattr(memory, "bytes_a_sample", lambda *a: sizes.append(estimate(*a)) or 0)
    for side in 32, 64:
        small = {"Global.max_steps": 1, "Global.image_size": side, "Eval": None}
        taskkit.train("cls_resnet.yml", overrides=small | {"Architecture.Backbone.stages": 2})
    assert sizes[0] > 10 * 32 * 32 * 3 * 4 and 3.5 < sizes[1] / sizes[0] < 4.1


@pytest.mark.slow
def test_large_results_come_in_memory_that_is_reused_only_once_they_are_gone():
    functions = {"fill": lambda n: {"big": np.full(1 << 17, n), "stdin": os.read(0, 1)}}
    with Workers(functions, 1) as workers:
        kept = list(workers.map("fill", range(12)))  # more than there are slots
        assert [set(result["big"].tolist()) for result in kept] == [{n} for n in range(12)]
        assert kept[0]["stdin"] == b""  # the requests do not come by it, which hangs Windows
        del kept
        places = {result["big"].ctypes.data for result in workers.map("fill", range(40))}
        shared = [m for m in psutil.Process().memory_maps(False) if "memfd:taskkit" in m.path]
        assert places <= {int(memory.addr.split("-")[0], 16) for memory in shared}


def test_on_windows_a_worker_has_its_own_process_group_and_hints_are_quoted(monkeypatch):
    asked, start = {}, subprocess.Popen
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 512, raising=False)
    monkeypatch.setattr(
        subprocess,
        "Popen",
        lambda *a, **k: asked.update(k) or start(*a, **k | {"creationflags": 0}),
    )
    with Workers({}, 1):
        assert asked["creationflags"] == 512
    monkeypatch.setattr(logs, "os", type("Windows", (), {"name": "nt"}))
    assert logs.command_line(["-c", r"my runs\a.yml"]) == r'-c "my runs\a.yml"'


def test_a_model_in_use_does_not_keep_its_run_from_replacing_the_file(train, monkeypatch):
    predictor = taskkit.load(train())
    assert not [m for m in psutil.Process().memory_maps() if str(Path.cwd()) in m.path], predictor

    refusals, replace = [PermissionError()] * 2, Path.replace

    def replace_unless_open(*paths):
        if refusals:
            raise refusals.pop()
        return replace(*paths)

    monkeypatch.setattr(files, "_WAITS", (0, 0))
    monkeypatch.setattr(Path, "replace", replace_unless_open)
    files.write_atomically(Path("a"), [b"new"])
    assert Path("a").read_bytes() == b"new"


@pytest.mark.parametrize(("package", "level"), [("paddlepaddle-gpu", "1"), ("other", "2")])
def test_a_gpu_build_shows_its_warnings(install, monkeypatch, package, level):
    install(package, "")
    monkeypatch.delenv("GLOG_minloglevel")
    runtime._quieten()
    assert os.environ["GLOG_minloglevel"] == level  # noqa: SIM112


@pytest.mark.parametrize("part", ["model/", "optimizer/"])
def test_zeroed_bytes_in_a_checkpoint_are_refused(train, tensors, part):
    run = train()
    file, array = run.folder / "latest.safetensors", max(tensors(run, group=part).values(), key=len)
    file.write_bytes(file.read_bytes().replace(array.tobytes(), bytes(array.nbytes)))
    with pytest.raises(UserError, match=f"is damaged: the checksum of its {part[:-1]} tensors"):
        train(resume=True)


def test_check_works_where_nothing_can_be_written(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "mkdir", refuse)  # permissions would not stop root
    small = {"Train.dataset.size": 32, "Architecture.Backbone.stages": 2}
    findings = taskkit.check("cls_resnet.yml", overrides=small)
    assert findings.trial and not findings.errors and not list(Path().glob("output"))
