"""Large images and crops come from the disk cache, and are the same whatever it holds."""

import json
import os
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taskkit import Cache, Context
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit_plugins.vision.geometry import Affine
from taskkit_plugins.vision.images import decoder
from taskkit_plugins.vision.images.pyramid import Pyramid

QUAD = [[400, 600], [1200, 600], [1200, 800], [400, 800]]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/taskkit/arrays"


def write_page(ink=0):
    Path("data").mkdir(exist_ok=True)
    page = np.full((2000, 2050), 255, np.uint8)
    page[600:800, 400:1200] = ink
    cv2.imwrite("data/a.bmp", page)
    Path("data/gt.txt").write_text(
        "a.bmp\t" + json.dumps([{"transcription": "oak", "points": QUAD}])
    )


def sample_of(config, **overrides):
    job = resolve(read_config(config)[0], "data", {"Eval": None} | overrides).with_derived()
    raw = job.train.samples.get(0)
    sample = job.train.pipeline("train").run(raw, Context(np.random.default_rng(1)), raw.copy)
    return {key: value for key, value in sample.items() if key != "meta"}


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("det_db.yml", {}),
        ("rec_crnn.yml", {}),
        ("objdet_anchorfree.yml", {"Global.tile": None}),
        ("objdet_anchorfree.yml", {"Global.tile": 640}),
        ("seg_unet.yml", {"Global.short_side": 128}),
    ],
)
def test_a_page_is_decoded_once_and_an_edit_is_noticed(cache, monkeypatch, config, overrides):
    write_page()
    uncached = sample_of(config, **overrides, **{"Global.cache_disk_mb": 0})
    assert not cache.exists()
    np.testing.assert_equal(sample_of(config, **overrides), uncached)

    decoded, read = [], decoder._array
    monkeypatch.setattr(decoder, "_array", lambda image: decoded.append(1) or read(image))
    monkeypatch.setitem(decoder._ENDINGS, "BMP", b"")  # so that its size is read from its header
    np.testing.assert_equal(sample_of(config, **overrides), uncached)
    assert not decoded

    for file in cache.iterdir():
        (copy := file.with_suffix(".new")).write_bytes(file.read_bytes()[:-24] + bytes([7] * 24))
        copy.replace(file)
    np.testing.assert_equal(sample_of(config, **overrides), uncached)

    then = Path("data/a.bmp").stat()
    write_page(ink=128)
    os.utime("data/a.bmp", ns=(then.st_atime_ns, then.st_mtime_ns))
    assert not np.array_equal(sample_of(config, **overrides)["image"], uncached["image"])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.05, 1.5), st.floats(-30, 30), st.integers(-20, 40), st.integers(301, 420))
def test_a_pyramid_puts_things_where_the_whole_image_does(scale, degrees, left, width):
    rows, columns = np.mgrid[:333, :width]
    image = np.dstack([rows * 0.6, columns * 0.6, (rows + columns) * 0.3]).astype(np.uint8)
    affine = Affine(image.shape[:2]).crop(left, 9, (300, 280)).scale(scale).rotate(degrees)
    ours = Pyramid(image.shape, lambda: image, Cache(0), "").moved(affine, 0)
    inside = affine.image(np.full(image.shape[:2], 255, np.uint8)) == 255
    inside = cv2.erode(inside.view(np.uint8), np.ones((5, 5)), borderValue=0) > 0
    assert ours.shape[:2] == affine.size
    assert np.abs(ours.astype(int) - affine.image(image))[inside].max(initial=0) <= 3
