"""Completion, through the protocol of argcomplete's shell hook, and the help on plugins."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import taskkit
from taskkit.cli import main

WITHOUT_PADDLE = "import sys; sys.modules['paddle'] = None; from taskkit.cli import main; main()"
OLD = "def run(argv):\n    '''Count 100% of the otters.'''\n    open('ran', 'w').write(str(argv))\n"


def complete(words):
    line = f"taskkit {words}"
    asked = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    asked |= {"_ARGCOMPLETE_STDOUT_FILENAME": "answer", "_ARGCOMPLETE_IFS": "\n"}
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_PADDLE], env=os.environ | asked, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    return set(Path("answer").read_text().split())


@pytest.fixture
def plugins(install):
    points = "[taskkit.commands]\nold = old:run\nbroken = broken:run\ngone = no.such:run\n"
    install("otters", points, old=OLD, broken="def run(:")
    yield
    sys.modules.pop("old", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("s", {"serve", "synth"}),
        ("train --res", {"--resume"}),
        ("list to", {"toy"}),
        ("train -c to", {"toy.yml", "today.yaml"}),
        ("eval -o Global.max_s", {"Global.max_steps="}),
        ("train -c no.yml -o Global.max_s", {"Global.max_steps="}),
        ("train -c toy.yml -o Global.seed=1 Optimizer.lr.l", {"Optimizer.lr.learning_rate="}),
        ("check -c seg_unet.yml -o Global.mask", {"Global.mask_values="}),
        (
            "train -c cls_resnet.yml --data . -o Architecture.Backbone.p",
            {"Architecture.Backbone.pretrained="},
        ),
        ("ocr --format h", {"hocr"}),
        ("synth words --out new --deg", {"--degrade"}),
        ("serve ocr --la", {"--lang"}),
    ],
)
def test_what_comes_next(words, expected):
    Path("today.yaml").touch()
    Path("today.txt").touch()
    assert complete(words) == expected
    assert not Path("new").exists()


@pytest.mark.slow
def test_completion_runs_no_plugin_and_survives_a_broken_one(plugins):
    assert complete("old --x") == complete("broken --x") == set()
    assert not Path("ran").exists()


def test_help_describes_plugins_without_importing_them(plugins, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "ocr read images, folders and PDFs into text" in printed
    assert "synth write generated words" in printed
    assert "old count 100% of the otters" in printed and "old" not in sys.modules
    assert "broken from otters; see" in printed and "gone from otters; see" in printed
    assert main(["old", "--x", "1"]) == 0 and Path("ran").read_text() == "['--x', '1']"


def test_dir_shows_the_api():
    assert {"train", "evaluate", "load", "Task", "UserError"} <= set(dir(taskkit))
    assert all(hasattr(taskkit, name) for name in dir(taskkit))
    assert "import_module" not in dir(taskkit)
