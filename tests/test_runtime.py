import json
import os
import subprocess
import sys

import pytest

from taskkit import runtime

SETTINGS = ("OMP_", "MKL_", "KMP_", "MALLOC_", "OPENBLAS_", "PADDLE_", "TASKKIT_", "_TASKKIT_")
REPORT = """
import json, os, sys
from taskkit import runtime
runtime.prepare()
print(json.dumps({
    "threads": runtime.threads(), "cores": runtime.cores(), "line": runtime.describe(),
    "tuned": runtime.tuned_layers(), "paddle": "paddle" in sys.modules, **os.environ,
}))
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def fresh(before="", after="", **variables):
    """What `prepare` does in a new process that has only the given settings."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)} | variables
    command = [sys.executable, "-c", before + REPORT + after]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[0]) | {"out": done.stdout, "err": done.stderr}


def test_defaults_are_chosen_without_importing_paddle():
    found = fresh()
    assert found["tuned"] and not found["paddle"]
    assert 1 <= found["threads"] == int(found["MKL_NUM_THREADS"]) <= found["cores"]
    assert found["KMP_BLOCKTIME"] == "1"


def test_the_users_settings_stand():
    chosen = {"OMP_NUM_THREADS": "3", "KMP_BLOCKTIME": "50", "MKL_DEBUG_CPU_TYPE": "4"}
    found = fresh(**chosen, MALLOC_TRIM_THRESHOLD_="1000")
    assert found["threads"] == 3
    assert chosen.items() <= found.items()
    assert "memory" not in found["line"] and "AMD" not in found["line"]
    assert fresh(OMP_NUM_THREADS="1")["threads"] == 1
    assert fresh(MKL_NUM_THREADS="3")["threads"] == 3


def test_a_rank_takes_its_share_and_not_its_parents_choice():
    inherited = {"MKL_NUM_THREADS": "64", "_TASKKIT_THREADS": "64"}
    assert fresh(PADDLE_LOCAL_SIZE=str(runtime.cores()), **inherited)["threads"] == 1


def test_the_switch_turns_everything_off():
    found = fresh(TASKKIT_FAST_CPU="0")
    assert not found["tuned"] and found["threads"] == 1
    assert not {"MKL_DEBUG_CPU_TYPE", "MKL_NUM_THREADS", "KMP_BLOCKTIME"} & set(found)
    assert "TASKKIT_FAST_CPU=0" in found["line"]


@linux
def test_affinity_limits_the_threads():
    found = fresh("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])")
    assert found["cores"] == found["threads"] == 1


@pytest.mark.slow
@linux
def test_importing_paddle_first_is_reported_and_still_gets_the_threads():
    found = fresh("import paddle")
    assert found["threads"] == fresh()["threads"]
    assert "imported first" in found["line"]


@pytest.mark.slow
def test_paddle_then_starts_quietly():
    step = "import paddle; paddle.nn.BatchNorm2D(2)(paddle.ones([2, 2, 2, 2])).sum().backward()"
    assert fresh(after=step)["err"] == ""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_cgroup_quota_limits_the_cores(files, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(runtime, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert runtime.cores() == expected


@pytest.mark.parametrize(
    ("cores", "requested", "on_cpu", "expected"),
    [(2, 8, True, 2), (2, 0, True, 0), (1, None, True, 0), (2, None, True, 1), (8, None, False, 7)],
)
def test_workers(cores, requested, on_cpu, expected, monkeypatch):
    monkeypatch.setattr(runtime, "cores", lambda: cores)
    assert runtime.workers(requested, on_cpu) == expected


def test_plain_layers_nests_and_survives_an_error(monkeypatch):
    monkeypatch.delenv("TASKKIT_FAST_CPU", raising=False)
    with pytest.raises(KeyError), runtime.plain_layers():
        with runtime.plain_layers():
            assert not runtime.tuned_layers()
        assert not runtime.tuned_layers()
        raise KeyError
    assert runtime.tuned_layers()
