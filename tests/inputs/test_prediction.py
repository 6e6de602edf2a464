"""One awkward input costs `predict` little, and none of the other results."""

import json
import math
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import taskkit
from taskkit.cli import main
from taskkit_plugins.cls import Classification
from tests.inputs.test_limits import png_header


def picture(name, size=(40, 40)):
    Image.new("RGB", size, "red").save(name)
    return name


@pytest.mark.parametrize("config", ["cls_resnet.yml", "objdet_anchorfree.yml"])
def test_an_image_over_the_limit_gets_an_error_entry(learned, capsys, config):
    Path("vast.png").write_bytes(png_header(40_000, 40_000))
    assert main(["predict", str(learned(config).folder), "vast.png", picture("a.png"), "--json"])
    vast, other = json.loads(capsys.readouterr().out)
    assert "150 million pixels" in vast["error"] and "error" not in other


def test_a_thin_strip_is_not_enlarged_without_end(learned, capsys):
    inputs = [picture("strip.png", (3000, 2)), picture("a.png")]
    options = ["--json", "-o", "Global.short_side=128"]
    assert main(["predict", str(learned("seg_unet.yml").folder), *inputs, *options]) == 2
    strip, other = json.loads(capsys.readouterr().out)
    assert "too long and thin" in strip["error"] and "error" not in other


def test_a_size_that_no_memory_holds_is_refused(learned, capsys):
    vast = "Eval.dataset.transforms.ResizeImage.image_size=4000000"
    assert (
        main(["predict", str(learned("cls_resnet.yml").folder), picture("a.png"), "-o", vast]) == 2
    )
    assert "over 500 million pixels" in "".join(capsys.readouterr())


def test_a_file_name_cannot_forge_a_result(learned, capsys):
    assert main(["predict", str(learned("cls_resnet.yml").folder), picture("a\tcat\nb.png")]) == 0
    [line] = capsys.readouterr().out.splitlines()
    assert line.split("\t")[0] == r"a\tcat\nb.png"


def test_labelling_can_be_repeated_after_sigterm(learned, monkeypatch):
    model = str(learned("cls_resnet.yml").folder)
    command = ["predict", model, picture("a.png"), "--labels", "out"]
    with monkeypatch.context() as patch:
        patch.setattr(Classification, "write_label", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert main(command) == 143
    assert not Path("out").exists() and main(command) == 0


def test_very_long_lines_run_one_at_a_time_and_endless_ones_are_refused(learned, monkeypatch):
    predictor, sizes = taskkit.load(learned("rec_crnn.yml")), []

    def network(_, batch):
        sizes.append(len(batch["image"]))
        raise taskkit.SkipSample("it is not run")

    monkeypatch.setattr(type(predictor._network), "__call__", network)
    results = predictor.predict(
        [np.zeros((10, width), np.uint8) for width in [27_000] * 3 + [31_000]]
    )
    assert sizes == [1, 1, 1] and "times as wide as high" in results[-1]["error"]


@pytest.mark.parametrize("config", ["cls_resnet.yml", "objdet_anchorfree.yml", "seg_unet.yml"])
def test_a_drawing_of_a_thin_picture_is_small_or_refused(learned, capsys, config):
    code = main(
        ["predict", str(learned(config).folder), picture("a.png", (3, 40_000)), "--draw", "d"]
    )
    drawn = [math.prod(Image.open(file).size) for file in Path("d").glob("*.png")]
    assert max(drawn) < 20_000_000 if code == 0 else "a.png" in capsys.readouterr().err
