"""Losses in decoding are counted, deep images are scaled, and no sound file is called damaged."""

import io
import pickle
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import taskkit
from taskkit import BadSample, Task
from taskkit.cli import main
from taskkit_plugins.vision import ImageTask
from taskkit_plugins.vision.images import decode, edit, probe, read_deep, with_range

RAMP = np.linspace(0, 1, 32 * 48).reshape(32, 48)
BRIEF = ["Global.max_steps=1", "Train.loader.batch_size_per_card=2", "Train.loader.num_workers=0"]


def encoded(array, kind="TIFF", **options):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind, **options)
    return file.getvalue()


def by_opencv(array, suffix):
    return cv2.imencode(suffix, array)[1].tobytes()


def decoded(source, input_range=None):
    losses = []
    return decode(with_range(source, input_range), note=losses.append), " ".join(losses)


def word(text, ink=255):
    return cv2.putText(np.zeros((32, 64), np.uint8), text, (4, 24), 0, 0.8, ink, 2, cv2.LINE_AA)


def write_words(folder, encode, count=6, suffix="png"):
    Path(folder).mkdir()
    for at in range(count):
        Path(folder, f"{at}.{suffix}").write_bytes(encode(word(f"a{at}")))
    lines = (f"{at}.{suffix}\ta\n" for at in range(count))
    Path(folder, "train.txt").write_text("".join(lines))
    return folder


def twelve_bits(image):
    return encoded(image.astype(np.uint16) * 16, "PNG")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (encoded((RAMP * 200).astype(np.uint16), "PNG"), [0, 255]),
        (encoded((RAMP * 4000).astype(">u2")), [0, 4095]),
        (by_opencv(np.dstack([RAMP * 4000] * 3).astype(np.uint16), ".png"), [0, 4095]),
        (by_opencv(np.dstack([RAMP * 4000] * 3).astype(np.uint16), ".tif"), [0, 4095]),
        (by_opencv((RAMP * 2000 - 1000).astype(np.int16), ".tif"), [-1200, 1300]),
        (encoded((RAMP * 800 + 29000).astype(np.uint16)), [28900, 29900]),
        (encoded((RAMP / 10).astype(np.float32)), [0, 0.125]),
        (encoded(np.where(RAMP == 1, 65535, RAMP * 1000).astype(np.uint16)), [0, 1023]),
    ],
    ids=["low", "big-endian", "rgb png", "rgb tiff", "signed", "thermal", "float", "hot pixel"],
)
def test_a_derived_range_keeps_the_contrast(data, expected):
    found = ImageTask().derive_input_range([{"image": data}])
    assert found == expected
    image, losses = decoded(data, found)
    assert len(np.unique(image)) > 190 and (np.diff(image[..., 0].ravel().astype(int)) >= 0).all()
    assert ("to 8 bits" in losses) == (expected != [0, 255])
    assert ("clipped" in losses) == (expected == [0, 1023])
    turned = pickle.loads(pickle.dumps(edit(read_deep(data), np.rot90)))
    assert np.array_equal(decoded(turned, found)[0], np.rot90(image))


def test_without_a_range_the_upper_bits_are_kept_and_the_loss_is_said():
    values = (RAMP * 60000).astype(np.uint16)
    for data in encoded(values), by_opencv(np.dstack([values] * 3), ".png"):
        image, losses = decoded(data)
        assert (image == values[..., None] >> 8).all() and "Global.input_range" in losses
    assert "flat colour" in decoded(encoded(values >> 8))[1]
    assert "flat colour" not in decoded(encoded(values * 0))[1]
    assert "NaN" in decoded(encoded(np.where(RAMP > 0.5, np.nan, RAMP).astype(np.float32)))[1]


@pytest.mark.parametrize(("inks", "ground"), [((0, 0), 255), ((255, 255), 0), ((0, 255), 128)])
def test_text_on_a_transparent_ground_stays_legible(inks, ground):
    alpha = np.hstack([word("ab"), word("cd")])
    grey = np.hstack([np.full((32, 64), ink, np.uint8) for ink in inks])
    image, losses = decoded(encoded(np.dstack([grey, grey, grey, alpha]), "PNG"))
    assert (image[alpha == 0] == ground).all() and not losses
    assert (image[..., 0] == grey)[alpha == 255].all()


def test_pages_frames_bands_and_hidden_colours_are_said():
    first, other = word("a"), [Image.fromarray(word(text)) for text in "bc"]
    more = {"save_all": True, "append_images": other}
    for data, said in [
        (encoded(first, **more), "3 pages"),
        (encoded(first, "GIF", **more), "several frames"),
        (encoded(first, "PNG", **more), "several frames"),
    ]:
        image, losses = decoded(data)
        assert said in losses and (image[..., 0] == first).all()
    assert not decoded(encoded(first, "MPO", **more))[1]
    assert "transparent" in decoded(np.dstack([first] * 3 + [first * 0]))[1]
    Image.new("RGBX", (4, 4)).save("four.tif")
    assert "4 bands" in decoded("four.tif")[1]


@pytest.mark.parametrize("kind", ["AVIF", "TGA", "PCX", "QOI"])
def test_what_pillow_reads_is_read_under_any_name(kind):
    Path("a.jpg").write_bytes(encoded(np.dstack([word("a")] * 3), kind))
    assert probe("a.jpg") == (32, 64)
    assert np.abs(decode("a.jpg")[..., 0] - word("a").astype(int)).mean() < 3


def tiff_of_bands(count):
    tags = {256: 2, 257: 2, 258: 8, 259: 1, 262: 1, 273: 8, 277: count, 278: 2, 279: 4 * count}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    start = b"II*\0" + struct.pack("<I", 8 + 4 * count) + bytes(4 * count)
    return start + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIC.*convert"),
        (b"<!DOCTYPE html><html>404</html>", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "PostScript"),
        (tiff_of_bands(13), "13 x 8-bit unsigned bands.*gdal_translate"),
        (by_opencv(np.dstack([RAMP] * 3).astype(np.float32), ".tif"), "TIFF"),
    ],
    ids=["heic", "html", "eps", "13 bands", "float rgb"],
)
def test_a_file_of_another_kind_is_named_and_not_called_damaged(data, kind):
    with pytest.raises(BadSample, match=kind) as raised:
        decode(data)
    assert "damaged" not in raised.value.cause


def test_a_cut_off_tiff_is_damaged():
    with pytest.raises(BadSample, match="damaged"):
        decode(encoded(word("a"))[:600])


def test_check_train_eval_and_predict_count_lost_pages(caplog):
    more = {"save_all": True, "append_images": [Image.new("L", (64, 32))]}
    data = write_words("data", lambda image: encoded(image, **more), suffix="tif")
    found = taskkit.check("rec_crnn.yml", data, BRIEF)
    assert [(p.split, p.count) for p in found.problems if "2 pages" in p.message] == [
        ("train", 5),
        ("val", 1),
    ]
    run = taskkit.train("rec_crnn.yml", data, overrides=BRIEF)
    assert "5 x an image has 2 pages" in caplog.text
    for use in lambda: taskkit.evaluate(run), lambda: taskkit.load(run).predict("data/0.tif"):
        caplog.clear()
        use()
        assert "1 x an image has 2 pages" in caplog.text


def test_a_model_keeps_its_range_for_predicting_and_drawing(caplog):
    run = taskkit.train("rec_crnn.yml", write_words("data", twelve_bits), overrides=BRIEF)
    model = taskkit.load(run)
    assert model.derived["input_range"] == [0, 4095]
    deep = word("a0").astype(np.uint16) * 16
    plain = np.round(deep / 4095 * 255).astype(np.uint8)
    caplog.clear()
    for sample, _ in model.stream(["data/0.png", Path("data/0.png").read_bytes(), deep, plain]):
        assert (decoded(sample["image"])[0] == plain[..., None]).all()
    assert "3 x a deep image is scaled from 0..4095" in caplog.text
    Path("plain").mkdir()
    Path("plain/0.png").write_bytes(encoded(plain, "PNG"))
    for name in "data", "plain":
        assert main(["predict", str(run.folder), f"{name}/0.png", "--draw", f"{name}-drawn"]) == 0
    [one], [other] = (list(Path(f"{name}-drawn").iterdir()) for name in ("data", "plain"))
    assert one.read_bytes() == other.read_bytes()


def test_a_run_without_a_range_resumes_without_one(monkeypatch, caplog):
    data = write_words("data", twelve_bits)
    with monkeypatch.context() as earlier:
        earlier.setattr(ImageTask, "derive_input_range", Task.derive_input_range)
        taskkit.train("rec_crnn.yml", data, overrides=BRIEF)
    longer = [*BRIEF, "Global.max_steps=2"]
    run = taskkit.train("rec_crnn.yml", data, overrides=longer, resume=True)
    assert run.step == 2 and "input_range" not in taskkit.load(run).derived
    assert "the model has no range of its own" in caplog.text
    taskkit.load(run, overrides=["Global.input_range=[0,999]"]).predict("data/0.png")
    assert "values outside 0..999, which are clipped" in caplog.text


def test_crops_of_deep_pages_are_scaled():
    Path("data").mkdir()
    for at in range(2):
        Path(f"data/{at}.tif").write_bytes(encoded(word(f"a{at}").astype(np.int32) * 4))
        Path(f"data/{at}.txt").write_text("0,0,63,0,63,31,0,31,a\n")
    found = taskkit.check("rec_crnn.yml", "data", BRIEF)
    assert [p.count for p in found.problems if "scaled from 0..1023" in p.message] == [1, 1]
