"""Tar shards give what the same samples give as loose files."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import taskkit
from taskkit import UserError
from taskkit_plugins.vision.formats import tar_index
from taskkit_plugins.vision.formats.shards import ClassShards
from tests.inputs.conftest import NAMES, QUAD, encoded, labelme, masks

LABELS = {
    "cls list": ("cls", lambda name: f"\ufeff{name}\r\n"),
    "rec list": ("txt", lambda name: name),
    "det list": ("json", lambda name: json.dumps([{"transcription": name, "points": QUAD}])),
    "objdet labelme": ("JSON", lambda name: labelme(name, "a.png")),
    "seg labelme": ("json", lambda name: labelme(name, "a.png")),
    "seg folders": ("seg.png", lambda _: masks(["a"])["masks/a.png"]),
}


def write_shard(path, files):
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def colours(start, stop):
    pictures = [encoded(np.full((16, 16, 3), colour, np.uint8)) for colour in np.eye(3) * 255]
    labelled = ({f"{n}.png": pictures[n % 3], f"{n}.cls": str(n % 3)} for n in range(start, stop))
    return {name: content for files in labelled for name, content in files.items()}


@pytest.mark.parametrize("layout", LABELS)
def test_each_task_reads_what_it_does_from_loose_files(make_data, layout):
    data, (suffix, label) = make_data(layout), LABELS[layout]
    loose = data.read()
    Path("data").rename("loose")
    order = [
        next(n for n in range(4) if (data.pixels[n][..., ::-1] == i).all()) for i in loose.images
    ]
    for number, part in enumerate((order[:3], order[3:])):
        files = {f"图/{n}.png": encoded(data.pixels[n]) for n in part}
        files |= {f"图/{n}.{suffix}": label(NAMES[n]) for n in part}
        write_shard(f"data/shard-{number}.tar", files)
    data.write({name: text for name, text in data.files.items() if name == "labels.txt"})
    packed = data.read()
    assert packed.derived == loose.derived
    np.testing.assert_equal(packed.arrays, loose.arrays)


@pytest.mark.slow
def test_a_run_on_shards_learns_and_indexes_each_only_once(monkeypatch, caplog):
    for name, span in {"train-0": (0, 20), "train-1": (20, 45), "val-0": (45, 60)}.items():
        write_shard(f"data/{name}.tar", colours(*span))
    small = {"Architecture.Backbone.stages": 2, "Global.image_size": 16, "Global.max_steps": 30}
    run = taskkit.train("cls_resnet.yml", "data", small | {"Train.loader.num_workers": 1})
    assert run.best == 1 and "train, 2 shards; val, 1 shard" in caplog.text
    with monkeypatch.context() as patch:
        patch.setattr(tar_index, "_scan", None)
        assert taskkit.evaluate(run, split="train")["samples"] == 45

    write_shard("data/train-1.tar", colours(20, 45) | {"20.png": colours(0, 1)["0.png"]})
    with pytest.raises(UserError, match=r"1 edit since the save: .*train-1.tar"):
        taskkit.train("cls_resnet.yml", "data", small, resume=True)


def test_faulty_samples_and_unused_files_are_named(caplog):
    files = colours(0, 4) | {"1.jpg": b"", "2.cls": b"\xff", "3.depth.npy": b"", "4.cls": "0"}
    write_shard("data/a.tar", files)
    shards = ClassShards("data")
    assert "end in depth.npy" in caplog.text and shards.classes == ["0", "1"]
    for index, fault in (1, "more than one image"), (2, "a label is not as"), (4, "has no image"):
        with pytest.raises(taskkit.BadSample, match=f"a.tar: {index}: .*{fault}"):
            shards[index]


@pytest.mark.parametrize("length", [2048, 2100, 2600, 4096])
def test_a_shard_that_is_cut_off_is_refused(length):
    write_shard(shard := Path("data/a.tar"), colours(0, 9))
    shard.write_bytes(shard.read_bytes()[:length])
    with pytest.raises(UserError, match="a.tar: not a readable tar file"):
        ClassShards("data")
