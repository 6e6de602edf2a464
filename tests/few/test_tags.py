import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import taskkit
from taskkit.cli import main
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit.inference.scoring import Scorer, Tally
from taskkit_plugins.tags.labels import TagLabelEncode
from taskkit_plugins.tags.metric import average_precision
from taskkit_plugins.tags.postprocess import TagPostProcess
from taskkit_plugins.tags.report import TagReviewer

TINY = {"model": "tiny", "pretrained": None}
BOTH, CAT, DOG, NONE = {"cat", "dog"}, {"cat"}, {"dog"}, set()
FILES = {
    "commas": ("train.txt", "a/0.png\tcat, dog\na/1.png\tcat\na/2.png\tdog\na/3.png\t\n"),
    "bars": ("train.txt", "a/0.png cat|dog\na/1.png cat\na/2.png dog\na/3.png []\n"),
    "spaces": ("train.txt", "a/0.png\tcat dog\na/1.png\tcat\na/2.png\tdog\na/3.png\t\n"),
    "a row of bits": ("train.txt", "a/0.png\t1,1\na/1.png\t1,0\na/2.png\t0,1\na/3.png\t0,0\n"),
    "spaced bits": ("train.txt", "a/0.png 1 1\na/1.png 1 0\na/2.png 0 1\na/3.png 0 0\n"),
    "a column each": ("t.csv", "image;cat;dog\na/0.png;1;1\na/1.png;1;0\na/2.png;0;1\na/3.png;0;0"),
    "a cell": ("t.csv", 'image,tags\na/0.png,"cat,dog"\na/1.png,cat\na/2.png,dog\na/3.png,'),
    "Python's lists": (
        "t.csv",
        "image,labels\na/0.png,\"['cat', 'dog']\"\na/1.png,['cat']\na/2.png,['dog']\na/3.png,[]",
    ),
    "full-width": ("train.txt", "a/0.png\tcat，dog\na/1.png\tcat\na/2.png\tdog\na/3.png\t\n"),
    "float bits": ("train.txt", "a/0.png\t1.0,1.0\na/1.png\t1.0,0.0\na/2.png\t0,1\na/3.png\t\n"),
    "ticks": ("t.csv", "image,cat,dog,fox\na/0.png,x,x,\na/1.png,x,,\na/2.png,,x,\na/3.png,,,"),
    "words": ("t.csv", "image,cat,dog\na/0.png,TRUE,yes\na/1.png,1,no\na/2.png,0,1\na/3.png,0,0"),
    "NumPy's": ("t.csv", "id,by,tags\n0,a,['cat' 'dog']\n1,b,{'cat'}\n2,c,['dog']\n3,d,[]"),
    "JSON bits": (
        "metadata.jsonl",
        "\n".join(
            json.dumps({"file_name": f"a/{at}.png", "labels": row})
            for at, row in enumerate([[1, 1], [1, 0], [0, 1], [0, 0]])
        ),
    ),
    "a row each": (
        "t.csv",
        "image,label\na/0.png,cat\na/1.png,cat\na/0.png,dog\na/2.png,dog\na/3.png,",
    ),
    "JSON lines": (
        "metadata.jsonl",
        "\n".join(
            json.dumps({"file_name": f"a/{at}.png", "labels": sorted(tags)})
            for at, tags in enumerate([BOTH, CAT, DOG, NONE])
        ),
    ),
}


def read(**settings):
    overrides = {"Eval": None} | {f"Global.{key}": value for key, value in settings.items()}
    job = resolve(read_config("tags_vit.yml")[0], "data", overrides).with_derived()
    encoder, samples = TagLabelEncode(**job.derived), job.train.samples
    rows = (encoder.row(samples.get(index)) for index in samples.indices())
    return [{name for name, has in zip(encoder.names, row, strict=True) if has} for row in rows]


@pytest.mark.parametrize("form", FILES)
def test_every_way_of_writing_tags_gives_the_same(photos, form):
    (photos("data", a=4) / FILES[form][0]).write_text(FILES[form][1])
    assert read(**{"label_list": ["cat", "dog"]} if "bits" in form else {}) == [
        BOTH,
        CAT,
        DOG,
        NONE,
    ]


@pytest.mark.parametrize(
    ("name", "top", "gap", "none"),
    [
        ("train.txt", "", "\t", ""),
        ("train.txt", "", " ", "[]"),
        ("t.csv", "image,tags\n", ",", ""),
        ("t.csv", "", ",", ""),
    ],
)
def test_most_images_may_have_no_tag(photos, name, top, gap, none):
    lines = (f"a/{at}.png{gap}{'cat|dog' if at == 3 else none}\n" for at in range(5))
    (photos("data", a=5) / name).write_text(top + "".join(lines))
    assert read() == [NONE, NONE, NONE, BOTH, NONE]


def test_a_heading_is_one_tag(photos):
    table = 'image,stop sign,"car, red"\na/0.png,1,0\na/1.png,0,1\n'
    (photos("data", a=2) / "t.csv").write_text(table)
    assert read() == [{"stop sign"}, {"car, red"}]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train.txt", "a/0.png\t1,1,0\na/1.png\t0,1,0\na/2.png\t1,0", "train.txt:3: a row needs"),
        ("train.txt", "a/0.png\t1,1,0\na/1.png\t0,1,0\na/2.png\t1,2,0", "train.txt:3: a row needs"),
        ("train.txt", "a/0.png\t1,-1\na/1.png\t-1,1\na/2.png\t1,1", "only tags are -1, 1"),
        ("t.csv", "image,cat,dog\na/0.png,1,0\na/1.png,1,\na/2.png,0,1", "1.png has '' under dog"),
    ],
)
def test_a_faulty_row_of_bits_is_named(photos, name, text, message):
    (photos("data", a=3) / name).write_text(text)
    with pytest.raises((taskkit.UserError, taskkit.BadSample), match=message):
        read()


def test_spaces_part_tags_only_with_a_warning(photos, caplog):
    listed = photos("data", a=2) / "train.txt"
    listed.write_text("a/0.png\tstop sign, car\na/1.png\tstop sign\n")
    assert read() == [{"stop sign", "car"}, {"stop sign"}] and "Spaces" not in caplog.text
    listed.write_text("a/0.png\tcar\na/1.png\tstop sign\n")
    assert read(label_list=["car", "stop sign"]) == [{"car"}, {"stop sign"}]
    assert read() == [{"car"}, {"stop", "sign"}] and "Global.label_list" in caplog.text


def test_a_list_with_a_line_for_each_tag_is_refused(photos):
    (photos("data", a=2) / "train.txt").write_text("a/0.png\tcat\na/1.png\tcat\na/0.png\tdog\n")
    with pytest.raises(taskkit.UserError, match="train.txt:3: 0.png is listed again"):
        taskkit.train("tags_vit.yml", "data", {"Eval": None, "Architecture.Backbone": TINY})


def test_average_precision_is_scikit_learns_also_with_ties():
    rng = np.random.default_rng(0)
    for _ in range(30):
        scores, truth = rng.integers(0, 8, 20), np.append(rng.random(19) < 0.4, True)
        expected = average_precision_score(truth, scores)
        assert average_precision(scores, truth) == pytest.approx(expected)


def test_few_images_give_a_wide_interval_though_each_alone_scores_1():
    scorer = Scorer(resolve(read_config("tags_vit.yml")[0], None, {}).with_derived())
    tags, tally = len(scorer.metric.classes), Tally()
    for at, has in enumerate([0, 0, 0, 1, 0, 1, 1, 0, 1, 1]):
        outputs, batch = {"probs": np.full((1, tags), at / 10)}, {"label": np.full((1, tags), has)}
        sums = scorer.measure(outputs, batch)
        tally.add(Tally(1, sums, {at: sums}))
    low, high = scorer._interval(score := scorer.summarize(tally.sums)["map"], tally)
    assert score == pytest.approx(0.853, abs=1e-3) and low < 0.5 and high > 0.95


def test_a_threshold_is_chosen_only_for_a_tag_with_enough_examples():
    truth = np.array([[1, 0]] * 6 + [[0, 1]] * 2 + [[0, 0]] * 4)
    process = TagPostProcess(["common", "rare"])
    sums = process.calibration_sums({"probs": 0.1 + 0.21 * truth}, {"label": truth})
    assert process.calibrate(sums) == {"tag_thresholds": [0.3, 0.5]}


@pytest.mark.slow
def test_from_a_list_to_a_report_and_labels_that_read_back(photos, small, capsys):
    names = ["grey", "red", "blue", "red_blue", "red_green", "green_blue"]
    photos("data", **dict.fromkeys(names, 8))
    for split, numbers in {"train": range(4), "val": range(4, 8)}.items():
        tags = {name: name.replace("grey", "").replace("_", ", ") for name in names}
        lines = (f"{name}/{at}.png\t{tags[name]}\n" for name in names for at in numbers)
        Path(f"data/{split}.txt").write_text("".join(lines))
    run = taskkit.train("tags_vit.yml", "data", small)
    scores = taskkit.evaluate(run, report="report.html")
    assert (scores["map"], scores["micro_f1"]) == (1, 1) and scores["chance_map"] < 0.5
    assert len(taskkit.load(run).derived["tag_thresholds"]) == 3
    assert "Thresholds" in Path("report.html").read_text()
    pictures = ["data/red_blue/7.png", "data/grey/6.png"]
    assert main(["predict", str(run.folder), *pictures, "--labels", "new", "--draw", "drawn"]) == 0
    assert capsys.readouterr().out.endswith("no tags\n")
    assert taskkit.evaluate(run, data="new")["micro_f1"] == 1


def test_a_report_takes_a_post_processor_without_thresholds():
    assert TagReviewer(None, object(), None, {"classes": ["red"]}).sections(Counter()) == []
