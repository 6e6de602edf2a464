"""`taskkit check` on each of the image tasks."""

import shutil
from pathlib import Path

import cv2
import pytest

import taskkit
from taskkit.cli import main

BRIEF = ["Global.max_steps=1", "Train.loader.batch_size_per_card=2", "Train.loader.num_workers=0"]
OFFLINE = ["Architecture.Backbone.pretrained=null", "Architecture.Backbone.frozen_stages=0"]
EACH = dict.fromkeys(["狗", "cat", "bird", "cow"], 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "overrides", "counts"),
    [
        ("det icdar", [], {"text regions": 4, "don't-care regions": 0, "images without text": 0}),
        ("rec words", [], {"characters": 11}),
        ("cls list", [*OFFLINE, "Global.image_size=32"], EACH),
        ("seg folders", [*OFFLINE, "Global.short_side=32"], dict.fromkeys(EACH, 4)),
        ("objdet voc", [*OFFLINE, "Global.image_size=64"], EACH),
    ],
)
def test_counts_duplicates_and_the_sheet(make_data, layout, overrides, counts):
    data = make_data(layout)
    shutil.copytree("data", "both/train")
    shutil.copytree("data", "both/val")
    for path in data.paths[1:]:
        Path("both/val", path).write_bytes(cv2.imencode(".png", data.pixels[1] // 2)[1].tobytes())
    cv2.imwrite("both/val/img/a.png", data.pixels[0][..., ::-1], [cv2.IMWRITE_PNG_COMPRESSION, 0])
    found = taskkit.check(data.config, "both", BRIEF + overrides)
    assert found.samples == {"train": 4, "val": 4} and found.counts["train"] == counts
    tiny, duplicate = found.problems
    assert tiny.message.startswith("Validation has only 4 samples")
    assert duplicate.count == 1 and "both train and val" in duplicate.message
    assert list(Path("output").iterdir()) == [Path(found.sheet)]
    assert cv2.imread(found.sheet).std() > 20 and found.trial["loss"] > 0


def test_a_fault_is_counted_once_and_labels_stay_text(make_data, capsys):
    data = make_data("objdet voc")
    voc = data.files["xml/a.xml"].replace("狗", "[red]&lt;script>")
    data.write({"xml/a.xml": voc, "xml/b.xml": voc.replace("28", "4"), "xml/d.xml": "<annotation"})
    Path("data/img/图 (2).JPG").write_bytes(b"")
    assert main(["check", "-c", data.config, "--data", "data", "-o", *OFFLINE, "Eval=null"]) == 2
    said = capsys.readouterr().out
    assert said.count("zero area") == 1 and "1 x a box has zero area" in said
    assert "[red]<script>" in said and "2 of 4 train samples are faulty" in said


def test_generated_data_has_no_false_duplicates_or_partial_counts():
    found = taskkit.check("rec_crnn.yml", overrides=BRIEF)
    assert (found.problems, found.counts) == ([], {}) and found.sheet


def test_every_refused_mask_is_counted(make_data):
    data = make_data("seg folders")
    for name in "ab":
        cv2.imwrite(f"data/masks/{name}.png", cv2.imread("data/masks/d.png", 0)[:9])
    [error] = taskkit.check(data.config, "data", [*OFFLINE, "Eval=null"]).errors
    assert error.count == 2 and "a.png is 32x9" in error.places[0]


@pytest.mark.slow
@pytest.mark.parametrize("config", ["det_db", "rec_crnn", "cls_resnet", "objdet_yolov3"])
def test_a_sample_without_its_image_is_refused(config):
    labels = ["a", "b"] if config != "objdet_yolov3" else [{"boxes": [], "names": []}] * 2
    samples = [{"img": "a.png", "label": label} for label in labels]
    with pytest.raises(taskkit.UserError, match="`image` is missing .*img, label"):
        taskkit.train(f"{config}.yml", samples, overrides={"WithData": None})
