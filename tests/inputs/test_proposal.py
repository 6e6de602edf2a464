"""`train --data` without a config proposes a task from the labels."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taskkit.cli import main

COUNT = 24
TRIANGLE, CORNERS = [[4, 4], [28, 4], [4, 20]], [[4, 4], [28, 20]]


def listed(label):
    return lambda: {"train.txt": "".join(f"img/{n}.png\t{label(n)}\n" for n in range(COUNT))}


def masks(pixels):
    return lambda: {f"masks/{n}.png": pixels for n in range(COUNT)}


def yolo(line):
    return lambda: {f"labels/{n}.txt": f"{n % 2} {line}" for n in range(COUNT)}


def labelme(points, name):
    def document(n):
        kind = "polygon" if len(points) > 2 else "rectangle"
        shape = {"label": name(n), "points": points, "shape_type": kind}
        return json.dumps({"shapes": [shape], "imagePath": f"{n}.png", "imageData": None})

    return lambda: {f"img/{n}.json": document(n) for n in range(COUNT)}


def region(n):
    return json.dumps([{"transcription": f"w{n}", "points": [[4, 4], [28, 4], [28, 20], [4, 20]]}])


STRIPES = np.tile(np.arange(32, dtype=np.uint8) // 4 % 3, (24, 1))
CELLS = np.arange(12, dtype=np.uint8).reshape(3, 4).repeat(8, 0).repeat(8, 1)
LAYOUTS = {
    "classes": (listed(lambda n: ("cat", "dog")[n % 2]), ["cls_vit"]),
    "texts": (listed(lambda n: f"word{n}"), ["rec_ppocr"]),
    "tags": (listed(lambda n: ("sun, sea", "sea", "sun")[n % 3]), ["tags_vit"]),
    "pages": (listed(region), ["det_ppocr", "rec_ppocr"]),
    "class masks": (masks(STRIPES), ["seg_unet"]),
    "instance ids": (masks(CELLS), ["instances"]),
    "boxes": (yolo(".5 .5 .5 .5"), ["objdet_anchorfree"]),
    "polygons": (yolo(".1 .1 .9 .1 .1 .9"), ["instances", "objdet_anchorfree"]),
    "drawn boxes": (labelme(CORNERS, lambda n: "car"), ["objdet_anchorfree"]),
    "drawn texts": (labelme(CORNERS, lambda n: f"w{n}"), ["det_ppocr", "rec_ppocr"]),
    "drawn outlines": (
        labelme(TRIANGLE, lambda n: "car"),
        ["instances", "objdet_anchorfree", "seg_unet"],
    ),
    "no labels": (dict, []),
}


def write(files):
    rng = np.random.default_rng(0)
    images = {f"img/{n}.png": rng.integers(0, 256, (24, 32, 3), np.uint8) for n in range(COUNT)}
    for name, content in (images | files).items():
        (path := Path("data", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content) if isinstance(content, str) else Image.fromarray(content).save(
            path
        )


def proposed(folder, caplog, capsys):
    """The unknown key stops a run that goes on, once its config is chosen."""
    assert main(["train", "--data", str(folder), "-o", "Stop=1"]) == 2
    said = caplog.text + capsys.readouterr().err
    configs = re.findall(r"-c (\w+)\.yml", said)
    assert ("Stop" in said) == (len(configs) == 1)
    return configs


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_labels_choose(layout, caplog, capsys):
    files, configs = LAYOUTS[layout]
    write(files())
    assert proposed("data", caplog, capsys) == configs


@pytest.mark.parametrize(
    ("name", "configs"),
    [
        ("clothing", ["cls_vit"]),
        ("camvid", ["seg_unet"]),
        ("bccd", ["objdet_anchorfree"]),
        ("nuclei", ["instances"]),
        ("funsd", ["det_ppocr", "rec_ppocr"]),
    ],
)
def test_real_data_sets(shared, name, configs, caplog, capsys):
    assert proposed(shared / "data" / name, caplog, capsys) == configs


def test_a_folder_for_each_image_is_no_class(caplog, capsys):
    for n in range(4):
        for name, pixels in ("images/a", STRIPES), ("masks/1", CELLS == 1), ("masks/2", CELLS == 6):
            (path := Path(f"data/id{n}/{name}.png".replace("/a.", f"/id{n}."))).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(np.triu(pixels).astype(np.uint8) * 99).save(path)
    assert "cls_vit" not in proposed("data", caplog, capsys)


def test_it_says_why_and_trains(caplog):
    write(LAYOUTS["class masks"][0]())
    small = ["Global.max_steps=2", "Architecture.Backbone.pretrained=null", "Eval=null"]
    assert (
        main(["train", "--data", "data", "-o", *small, "Train.loader.batch_size_per_card=2"]) == 0
    )
    assert "seg, as masks give each pixel a class. Using -c seg_unet.yml" in caplog.text
    assert Path("output/seg_unet/latest.safetensors").is_file()


def test_neither_config_nor_data(capsys):
    assert main(["train"]) == 2
    assert "Name a config with -c, or a labelled folder" in capsys.readouterr().err
