"""The manual's first hour, followed as it is written. test_new_plugin.py follows its last page."""

import json
import re
import shlex
import shutil
import subprocess
from importlib.metadata import metadata, version
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from PIL import Image

from taskkit.cli import main
from tests.models import DET, FRUGAL

DOCS = Path(__file__).parents[1] / "docs"
# The tests run in an environment that is made already.
ENVIRONMENT = ("python3 -m venv .venv", ". .venv/bin/activate", "pip install --upgrade pip")


def setting(overrides):
    return ["-o", *(f"{key}={json.dumps(value)}" for key, value in (FRUGAL | overrides).items())]


def follow(page, capsys, shorter):
    """Run a page's commands and Python in order, and return what each printed.

    `shorter` maps the start of a command to further arguments, which make it quick.
    """
    printed = {}
    for language, text in re.findall(
        r"^```(\w+)\n(.*?)^```$", (DOCS / page).read_text(), re.S | re.M
    ):
        assert language in ("sh", "python", "text")
        if language == "python":
            exec(text, {})
            printed["python"] = capsys.readouterr()
        for line in text.splitlines() if language == "sh" else []:
            program, *arguments = shlex.split(line)
            if program == "taskkit":
                for start in filter(line.startswith, shorter):
                    arguments += shorter[start]
                assert main(arguments) == 0, line
            elif line not in ENVIRONMENT:
                assert program in ("cp", "mv"), line
                subprocess.run([program, *arguments], check=True)
            printed[line] = capsys.readouterr()
    return printed


def scores(printed):
    return {name: float(value) for name, value, *_ in map(str.split, printed.out.splitlines())}


def words(line):
    """The words in a line of a label list."""
    regions = json.loads(line.split("\t")[1])
    return [word for region in regions for word in region["transcription"].split()]


def first_line(path):
    return Path(path).read_text().splitlines()[0]


def test_the_install_lines_name_real_extras_and_never_ask_an_index():
    lines = re.findall(
        r'pip install (?!--upgrade pip)"?([^"`\n]+)', (DOCS / "first-run.md").read_text()
    )
    parts = [re.fullmatch(r"(.+)\[(.+)\](.*)", line).groups() for line in lines]
    wheel = f"./taskkit-{version('taskkit')}-py3-none-any.whl"
    assert [name + place for name, _, place in parts] == [".", wheel, "taskkit @ git+URL"]
    for _, extras, _ in parts:
        assert set(extras.split(",")) <= set(metadata("taskkit").get_all("Provides-Extra"))


@pytest.mark.slow
def test_the_first_run_trains_a_detector_that_finds_words(capsys):
    shorter = {"taskkit train": setting(DET), "taskkit synth": ["--size", "256"]}
    printed = follow("first-run.md", capsys, shorter)

    assert "No problems found." in printed["taskkit doctor"].out
    assert scores(printed["taskkit eval"])["hmean"] > 0.5
    found = printed["taskkit predict output/det_db pages/images --draw pictures"].out
    counts = re.findall(r"^pages/images/(\S+)\t(\d+) text regions$", found, re.M)
    assert len(counts) == 5
    for name, count in counts:
        assert int(count) > 0 and Path("pictures", name).exists()


def test_scans_are_read_labelled_and_fine_tuned_on(shared, capsys, monkeypatch):
    monkeypatch.setenv("TASKKIT_MODELS", str(shared / "paddleocr/published"))
    step = {"Global.max_steps": 1, "Train.loader.batch_size_per_card": 1}
    size = {
        "Train.dataset.transforms.RandomWindow.size": [96, 96],
        "Eval.dataset.transforms.DetResizeForTest.limit_side_len": 192,
    }
    shorter = {
        "taskkit synth": ["--count", "1", "--size", "192"],
        "taskkit train -c rec": setting(step),
        "taskkit train -c det": setting(step | size),
    }
    printed = follow("walk-documents.md", capsys, shorter)

    truth = set(words(first_line("practice/train.txt")))
    read = "taskkit ocr scans/train_000000.png"
    options = (
        "--draw pictures",
        "--rec output/rec_ppocr",
        "--det output/det_ppocr --rec output/rec_ppocr",
    )
    readings = [printed[f"{read} {each}"].out.split() for each in options]
    readings.append(
        pypdfium2.PdfDocument("searchable.pdf")[0].get_textpage().get_text_range().split()
    )
    readings.append(words(label := first_line("uncorrected/Label.txt")))
    for reading in readings:
        assert len(truth & set(reading)) > len(truth) / 2
    assert label.startswith('mine/0001-train_000000.png\t[{"transcription": ')
    assert Path("pictures/0001-train_000000.png").exists()

    compared = printed["taskkit compare PP-OCRv6_small_rec output/rec_ppocr"].out
    both = re.findall(r"^[AB]  acc (\S+)", compared, re.M)
    assert len(both) == 2 and min(map(float, both)) > 0.5
    assert f"Of {len(words(first_line('practice/val.txt')))} samples" in compared
    assert Path("output/compare.html").exists()


@pytest.mark.slow
def test_ten_photos_a_class_give_an_export_that_names_new_ones(capsys):
    rng = np.random.default_rng(0)
    colours = {
        "dress": (150, 0, 0),
        "longsleeve": (150, 150, 0),
        "outwear": (0, 150, 150),
        "shirt": (0, 150, 0),
        "t-shirt": (0, 0, 150),
    }
    for name, colour in colours.items():
        for split, count in ("train", 10), ("val", 4):
            (folder := Path("photos", split, name)).mkdir(parents=True)
            for number in range(1, count + 1):
                pixels = rng.integers(0, 100, (28, 28, 3)) + colour
                Image.fromarray(np.uint8(pixels)).save(folder / f"{number}.jpg")
    new = {"a": "dress", "b": "shirt", "c": "t-shirt"}
    Path("new").mkdir()
    for stem, name in new.items():
        shutil.move(f"photos/val/{name}/4.jpg", f"new/{stem}.jpg")

    tiny = setting(  # in place of DINOv2, which is a download
        {
            "Architecture.Backbone": {"model": "tiny", "pretrained": None},
            "Global.cached_views": None,  # only a pretrained backbone is frozen
            "Global.image_size": 28,
            "Global.max_steps": 20,
            "Optimizer.lr.learning_rate": 0.02,
        }
    )
    printed = follow("walk-photos.md", capsys, {"taskkit check": tiny, "taskkit train": tiny})

    assert "No problems found." in printed["taskkit check --data photos"].out
    assert Path("output/cls_vit-samples.png").exists()
    assert "Using -c cls_vit.yml" in printed["taskkit train --data photos"].err
    scored = scores(printed["taskkit eval --report report.html"])
    assert scored["acc"] > 0.9 and scored["samples"] == 17
    assert "data:image/" in Path("report.html").read_text()
    predicted = printed["taskkit predict output/cls_vit new"].out
    assert dict(re.findall(r"^new/(\w)\.jpg\t([\w-]+)", predicted, re.M)) == new
    assert printed["python"].out.split()[::2] == list(new.values())
    assert Path("clothes_onnx/model.onnx").exists()
