"""Which path the tuned layers take, what they say of it, and the cache of their kernels."""

import logging
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import runtime
from taskkit_plugins.vision.fast import compiler, health, onednn, pointwise, processor

pytestmark = pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="no tuned layers here"
)
check_anew = health.usable.__wrapped__


def python(*words, **variables):
    command = [sys.executable, *words]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_tuned_path_is_in_force_and_says_so(caplog):
    with caplog.at_level(logging.INFO, "taskkit"):
        assert runtime.tuned_layers() and check_anew(), caplog.text
    assert f"{processor.NAME}, {processor.LANES} floats to a vector, oneDNN 3." in caplog.text


def test_the_vectors_are_as_wide_as_the_processors():
    if {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA", "NUMBA_CPU_FEATURES"} & os.environ.keys():
        pytest.skip("the instructions are limited on purpose")
    flags = Path("/proc/cpuinfo").read_text().split()
    expected = 16 if "avx512bw" in flags else 8, "avx512_bf16" in flags
    assert expected == (processor.LANES, processor.BFLOAT16)


@pytest.mark.skipif(processor.LANES == 8, reason="they have been tested at this width already")
@pytest.mark.slow
def test_the_layers_match_paddle_with_avx2_too():
    script = """
import sys, pytest
status = pytest.main(sys.argv[1:])
sys.exit(status or sys.modules["taskkit_plugins.vision.fast.processor"].LANES != 8)
"""
    tests = Path(__file__).with_name("test_fast.py")
    python("-c", script, tests, "-q", "-p", "no:cacheprovider", ONEDNN_MAX_CPU_ISA="AVX2")


@pytest.mark.parametrize(("method", "name"), [(pointwise, "the kernels"), (onednn, "oneDNN")])
def test_a_wrong_result_turns_it_off_with_a_warning(monkeypatch, caplog, method, name):
    right = method.forward
    monkeypatch.setattr(method, "forward", lambda *arguments: right(*arguments) + 1)
    assert not check_anew()
    assert caplog.records[-1].levelno == logging.WARNING
    assert f"the self-test of {name} gave a wrong result" in caplog.text


def test_a_missing_library_turns_it_off_with_a_warning(monkeypatch, caplog):
    present = runtime.paddle_library
    monkeypatch.setattr(runtime, "paddle_library", lambda name: present(f"{name}.absent"))
    assert not check_anew()
    assert "tuned CPU layers are off" in caplog.text and "libdnnl.so.3.absent" in caplog.text


def test_another_major_version_of_onednn_turns_it_off(monkeypatch, caplog):
    monkeypatch.setattr(onednn, "version", lambda: (4, 0, 1))
    assert not check_anew()
    assert "oneDNN 4.0.1" in caplog.text


def nothing(x: compiler.Floats):
    x[0] = 0


def test_the_cache_is_keyed_by_processor_and_source_and_survives_damage(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache := tmp_path / "cache"))
    monkeypatch.setattr(
        compiler,
        "_HERE",
        shutil.copytree(
            compiler._HERE, tmp_path / "source", ignore=shutil.ignore_patterns("__pycache__")
        ),
    )

    def stored():
        """Load the function as a new process would, and list the files that then exist."""
        compiler._key.cache_clear()
        assert compiler.Compiled(nothing).address()
        compiler._key.cache_clear()
        return {path: path.stat().st_ino for path in cache.glob("*/*")}

    first = stored()
    assert len(first) == 1 and stored() == first
    (path,) = first
    path.write_bytes((code := path.read_bytes())[:-9])
    assert len(stored()) == 1 and len(path.read_bytes()) > len(code) - 9
    (tmp_path / "source/simd.py").write_text("changed")
    assert len(stored()) == 2
    monkeypatch.setattr(processor, "FEATURES", processor.FEATURES + ",-sha")
    assert len(stored()) == 3
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(path))  # no folder can be made there
    assert len(stored()) == 3


class Interrupt(BaseException):
    pass


class Halfway:
    def on_log(self, record):
        if record["step"] == 3:
            raise Interrupt


def train(folder, *settings, **arguments):
    settings += ("Global.max_steps=4", "Global.save_batch_step=2", "Global.print_batch_step=1")
    settings += ("Architecture.Backbone.stages=2", f"Global.save_model_dir={folder}")
    settings += ("Global.device=cpu", "Train.loader.num_workers=0", "Train.dataset.count=64")
    taskkit.train("cls_resnet.yml", overrides=[*settings, "Eval.dataset.count=8"], **arguments)
    return load_file(f"{folder}/latest.safetensors")


MIXED = "Global.use_amp=true", "Global.amp_dtype=bfloat16"


@pytest.mark.skipif(not processor.BFLOAT16, reason="this processor has no bfloat16")
@pytest.mark.slow
def test_a_run_in_bfloat16_keeps_float32_weights_and_resumes_exactly(capsys):
    plain, mixed = train("plain"), train("mixed", *MIXED)
    assert "multiply in bfloat16" in capsys.readouterr().err
    assert {k: v.dtype for k, v in mixed.items()} == {k: v.dtype for k, v in plain.items()}
    assert not all(np.array_equal(mixed[key], plain[key]) for key in plain)
    with pytest.raises(Interrupt):
        train("resumed", *MIXED, callbacks=[Halfway()])
    np.testing.assert_equal(train("resumed", *MIXED, resume=True), mixed)


@pytest.mark.slow
def test_a_processor_without_bfloat16_says_so_and_trains_in_float32(monkeypatch, capsys):
    monkeypatch.setattr(runtime, "has_instructions", lambda name: False)
    np.testing.assert_equal(train("mixed", *MIXED), train("plain"))
    assert "no bfloat16 instructions: training in float32" in capsys.readouterr().err
