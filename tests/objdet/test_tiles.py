"""Large images in windows: joining across seams, reading by window, and training."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit
from taskkit import Context
from taskkit.cli import main
from taskkit_plugins.objdet.found import Found, join
from taskkit_plugins.objdet.instances.labels import InstanceLabelEncode
from taskkit_plugins.vision.geometry import windows
from taskkit_plugins.vision.images import rasters
from taskkit_plugins.vision.labels import Patch
from taskkit_plugins.vision.scenes import CLASSES, ShapeInstances
from taskkit_plugins.vision.transforms import DecodeTiles

QUICK = settings(derandomize=True, deadline=None, max_examples=60)


def mosaic(rows, columns, side=64):
    """Scenes side by side as one sample, and those scenes."""
    scenes = [ShapeInstances(size=side, seed=8)[at] for at in range(rows * columns)]
    image, masks, names = np.zeros((rows * side, columns * side, 3), np.uint8), [], []
    for at, scene in enumerate(scenes):
        top, left = (side * step for step in divmod(at, columns))
        image[top : top + side, left : left + side] = scene["image"]
        masks += [Patch.around(mask, left, top) for mask in scene["label"]["masks"]]
        names += scene["label"]["names"]
    return {"image": image, "label": {"masks": masks, "names": names}}, scenes


@given(st.integers(1, 900), st.integers(1, 900), st.integers(64, 400), st.floats(0, 0.5))
@QUICK
def test_the_cores_of_the_windows_cover_an_image_once(height, width, side, overlap):
    times = np.zeros((height, width), int)
    for (left, top, right, bottom), (x0, y0, x1, y1) in windows((height, width), side, overlap):
        assert (bottom - top, right - left) == (min(side, height), min(side, width))
        assert 0 <= left <= x0 <= x1 <= right <= width and 0 <= top <= y0 <= y1 <= bottom <= height
        times[y0:y1, x0:x1] += 1
    assert (times == 1).all()


@given(st.integers(0, 10**6))
@QUICK
def test_a_perfect_detectors_pieces_join_into_each_object_once(seed):
    rng, size = np.random.default_rng(seed), (500, 700)
    corners = rng.integers(0, (680, 480), (8, 2))
    boxes = np.hstack([corners, (corners + rng.integers(8, 330, (8, 2))).clip(0, size[::-1])])

    def seen(window):
        left, top, right, bottom = window.box
        cut = boxes.clip((left, top) * 2, (right, bottom) * 2) - (left, top) * 2
        kinds = np.flatnonzero((cut[:, 2:] > cut[:, :2]).all(axis=1))
        masks = [Patch(x, y, np.ones((b - y, r - x), bool)) for x, y, r, b in cut[kinds].tolist()]
        return window, Found(
            cut[kinds].astype(float), rng.uniform(0.5, 1, len(kinds)), kinds, masks
        )

    found = join(map(seen, windows(size, 192, 0.25)), size)
    assert sorted(found.class_ids) == list(range(8)) and (np.diff(found.scores) <= 0).all()
    assert np.array_equal(found.boxes, boxes[found.class_ids])
    assert np.array_equal([mask.box for mask in found.masks], found.boxes)
    assert all(mask.inside.all() for mask in found.masks)


@pytest.mark.parametrize("config", ["objdet_yolov3.yml", "instances.yml"])
def test_a_mosaic_in_tiles_scores_as_its_scenes_do(config, learned, caplog):
    run, (whole, scenes) = learned(config), mosaic(4, 6)
    one_by_one = taskkit.evaluate(run, data=scenes)[run.indicator]
    assert "--tile" not in caplog.text
    shrunk = taskkit.evaluate(run, data=[whole])[run.indicator]
    assert "shrunk far more than the training images were" in caplog.text
    assert "add --tile 64" in caplog.text
    tiled = taskkit.evaluate(run, data=[whole], overrides=["Global.tile=64"], report="r.html")
    assert shrunk < 0.2 and tiled[run.indicator] > one_by_one - 0.15


def test_a_tiff_over_the_limit_is_read_by_window(learned, monkeypatch, capsys, caplog):
    run, image = learned("objdet_anchorfree.yml"), mosaic(3, 4)[0]["image"]
    cv2.imwrite("whole.png", image)
    tifffile.imwrite("tiled.tif", image[..., ::-1], tile=(48, 48), compression="lzw")
    Path("cut.tif").write_bytes(Path("tiled.tif").read_bytes()[:-999])
    [expected] = taskkit.load(run, overrides=["Global.tile=64"]).predict("whole.png")
    monkeypatch.setattr(rasters, "_LARGE", 10_000)
    monkeypatch.setattr("taskkit_plugins.vision.images.files.MAX_PIXELS", 10_000)
    command = ["predict", str(run.folder), "tiled.tif", "--json"]
    assert main(command) == 2 and "add --tile SIZE" in capsys.readouterr().err + caplog.text
    monkeypatch.setattr("taskkit_plugins.vision.images.overviews._SIDE", 96)
    assert main([*command, "cut.tif", "--tile", "64", "--draw", "out"]) == 2
    found, cut = json.loads(capsys.readouterr().out)
    assert len(found["boxes"]) > 5 and found["boxes"] == pytest.approx(expected["boxes"], abs=0.01)
    assert "truncated" in cut["error"] and cv2.imread("out/tiled.png").shape == (360, 480, 3)


@pytest.mark.parametrize("size", [(3, 4), (1, 1)])
def test_a_training_window_keeps_its_labels_on_their_pixels(size):
    sample, ctx = mosaic(*size)[0] | {"meta": {}}, Context(np.random.default_rng(0))
    for mask, name in zip(*sample["label"].values(), strict=True):
        mask.paint(sample["image"], CLASSES.index(name))
    for _ in range(9):
        made = InstanceLabelEncode(list(CLASSES))(DecodeTiles(tile=96)(sample, ctx), ctx)
        assert made["image"].shape[:2] == made["instances"].shape == (min(96, 64 * size[0]), 96)
        assert made["instances"].any() and 0 <= made["boxes"].min() <= made["boxes"].max() <= 96
        for number, kind in zip(made["instance_ids"], made["class_ids"], strict=True):
            assert (made["image"][made["instances"] == number] == kind).all()


def test_large_training_images_are_cut_into_windows_unasked(learned, caplog):
    caplog.set_level("INFO", "taskkit")
    start, data = learned("objdet_anchorfree.yml"), [mosaic(5, 5)[0]]
    kept = {key: value for key, value in start.overrides.items() if ".dataset." not in key}
    brief = {"Global.pretrained_model": start.folder, "Global.max_steps": 2, "WithData": None}
    run = taskkit.train("objdet_anchorfree.yml", {"train": data, "val": data}, kept | brief)
    assert "read in windows of 64" in caplog.text and run.scores["map50"] > 0.4
    assert "shrunk far more" not in caplog.text
    assert taskkit.evaluate(run, data=data, overrides=["Global.tile=null"])["map50"] < 0.2


def test_a_segmenter_takes_tiles_too(learned):
    run, image = learned("seg_unet.yml"), mosaic(2, 3)[0]["image"]
    [whole] = taskkit.load(run).predict(image)
    [tiled] = taskkit.load(run, overrides=["Global.tile=96"]).predict(image)
    assert len(np.unique(tiled["mask"])) > 2 and (tiled["mask"] == whole["mask"]).mean() > 0.95
