import json
import logging
import pickle
from pathlib import Path

import cv2
import lmdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit
from taskkit import BadSample, Context, UserError
from taskkit_plugins.rec.srn.codec import SRNRecResizeImg
from taskkit_plugins.vision.formats import QuotedList, SimpleDataSet
from taskkit_plugins.vision.formats.lmdb import LMDBDataSet
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.text import crops, find_text_data
from taskkit_plugins.vision.transforms import JitterBox, RecAug, RecResizeImg

WHITE = np.full((8, 20, 3), 255, np.uint8)


def context(mode="train", seed=0):
    return Context(np.random.default_rng(seed), mode)


def write_lmdb(folder, labels, count=None):
    Path(folder).mkdir(parents=True)
    with lmdb.open(str(folder)) as database, database.begin(write=True) as transaction:
        transaction.put(b"num-samples", b"%d" % (count or len(labels)))
        for number, label in enumerate(labels, 1):
            transaction.put(b"image-%09d" % number, cv2.imencode(".png", WHITE)[1].tobytes())
            transaction.put(b"label-%09d" % number, label.encode())


def test_lmdb_splits_follow_the_benchmarks_folders(tmp_path):
    write_lmdb("release/training/MJ/part", ["a", "é"])
    write_lmdb("release/training/ST", ["c"])
    write_lmdb("release/validation", ["d"])
    write_lmdb("release/evaluation/IC13", ["e"])
    splits = find_text_data(tmp_path).splits
    datasets = {name: LMDBDataSet(node["data_dir"]) for name, node in splits.items()}
    labels = {name: [sample["label"] for sample in data] for name, data in datasets.items()}
    assert labels == {"train": ["a", "é", "c"], "val": ["d"], "test": ["e"]}
    assert (decode(pickle.loads(pickle.dumps(datasets["train"]))[2]["image"]) == WHITE).all()


def test_a_damaged_lmdb_is_named(tmp_path):
    write_lmdb("short", ["a"], count=2)
    with pytest.raises(BadSample, match="short:2"):
        LMDBDataSet("short")[1]
    write_lmdb("cut", ["a"] * 500)
    file = tmp_path / "cut/data.mdb"
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(UserError, match="cut off"):
        LMDBDataSet("cut")
    with pytest.raises(UserError, match="no LMDB database"):
        LMDBDataSet("nowhere")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_icdar_word_lists_keep_their_quotes_and_commas(tmp_path, encoding):
    (tmp_path / "words").mkdir()
    cv2.imwrite("words/w.png", WHITE)
    lines = ['w.png, "\\"SALE\\""', 'w.png,"No. 5, High St"', 'w.png, "a\\\\b"']
    (tmp_path / "gt.txt").write_bytes("\r\n".join(lines).encode(encoding))
    node = find_text_data(tmp_path).splits["train"]
    samples = list(QuotedList(node["data_dir"], node["label_file_list"]))
    assert [sample["label"] for sample in samples] == ['"SALE"', "No. 5, High St", "a\\b"]
    assert samples[0]["image"].is_file()


def test_a_folder_without_labels_is_refused(tmp_path):
    cv2.imwrite("w.png", WHITE)
    with pytest.raises(UserError, match="found no text labels"):
        find_text_data(tmp_path)


def write_pages(names):
    page = np.zeros((40, 100, 3), np.uint8)
    page[10:20, 10:40], page[10:20, 50:70] = 100, 200
    regions = [
        {"transcription": text, "points": [[left, 10], [right, 10], [right, 20], [left, 20]]}
        for text, left, right in [("one", 10, 40), ("###", 0, 9), ("two", 50, 70), ("flat", 5, 5)]
    ]
    for number, name in enumerate(names):
        page[-1, -1] = number  # or they would be one entry in the cache
        cv2.imwrite(name, page)
    Path("train.txt").write_text("".join(f"{name}\t{json.dumps(regions)}\n" for name in names))
    return lambda: SimpleDataSet(".", "train.txt")


def test_a_detection_set_is_cropped_with_one_decode_per_page(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "taskkit")
    decoded = []
    monkeypatch.setattr(crops, "read_deep", lambda image: decoded.append(image) or decode(image))
    dataset = crops.TextCrops(write_pages(["p.png", "q.png"]))
    samples = [dataset[index] for index in (0, 2, 1, 3)]
    assert [sample["label"] for sample in samples] == ["one", "one", "two", "two"]
    assert np.array_equal(samples[2]["image"], np.full((10, 20, 3), 200))
    assert samples[3]["meta"]["source"] == "train.txt:2 region 3"
    assert len(decoded) == 2
    assert dataset.groups() == ["p.png", "p.png", "q.png", "q.png"]
    assert "2 x a region is don't-care" in caplog.text
    assert "2 x a polygon has no area" in caplog.text
    assert find_text_data(tmp_path).splits["train"]["name"] == "TextCrops"


def test_each_crop_of_a_missing_page_counts_as_unreadable():
    pages = write_pages(["p.png"])
    Path("p.png").unlink()
    dataset = crops.TextCrops(pages)
    assert len(dataset) == 2
    with pytest.raises(BadSample, match=r"train.txt:1 region 3.*missing"):
        dataset[1]


def test_resizing_keeps_proportions_and_pads_with_zero():
    image = RecResizeImg((3, 16, 64))({"image": WHITE}, context())["image"]
    assert image.shape == (3, 16, 64)
    assert np.allclose(image[..., :40], 1)
    assert not image[..., 40:].any()


def test_wide_lines_keep_their_width_alike_in_evaluation_and_prediction():
    def widths(mode, **options):
        resize = RecResizeImg((1, 32, 100), **options)
        lines = [{"image": np.zeros((32, width, 3), np.uint8)} for width in range(300, 2000, 7)]
        return [resize(line, context(mode))["image"].shape[2] for line in lines]

    assert widths("eval") == widths("predict")
    assert widths("eval", max_squeeze=3)[0] == widths("eval", fixed_shape=True)[0] == 100
    naturals = np.arange(300, 2000, 7)
    padding = widths("eval") - naturals
    assert (padding >= 0).all() and (padding < naturals / 4).all()
    padding = widths("predict", margin=16) - naturals
    assert (padding >= 16).all() and (padding < 32 + naturals / 16).all()
    assert len(set(widths("eval"))) <= 13
    assert set(widths("train")) == set(widths("eval", max_squeeze=None)) == {100}


def test_srn_images_fill_whole_squares_and_carry_the_masks():
    sample = SRNRecResizeImg((1, 64, 256), 2, 3)({"image": WHITE}, context())
    assert sample["image"].sum(axis=1)[0].nonzero()[0].tolist() == list(range(192))
    assert sample["encoder_word_pos"].shape == (256, 1)
    assert (sample["gsrm_slf_attn_bias1"][1] == 0).tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 70), st.integers(1, 300), st.sampled_from([RecAug(*[1] * 7), JitterBox()]))
def test_augmentation_follows_the_seed_and_leaves_its_input_alone(height, width, augment):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    image.flags.writeable = False
    first, again, other = (augment({"image": image}, context(seed=s))["image"] for s in (1, 1, 2))
    assert first.dtype == np.uint8
    assert first.ndim == 3
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_generated_training_text_follows_a_dictionary_file():
    Path("digits.txt").write_text("\n".join("0123456789"))
    overrides = {"Global.character_dict_path": "digits.txt", "Global.use_space_char": True}
    findings = taskkit.check("rec_crnn.yml", overrides=overrides | {"Global.max_steps": 1})
    assert findings.trial and not [p for p in findings.problems if "dictionary" in p.message]


def test_a_line_is_condensed_only_as_far_as_its_strokes_stay_apart():
    def filled(pitch, mode="predict"):
        line = np.full((48, 960, 3), 255, np.uint8)
        line[:, pitch // 2 :: pitch] = 0
        resized = RecResizeImg((3, 48, 1000), condense=0.6)({"image": line}, context(mode))
        return round(1000 * resized["valid_ratio"])

    assert [filled(40), filled(12), filled(8), filled(40, "train")] == [576, 769, 960, 960]
