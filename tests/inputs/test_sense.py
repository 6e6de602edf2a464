"""Labels that can be read but make little sense, and honest ones that resemble them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import taskkit
from taskkit import Problems
from taskkit.cli import main
from taskkit_plugins.vision.labels import Texts, check_tag_lists

BRIEF = ["Global.max_steps=1", "Train.loader.batch_size_per_card=2", "Train.loader.num_workers=0"]
OFFLINE = [*BRIEF, "Architecture.Backbone.pretrained=null", "Architecture.Backbone.frozen_stages=0"]
WORDS = ["harbour", "Lane", "of", "QUIET", "mill", "Total", "ferry", "ash"]
LENET = "_base_: cls_resnet.yml\nArchitecture: {Backbone: {name: LeNet}}\n"


def save(path, pixels=None):
    path = Path("data", path)
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(os.fsencode(path))).integers(0, 256, (32, 48, 3), np.uint8)
    Image.fromarray(noise if pixels is None else pixels).save(path)


def listed(labels, name="train", gap="\t"):
    for at in range(len(labels)):
        save(f"img/{name}{at}.png")
    lines = [f"img/{name}{at}.png{gap}{label}\n" for at, label in enumerate(labels)]
    Path(f"data/{name}.txt").write_text("".join(lines))


def coco(name, crowds):
    """Every image has a jar and a fern, and the first `crowds` ferns are crowds."""
    for at in range(10):
        save(f"images/{name}/{at}.png")
    boxes = [
        {"image_id": at, "category_id": kind, "bbox": [20 * kind, 4, 18, 20]}
        | {"iscrowd": int(kind and at < crowds)}
        for at in range(10)
        for kind in (0, 1)
    ]
    images = [{"id": at, "file_name": f"images/{name}/{at}.png"} for at in range(10)]
    categories = [{"id": 0, "name": "jar"}, {"id": 1, "name": "fern"}]
    document = {"images": images, "annotations": boxes, "categories": categories}
    Path(f"data/{name}.json").write_text(json.dumps(document))


def saying(found, phrase):
    return [problem for problem in found.problems if phrase in problem.message]


def doubts(texts):
    tally, problems = Texts(), Problems()
    for at, text in enumerate(texts):
        tally.add(text, f"line {at}")
    tally.report(problems)
    return problems.lines()


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (["word"] * 19 + ["ash"], "19 x a text is 'word'"),
        (["todo"] * 4 + WORDS, "4 x a text is 'todo'"),
        (["TEMPORARY", *WORDS], "1 x a text is 'TEMPORARY'"),
        ([f'"{word}"' for word in WORDS], """8 x a text begins with '"' and ends with '"'"""),
        ([f"'{number}'" for number in range(20)], "20 x a text begins with"),
        ([f"Latin,{word}" for word in WORDS], "begins with 'Latin,'"),
        ([f"{word}</s>" for word in WORDS], "ends with '</s>'"),
        ([f"{number}," for number in range(20)], "ends with ','"),
        ([f"{word} 1 {word.lower()}" for word in WORDS], "8 x a text seems to run on"),
        ([f"{word} 0.9{at}" for at, word in enumerate(WORDS)], "further columns"),
        ([f"{word} {at} 4 80 2{at}" for at, word in enumerate(WORDS)], "further columns"),
    ],
)
def test_doubtful_texts(texts, said):
    [line] = doubts(texts)
    assert said in line


@pytest.mark.parametrize(
    "texts",
    [
        WORDS,
        ["yes"] * 30 + ["no"] * 10,
        ["TEMPORARY", *WORDS * 200],
        list("0123456789") * 9,
        [f"{number:08}" for number in range(300)],
        [f"皖A·{number}K7" for number in range(100, 140)],
        [f"KA 01 AB {number}" for number in range(1000, 1040)],
        [f"2031-05-{day:02}" for day in range(1, 29)],
        [f"May {day}, 2031" for day in range(1, 29)],
        [f"${number}.00" for number in range(40)],
        [f"Tel 01 23 45 {number}" for number in range(40)],
        [f"{word} Street {at + 2}" for at, word in enumerate(WORDS)],
        [f"{word} is here{'!' * (at % 2)}." for at, word in enumerate(WORDS)],
        ["able", "about", "above", "absent", "abbey"],
    ],
)
def test_honest_texts(texts):
    assert not doubts(texts)


@pytest.mark.parametrize(
    ("names", "lists"),
    [
        (["1,0,0", "0,1,1", "1,1,0"], 3),
        (["1 0 0", "0 1 1"], 2),
        (["cat", "dog", "cat;dog"], 1),
        (["['sea', 'sky']", "['sea']", "['sky', 'sun']", "['sun']"], 2),
        (["cat", "dog", "bird", "cat dog"], 1),
        (["clear wood", "clear wood river", "haze wood"], 1),
        (["red apple", "green apple", "red pear", "green pear"], 0),
        (["mask", "no_mask", "helmet", "no_helmet"], 0),
        (["Lyon, France", "Nice, France", "Bonn, Germany"], 0),
        (["C", "C++", "0", "90", "t-shirt", "shirt"], 0),
    ],
)
def test_class_names_that_are_lists_of_tags(names, lists):
    check_tag_lists(names, problems := Problems())
    assert sum(cause.count for cause in problems.causes.values()) == lists


def test_check_and_train_both_warn_and_only_once(caplog):
    listed([f"{word} 1 {word}" for word in WORDS], gap=" ")
    overrides = [*BRIEF, "Global.character_dict_path=null"]
    found = taskkit.check("rec_crnn.yml", "data", overrides)
    taskkit.train("rec_crnn.yml", "data", overrides)
    for phrase in "further columns", "Validation has only 1 sample,", "has capitals (":
        assert len(saying(found, phrase)) == caplog.text.count(phrase) == 1


def test_characters_that_fine_tuning_loses_are_named(caplog):
    listed(["abc", "xyz"])
    first = taskkit.train("rec_crnn.yml", "data", [*BRIEF, "Eval=null"])
    listed(["abc", "abz"])
    start, shrink = f"Global.pretrained_model={first.folder}", "Global.shrink_dictionary=true"
    taskkit.train("rec_crnn.yml", "data", [*BRIEF, "Eval=null", start, shrink])
    assert "lacks 2 characters of the weights'" in caplog.text and ": 'x', 'y'." in caplog.text


def test_classes_that_are_missing_rare_or_contradictory(caplog):
    Path("lenet.yml").write_text(LENET)
    listed(["moth"] * 21 + ["wasp"])
    listed(["moth"] * 10, "val")
    Path("data/train.txt").write_text(
        Path("data/train.txt").read_text() + "img/train21.png\tmoth\n"
    )
    overrides = [*BRIEF, "Global.label_list=[moth, wasp, gnat]"]
    found = taskkit.check("lenet.yml", "data", overrides)
    assert [(problem.split, problem.places) for problem in found.problems] == [
        ("train", ["train.txt:22 (wasp) = train.txt:23 (moth)"]),
        ("train", ["wasp (1)"]),
        ("train", ["gnat"]),
        ("val", ["wasp", "gnat"]),
    ]
    assert saying(found, "tags_vit.yml") and saying(found, "1/20 as many images as moth (22)")
    taskkit.train("lenet.yml", "data", overrides)
    assert "Not scored, as this data has none to find: wasp, gnat" in caplog.text


@pytest.mark.parametrize(
    ("values", "ids"),
    [
        ([range(end) for end in (3, 4, 6, 7)], True),
        ([[0, *range(start, start + 3)] for start in (1, 4, 7, 10)], True),
        ([range(6), [0, 1, 3], [0, 2, 5], range(3)], False),
    ],
)
def test_masks_of_instance_ids(values, ids):
    for at, some in enumerate(values):
        save(f"images/{at}.png")
        save(f"masks/{at}.png", np.resize(np.array(some, np.uint8), (32, 48)))
    overrides = [*OFFLINE, "Global.short_side=32", "Eval=null"]
    assert bool(saying(taskkit.check("seg_unet.yml", "data", overrides), "instance ids")) == ids


@pytest.mark.slow
def test_crowds_are_counted_apart_and_can_be_learned(caplog):
    coco("train", crowds=6)
    coco("val", crowds=10)
    overrides = [*OFFLINE, "Global.image_size=64"]
    found = taskkit.check("objdet_yolov3.yml", "data", overrides)
    assert found.counts["train"] == {"jar": 10, "fern": 4, "fern (crowds)": 6}
    assert [problem.places for problem in found.problems] == [
        ["fern (6 of 10)"],
        ["fern (10 of 10)"],
    ]
    run = taskkit.train("objdet_yolov3.yml", "data", overrides)
    assert "ap/fern" not in run.scores and "has none to find: fern" in caplog.text
    assert "ap/fern" in taskkit.evaluate(run, overrides=["Global.learn_crowds=true"])
    found = taskkit.check("objdet_yolov3.yml", "data", [*overrides, "Global.learn_crowds=true"])
    assert not found.problems and found.counts["val"] == {"jar": 10, "fern": 10}


def test_text_detection_counts_crowds():
    coco("train", crowds=10)
    found = taskkit.check("det_db.yml", "data", [*BRIEF, "Eval=null"])
    assert found.counts["train"]["crowds and difficult regions"] == 10
    assert [problem.count for problem in saying(found, "marked as a crowd")] == [10]


@pytest.mark.slow
def test_names_that_are_not_utf_8(capsys):
    folder, cafe = os.fsdecode(b"donn\xe9es"), os.fsdecode(b"caf\xe9")
    for at in range(6):
        save(f"{cafe}/{cafe}{at}.png")
        save(f"tea/{at}.png")
    Path("data").rename(folder)
    Path("lenet.yml").write_text(LENET)
    start = ["-c", "lenet.yml", "--data", folder, "-o", *BRIEF, f"Global.save_model_dir={cafe}"]
    assert main(["check", *start]) == main(["train", *start]) == 0
    assert main(["train", "-c", f"{cafe}/config.yml", "--resume", "-o", "Global.max_steps=2"]) == 0
    assert "caf\\xe9: this name is not UTF-8" in Path(cafe, "train.log").read_text()
    scores = taskkit.evaluate(cafe, split="train", report="r.html", details="d.jsonl")
    assert "recall/café" in scores and "café" in Path("r.html").read_text()
    capsys.readouterr()
    assert main(["predict", cafe, folder, "--draw", "drawn", "--labels", "new"]) == 0
    assert "caf\\xe90.png\t" in capsys.readouterr().out
    assert taskkit.evaluate(cafe, data="new", split="train")["acc"] == 1


@pytest.mark.parametrize(
    ("label", "cause"),
    [
        ('[{"transcription": "", "points": [[1,1],[30,1],[30,9],[1,9]]}]', "has no text"),
        ("ash", "truncated"),
    ],
)
def test_a_refusal_prints_once(capsys, label, cause):
    listed([label] * 4)
    if cause == "truncated":
        listed(["ash"], "val")
        for path in sorted(Path("data/img").iterdir())[:2]:
            path.write_bytes(path.read_bytes()[:200])
    assert main(["check", "-c", "rec_crnn.yml", "--data", "data"]) == 2
    assert "".join(capsys.readouterr()).count(cause) == 1
