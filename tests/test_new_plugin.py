"""`taskkit new-plugin`, by way of the tutorial in docs/walk-plugin.md."""

import importlib
import json
import re
import runpy
import shlex
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from taskkit.cli import main

ROOT = Path(__file__).parents[1]


class Reader:
    """Does what the tutorial says. pip is real, but works offline and in a prefix of its own."""

    def __init__(self, capsys):
        self.capsys, self.printed, self.prefix = capsys, {}, Path("prefix").resolve()

    def follow(self, language, text):
        first, _, rest = text.partition("\n")
        path = Path(first.removeprefix("# "))
        if language == "sh":
            for line in text.splitlines():
                program, *arguments = shlex.split(line)
                self.forget_modules()
                getattr(self, program)(*arguments)
                self.printed.setdefault(line, []).append(self.capsys.readouterr())
        elif language == "diff":
            lines = rest.splitlines(keepends=True)
            old, new = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
            assert path.read_text().count(old) == 1
            path.write_text(path.read_text().replace(old, new))
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)

    def forget_modules(self):
        """Commands run in this process, where Paddle is loaded, but must see files afresh."""
        importlib.invalidate_caches()
        for name in [
            n for n in sys.modules if n.startswith(("taskkit_otter", "taskkit_heron", "smooth"))
        ]:
            del sys.modules[name]

    def taskkit(self, *arguments):
        assert main(arguments) == 0

    def pip(self, command, *arguments):
        options = ["--quiet", "--no-index", "--no-build-isolation"]
        if command == "install":
            options += ["--prefix", self.prefix]
        subprocess.run([sys.executable, "-m", "pip", command, *options, *arguments], check=True)
        (packages,) = self.prefix.glob("**/site-packages")
        if any(argument.endswith(".whl") for argument in arguments):
            shutil.rmtree("otter")  # so that only the wheel can serve
        site.addsitedir(str(packages))

    def python(self, script):
        runpy.run_path(script)

    def mv(self, source, target):
        shutil.move(source, target)

    def pytest(self, folder):
        (file,) = Path(folder).glob("tests/test_*.py")
        tests = runpy.run_path(str(file))
        tests["test_it_keeps_the_contract"]()
        tests["test_it_learns"](Path("learned"))


@pytest.mark.slow
def test_the_tutorial_works_from_nothing_to_a_wheel(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    tutorial = (ROOT / "docs/walk-plugin.md").read_text()
    reader = Reader(capsys)
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", tutorial, re.S | re.M):
        if language not in ("", "text"):
            reader.follow(language, text)
    reader.forget_modules()

    generated, own = reader.printed["taskkit eval"]
    assert "held out" in own.err
    (proposed,) = reader.printed["taskkit train --data points"]
    assert "as the folder holds points.csv. Using -c otter.yml" in proposed.err
    for printed, samples in ((generated, 500), (own, 50)):
        scores = dict(line.split()[:2] for line in printed.out.splitlines())
        assert float(scores["acc"]) > 0.9 and int(scores["samples"]) == samples
    (predicted,) = reader.printed["taskkit predict output/otter 0.1,0.5"]
    assert predicted.out == "0.1,0.5\tlabel: 0\n"
    assert "Spiral [taskkit-otter] count, arms=3" in reader.printed["taskkit list otter"][0].out
    last = Path("output/otter-5/metrics.jsonl").read_text().splitlines()[-1]
    assert json.loads(last)["acc"] > 0.9


@pytest.mark.slow
def test_an_image_task_works_as_the_manual_says_and_reads_a_folder(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    section = (ROOT / "docs/plugins.md").read_text().split("\n## Image tasks\n")[1]
    reader = Reader(capsys)
    reader.follow("sh", section.split("```sh\n")[1].split("```")[0])
    assert Path("output/heron-samples.png").exists()
    assert "data:image/" in Path("report.html").read_text()
    reader.pytest("heron")

    Path("own").mkdir()
    for at in range(12):  # of several shapes, with 0 to 2 objects
        Image.new("RGB", (40 + 5 * at, 60), (20 * at, 0, 0)).save(f"own/{at}.png")
        Path(f"own/{at}.txt").write_text("0 0.5 0.5 0.2 0.2\n" * (at % 3))
    reader.follow("sh", "taskkit train -c heron.yml --data own -o Global.max_steps=2")
    reader.follow("sh", "taskkit predict output/heron own/0.png --draw drawn")
    reader.forget_modules()
    trained, predicted = (printed for (printed,) in list(reader.printed.values())[-2:])
    assert "YOLO text" in trained.err
    assert predicted.out == "own/0.png\tcount: 0\n" and Path("drawn/0.png").exists()


def test_a_name_of_several_words_gives_a_short_task_of_that_name():
    assert main(["new-plugin", "sea-otter"]) == 0
    source = Path("sea-otter/taskkit_sea_otter/__init__.py")
    assert len(source.read_text().splitlines()) < 100
    task = runpy.run_path(str(source))["SeaOtterTask"]
    assert 'model_type: "sea-otter"' in (task.configs / "sea-otter.yml").read_text()
    entry_point = 'sea-otter = "taskkit_sea_otter:SeaOtterTask"'
    assert entry_point in Path("sea-otter/pyproject.toml").read_text()


def test_no_package_asks_an_index_for_taskkit():
    main(["new-plugin", "otter"])
    projects = [Path("otter/pyproject.toml"), *ROOT.glob("examples/*/pyproject.toml")]
    assert len(projects) > 1
    for project in projects:
        lists = re.findall(
            r"^(?:dependencies|requires) = \[.*?\]$", project.read_text(), re.S | re.M
        )
        assert len(lists) == 2 and "taskkit" not in "".join(lists)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((name, "cannot name a task") for name in ("../up", "Otter", "2d", "a b", "a_", "")),
        ("det", "taskkit already has a task 'det'"),
        ("cls_resnet", "already a bundled config"),
        ("plugins", "taskkit's own module"),
        ("taken", "File exists"),
    ],
)
def test_refusals_write_nothing(name, message, capsys):
    Path("taken").mkdir()
    assert main(["new-plugin", name]) == 2
    assert message in capsys.readouterr().err
    assert list(Path().rglob("*")) == [Path("taken")]
