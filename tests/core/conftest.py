import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import taskkit

PLUGINS = Path(__file__).parents[1] / "plugins"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs a distribution with these entry points, for this process and its children."""
    site = tmp_path / "site"
    site.mkdir()
    for path in (site, PLUGINS):
        monkeypatch.syspath_prepend(path)
        monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)

    def install(package, entry_points, **modules):
        info = site / f"{package.replace('-', '_')}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(entry_points)
        for name, source in modules.items():
            (site / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(site)  # clears the import caches
        return info

    return install


@pytest.fixture(autouse=True)
def toy(install):
    return install("toy-plugin", "[taskkit.tasks]\ntoy = toy:Toy\n")


@pytest.fixture
def train():
    """Trains `toy.yml`, five steps an epoch for four epochs, with overrides as after `-o`."""

    def train(*overrides, **arguments):
        return taskkit.train("toy.yml", overrides=overrides, **arguments)

    return train


@pytest.fixture
def records():
    def records(run, split=None):
        lines = (Path(run) / "metrics.jsonl").read_text().splitlines()
        timings = ("ips", "reader_cost", "batch_cost")
        found = [{k: v for k, v in json.loads(x).items() if k not in timings} for x in lines]
        return [record for record in found if split in (None, record["split"])]

    return records


@pytest.fixture
def tensors():
    def tensors(run, name="latest", group=""):
        found = load_file(Path(run) / f"{name}.safetensors")
        return {k.removeprefix(group): v for k, v in found.items() if k.startswith(group)}

    return tensors


@pytest.fixture
def command():
    """Runs the CLI in a process of its own. It returns once the workers have gone too, since
    they hold its stderr open."""

    def command(*argv, **env):
        return subprocess.run(
            [sys.executable, "-m", "taskkit", *map(str, argv)],
            capture_output=True,
            text=True,
            env=os.environ | env,
            timeout=300,
        )

    return command
