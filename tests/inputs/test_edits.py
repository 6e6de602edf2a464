"""Files that are edited before a resume are named, in every layout."""

import os
import shutil
from pathlib import Path

import lmdb
import numpy as np
import pytest

import taskkit
from taskkit import UserError
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit.data import watch
from tests.inputs.conftest import encoded

BLACK = encoded(np.zeros((24, 32, 3), np.uint8))


def watched(config, folder="data"):
    job = resolve(read_config(config)[0], folder, {"Eval": None})
    return watch.Watched(job.train.samples.whole)


def test_an_edited_image_is_named_and_a_copied_folder_is_not(data):
    then = watched(data.config).record
    shutil.copytree("data", "copy", copy_function=shutil.copyfile)
    assert watched(data.config, "copy").changed_since(then) == ([], [])
    data.write({"img/b.png": encoded(data.pixels[1][::-1])})
    [name], _ = watched(data.config).changed_since(then)
    assert "img/b.png" in name


@pytest.mark.parametrize(
    ("layout", "file"),
    [("seg folders", "masks/b.png"), ("seg list", "m/1.png"), ("objdet coco", "gt.json")],
)
def test_an_edited_mask_or_coco_file_is_named(make_data, layout, file):
    data = make_data(layout)
    then = watched(data.config).record
    mask = encoded(np.zeros((24, 32), np.uint8))
    data.write({file: data.texts[file].replace("24", "23") if file in data.texts else mask})
    [name], _ = watched(data.config).changed_since(then)
    assert file in name


def test_an_edited_database_is_named():
    def write(folder, text):
        with lmdb.open(folder) as database, database.begin(write=True) as entries:
            entries.put(b"num-samples", b"1")
            entries.put(b"image-000000001", BLACK)
            entries.put(b"label-000000001", text)

    write("data", b"cat")
    write("edited", b"cot")
    [name], _ = watched("rec_crnn.yml", "edited").changed_since(watched("rec_crnn.yml").record)
    assert name.endswith("data.mdb")


def test_past_the_limit_of_checksums_a_new_time_is_only_a_doubt(make_data, monkeypatch):
    data = make_data("cls list")
    monkeypatch.setattr(watch, "_MOST_READ", 0)
    then = watched(data.config).record
    os.utime("data/img/a.png", (1, 1))
    data.write({"img/b.png": BLACK})
    edited, touched = watched(data.config).changed_since(then)
    assert [Path(name).name for name in edited + touched] == ["b.png", "a.png"]


def test_a_resume_stops_at_an_edit_unless_told_to_go_on(make_data, caplog):
    data = make_data("cls list")
    small = {"Architecture.Backbone.stages": 2, "Global.image_size": 16, "Eval": None}
    taskkit.train(data.config, "data", small | {"Global.max_steps": 1})
    data.write({"img/b.png": BLACK})
    small["Global.max_steps"] = 2
    with pytest.raises(UserError, match=r"(?s)1 edit since the save: .*b.png.*edited_data=true"):
        taskkit.train(data.config, "data", small, resume=True)
    small["Global.resume_on_edited_data"] = True
    assert taskkit.train(data.config, "data", small, resume=True).step == 2
    assert "b.png" in caplog.text
    data.write({"img/a.png": BLACK})
    with pytest.raises(UserError, match=r"1 edit since the save: .*a.png"):
        taskkit.train("output/cls_resnet/config.yml", resume=True)


def test_a_coco_file_over_the_limit_is_refused_by_its_size_and_beginning(make_data, monkeypatch):
    data = make_data("objdet coco")
    os.truncate("data/gt.json", 3 << 30)  # sparse
    monkeypatch.setattr("taskkit_plugins.vision.formats.document.mmap", None)
    with pytest.raises(UserError, match="gt.json: over the limit of 2,048 MB"):
        data.read()
