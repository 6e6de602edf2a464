"""`taskkit doctor` on machines that are made up of packages and a fake `nvidia-smi`."""

import json
import os
from pathlib import Path

import pytest

from taskkit.cli import main
from taskkit.doctor import packages, run, step


@pytest.fixture
def driver(monkeypatch):
    def driver(cuda):
        (program := Path("nvidia-smi")).write_text(f"#!/bin/sh\necho '| CUDA Version: {cuda} |'\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)

    return driver


@pytest.mark.parametrize(
    ("cuda", "ending"), [("13.0", "cu129/"), ("12.8", "cu126/"), ("12.2", "cu118/"), ("11.2", '4"')]
)
def test_the_install_line_suits_the_driver(driver, cuda, ending):
    driver(cuda)
    assert packages.install_line(packages.driver_cuda()).endswith(ending)


def test_clashing_packages_broken_plugins_and_an_unused_gpu_are_named(
    driver, install, monkeypatch, capsys
):
    driver("12.6")
    install("opencv-python", "[taskkit.tasks]\nbroken = nowhere:Task\n")
    monkeypatch.setattr(run, "_in_child", lambda: run.Diagnosis({"Device": "cpu"}, []))
    assert main(["doctor", "--json"]) == 2
    clash, plugin, gpu = json.loads(capsys.readouterr().out)["problems"]
    assert "pip uninstall opencv-python-headless opencv-python" in clash
    assert "nowhere:Task" in plugin and "Paddle does not use it" in gpu


def test_a_paddle_that_crashes_is_a_finding(install, capsys):
    install("wrong-build", "", paddle="import os; os._exit(132)")
    assert main(["doctor"]) == 2
    said = capsys.readouterr()
    assert "died with exit code 132" in said.err and "To reinstall" in said.out


@pytest.mark.parametrize(("factor", "wrong"), [(1.001, False), (1.1, True)])
def test_a_device_is_compared_with_the_cpu(monkeypatch, caplog, factor, wrong):
    real = step._step

    def on_device(place, start):
        monkeypatch.setattr(step, "_RATE", 0.01 * (1 if start else factor))
        return real("cpu", start)

    monkeypatch.setattr(step, "_step", on_device)
    assert bool(step.try_device()[1]) == wrong
