"""Bands of any number and depth, pixels without data, and georeferences."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

import taskkit
from taskkit import BadSample, Context
from taskkit.cli import main
from taskkit_plugins.seg import Segmentation
from taskkit_plugins.vision.images import decode, probe, with_range
from taskkit_plugins.vision.images.rasters import raster_of
from taskkit_plugins.vision.nets import ResNet
from taskkit_plugins.vision.transforms import DecodeImage
from tests.models import FRUGAL

GEO = [
    (33550, "d", 3, (10.0, 10.0, 0.0), True),
    (33922, "d", 6, (0, 0, 0, 500000.0, 4100000.0, 0), True),
    (34735, "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633), True),
]
NO_DATA = (42113, "s", 0, "0", True)
LAYOUTS = [
    {},
    {"byteorder": ">"},
    {"rowsperstrip": 7, "compression": "zlib", "predictor": True},
    {"tile": (16, 32), "compression": "lzw"},
    {"tile": (16, 16), "planarconfig": "separate"},
    {"planarconfig": "separate"},
    {"ome": True, "metadata": {"axes": "CYX"}, "planarconfig": None},
]


def write(path, values, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    options = {"photometric": "minisblack", "planarconfig": "contig"} | options
    by_band = options["planarconfig"] != "contig"
    tifffile.imwrite(path, np.moveaxis(values, 2, 0) if by_band else values, **options)
    return Path(path)


def decoded(source, ranges):
    ctx = Context(np.random.default_rng(0))
    return DecodeImage()({"image": with_range(source, ranges), "meta": {}}, ctx), ctx.problems


@given(st.integers(0, 10**6), st.sampled_from(LAYOUTS), st.sampled_from(["u1", "u2", "i2", "f4"]))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_any_window_of_any_layout_has_the_stored_values(tmp_path_factory, seed, layout, kind):
    rng = np.random.default_rng(seed)
    values = rng.uniform(0, 250, (*rng.integers(2, 50, 2), rng.integers(2, 9))).astype(kind)
    path = write(tmp_path_factory.getbasetemp() / "window.tif", values, **layout)
    (top, bottom), (left, right) = (np.sort(rng.choice(n + 1, 2, False)) for n in values.shape[:2])
    for source in path, path.read_bytes():
        with raster_of(source) as raster:
            assert np.array_equal(raster.read(), values) and probe(source) == values.shape[:2]
            box = left, top, right, bottom
            assert np.array_equal(raster.read(box), values[top:bottom, left:right])


def test_each_band_is_scaled_from_its_own_range_with_all_its_bits():
    ramp = np.arange(4096).reshape(64, 64)
    values = np.dstack([ramp, ramp // 16, 30000 + ramp // 20, ramp, ramp]).astype(np.uint16)
    path = write("a.tif", values)
    ranges = Segmentation().derive_input_range([{"image": path}])
    assert ranges[:3] == [[0, 4095], [0, 255], [29970, 30230]] and len(ranges) == 5
    for source in path, values:
        sample, problems = decoded(source, ranges)
        assert sample["image"][..., 4] == pytest.approx(ramp / 4095 * 255, abs=1e-3)
        assert not problems.causes
    assert decode(with_range(path, ranges))[-1, -1].tolist() == [230, 255, 255]
    assert "clipped" in decoded(values + 500, ranges)[1].lines()[0]
    with pytest.raises(BadSample, match="has 3 bands, and the model takes 5"):
        decoded(np.zeros((8, 8, 3), np.uint8), ranges)


def test_a_fourth_band_that_a_file_calls_alpha_is_one_only_if_it_looks_so():
    values = np.random.default_rng(0).integers(0, 256, (32, 32, 4), np.uint8)
    path = write("a.tif", values, photometric="rgb", extrasamples=["unassalpha"], extratags=GEO)
    assert Segmentation().derive_input_range([{"image": path}]) == [[0, 255]] * 4
    values[..., 3], values[:4, :, 3] = 255, 0
    write(path, values, photometric="rgb", extrasamples=["unassalpha"], extratags=GEO)
    assert Segmentation().derive_input_range([{"image": path}]) is None
    assert np.array_equal(decoded(path, None)[0]["meta"]["no_data"], values[..., 3] == 0)


def test_a_pretrained_first_layer_gives_a_grey_image_what_it_did():
    weights = {name: tensor.numpy() for name, tensor in ResNet(3, stages=2).state_dict().items()}
    save_file(weights, "rgb.safetensors")
    for bands in 4, 9:
        backbone = ResNet(bands, stages=2, pretrained="rgb.safetensors", frozen_stages=1)
        backbone.load_pretrained()
        kernel = backbone.conv1.weight.numpy()
        assert kernel.sum(axis=1) == pytest.approx(weights["conv1.weight"].sum(axis=1), abs=1e-5)
        assert kernel.shape[1] == bands and not backbone.conv1.weight.stop_gradient


def tile(rng, signal):
    """Noise in every band but the one with the discs."""
    mask = np.zeros((32, 32), np.uint8)
    cv2.circle(mask, rng.integers(6, 26, 2).tolist(), int(rng.integers(6, 12)), 1, -1)
    faint = mask * 90 + rng.integers(1, 120, mask.shape)
    if signal == "low byte":
        return (40192 + faint[..., None]).astype(np.uint16), mask
    return np.dstack([rng.integers(1, 4000, (32, 32, 3)), 9 * faint]).astype(np.uint16), mask


@pytest.mark.slow
@pytest.mark.parametrize("signal", ["fourth band", "low byte"])
def test_a_segmenter_learns_a_signal_that_a_picture_would_lose(signal):
    rng = np.random.default_rng(0)
    for split, count in ("train", 24), ("val", 6):
        Path(f"data/{split}/masks").mkdir(parents=True)
        for number in range(count):
            values, mask = tile(rng, signal)
            values[:3], mask[:3] = 0, 1  # no data, under a wrong label
            values, order = (values, "contig") if values.shape[2] > 1 else (values[..., 0], None)
            Path(f"data/{split}/images").mkdir(exist_ok=True)
            options = {
                "photometric": "minisblack",
                "planarconfig": order,
                "extratags": [*GEO, NO_DATA],
            }
            tifffile.imwrite(f"data/{split}/images/{number}.tif", values, **options)
            cv2.imwrite(f"data/{split}/masks/{number}.png", mask)
    small = {"Global.max_steps": 60, "Architecture.Backbone.stages": 2, "WithData": None}
    small |= {"Train.dataset.transforms.RandomWarp.size": [32, 32]}
    run = taskkit.train("seg_unet.yml", "data", FRUGAL | small)
    assert run.scores["miou"] >= 0.85
    assert taskkit.evaluate(taskkit.export(run, out="onnx"))["miou"] >= 0.85
    assert main(["predict", "onnx", "data/val/images/0.tif", "--draw", "out"]) == 0
    with tifffile.TiffFile("out/0.mask.tif") as file:
        tags, mask = file.pages.first.tags, file.asarray()
        assert [tags[code].value for code, *_ in GEO] == [tag[3] for tag in GEO]
        assert tags[42113].value == "255" and (mask[:3] == 255).all() and mask[3:].max() == 1


@pytest.mark.parametrize("config", ["cls_resnet.yml", "objdet_anchorfree.yml"])
def test_a_model_of_photos_fine_tunes_to_six_bands(config, learned, caplog):
    caplog.set_level("INFO", "taskkit")
    start, rng, data = learned(config), np.random.default_rng(0), []
    for number, name in enumerate("abab"):
        path = write(f"{number}.tif", rng.random((40, 48, 6), np.float32))
        boxes = {"boxes": [[4, 4, 30, 30]], "names": [name]}
        data.append({"image": path, "label": name if "cls" in config else boxes})
    kept = {key: value for key, value in start.overrides.items() if ".dataset." not in key}
    brief = kept | {
        "Global.pretrained_model": start.folder,
        "Global.max_steps": 2,
        "WithData": None,
    }
    assert not taskkit.check(config, {"train": data[:2], "val": data[2:]}, brief).errors
    run = taskkit.train(config, {"train": data, "val": data}, brief)
    assert "first layer is adapted from RGB to 6 bands" in caplog.text
    shapes = [a.shape for a in load_file(run.folder / "latest.safetensors").values() if a.ndim == 4]
    assert any(shape[1] == 6 for shape in shapes)
    cv2.imwrite("photo.png", np.zeros((40, 48, 3), np.uint8))
    bands, photo = taskkit.load(run).predict(["0.tif", "photo.png"])
    assert bands.draw().width and "has 3 bands, and the model takes 6" in photo["error"]
