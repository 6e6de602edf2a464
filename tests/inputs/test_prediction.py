"""One awkward input costs `predict` little, and none of the other results."""

import json
import signal
from pathlib import Path

import pytest
from PIL import Image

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
