"""A faulty or missing plugin is named, and harms no other."""

import shutil
import sys

import pytest

import taskkit
from taskkit import UserError
from taskkit.cli import main

TASK = "import pathlib, taskkit\nclass T(taskkit.Task):\n    "


@pytest.fixture
def faulty(install):
    yield lambda source: install("faulty", "[taskkit.tasks]\nfaulty = odd:T\n", odd=source)
    sys.modules.pop("odd", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "source",
    [
        "raise SystemExit(3)",
        "import taskkit\nraise taskkit.UserError('no licence')",
        TASK + "components = ['Net']",
        TASK + "components = {'loss': 'odd:Loss'}",
        TASK + "configs = ['faulty.yml']",
    ],
)
def test_asking_for_a_broken_plugins_config_names_the_package(faulty, train, source):
    faulty(source)
    assert train("Global.max_steps=1").step == 1
    with pytest.raises(UserError, match="does not load: odd:T, from faulty"):
        taskkit.train("faulty.yml")


def test_a_config_name_cannot_be_taken_over(faulty):
    site = faulty(TASK + "configs = pathlib.Path(__file__).parent").parent
    (site / "toy.yml").write_text("Architecture: {model_type: faulty}")
    with pytest.raises(UserError, match=r"bundled by both faulty \(.*\) and toy-plugin"):
        taskkit.train("toy.yml")


def test_a_task_name_cannot_be_taken_over(install):
    install("rival", "[taskkit.tasks]\ntoy = toy:Toy\n")
    with pytest.raises(UserError, match="claimed by both (toy-plugin and rival|rival and toy)"):
        taskkit.train("toy.yml")


def test_list_shows_a_faulty_component_beside_the_sound_ones(faulty, capsys):
    table = "components = {'loss': {'A': lambda k=2: 0, 'B': 'odd:B', 'C': 'odd:C'}}"
    faulty(f"{TASK}{table}\ndef B(x: 'Unknown'): ...\nC = 3")
    assert main(["list", "faulty"]) == 0
    printed = capsys.readouterr().out
    assert "A [faulty] k=2" in printed
    assert "B [faulty] the annotations of odd.B cannot be read" in printed
    assert "C [faulty] 3 is no class or function" in printed


def test_a_checkpoint_names_the_package_of_a_missing_component(install, train):
    info = install("extra-nets", "[taskkit.components]\ntoy.architecture.Wide = toy_net:Net\n")
    run = train("Architecture.name=Wide", "Global.max_steps=1")
    assert taskkit.evaluate(run)["samples"] == 11
    shutil.rmtree(info)
    with pytest.raises(UserError, match="Wide.*Install the package extra-nets"):
        taskkit.load(run)
