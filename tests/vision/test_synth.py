import json
from pathlib import Path
from random import Random

import cv2
import numpy as np
import pytest
import shapely
from PIL import features

from taskkit import UserError
from taskkit_plugins.vision.synth.command import synth
from taskkit_plugins.vision.synth.fonts import load_fonts
from taskkit_plugins.vision.synth.pages import SyntheticPages
from taskkit_plugins.vision.synth.text import SyntheticText
from taskkit_plugins.vision.text import TEXTS


def font(name):
    return next(font for font in load_fonts() if Path(font.path).stem == name)


def drawn(dataset, count):
    rng = np.random.default_rng(0)
    return [dataset.draw(rng) for _ in range(count)]


@pytest.mark.parametrize("kind", [SyntheticText, SyntheticPages])
def test_numbered_samples_follow_the_seed(kind):
    first, again, other = (kind(seed=seed)[3]["image"] for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_training_never_draws_the_texts_that_evaluation_uses():
    dataset = SyntheticText(count=200, characters=list("abcd"), max_text_length=4)
    scored = {sample["label"] for sample in dataset if len(sample["label"]) >= 3}
    assert len(scored) > 20
    assert not scored & {sample["label"] for sample in drawn(dataset, 1000)}


def test_characters_that_no_font_has_are_named_and_never_drawn(caplog):
    dataset = SyntheticText(characters=list("aж中"), max_words=2)
    assert set("".join(sample["label"] for sample in drawn(dataset, 100))) == set("aж ")
    assert "中" in caplog.text


def test_a_word_is_drawn_only_in_a_font_that_has_it(tmp_path, caplog):
    (tmp_path / "words.txt").write_text("жук\n中文\n", encoding="utf-8")
    latin, both = font("cmr10"), font("DejaVuSans")
    writer = SyntheticText(
        fonts=[Path(latin.path), Path(both.path)], words=Path("words.txt")
    ).writer
    chosen = {(text, used.path) for text, used in (writer.word(Random(n)) for n in range(20))}
    assert chosen == {("жук", both.path)}
    assert "left out 1 word that no font can draw" in caplog.text
    with pytest.raises(UserError, match="none of its words"):
        SyntheticText(fonts=[Path(latin.path)], words=Path("words.txt"))


def test_a_missing_or_broken_font_is_refused(tmp_path):
    (tmp_path / "broken.ttf").write_text("no font")
    with pytest.raises(UserError, match="broken.ttf: not a usable font"):
        load_fonts([tmp_path])
    with pytest.raises(UserError, match="absent"):
        load_fonts([Path("absent")])


@pytest.mark.skipif(not features.check("raqm"), reason="Pillow cannot shape text here")
def test_hebrew_runs_right_to_left():
    # The first letter is a short stroke at the top, and the second reaches below the line.
    bottom_row = font("DejaVuSans").ink("יייק").mask[-1]
    assert np.flatnonzero(bottom_row).max() < len(bottom_row) / 2


def test_right_to_left_is_refused_where_pillow_cannot_shape_it(monkeypatch):
    monkeypatch.setattr(features, "check", lambda feature: False)
    with pytest.raises(UserError, match="FriBiDi"):
        SyntheticText(characters=list("אב"))


def test_page_boxes_are_apart_on_the_page_and_hold_all_the_ink(monkeypatch):
    blank = lambda self, random, paper: np.full((*self.size, 3), 255, np.uint8)  # noqa: E731
    monkeypatch.setattr(SyntheticPages, "_background", blank)
    for page in SyntheticPages(count=8, size=(160, 240), degrade=0, colour=False, max_angle=45):
        points = np.array([region["points"] for region in page["label"]])
        boxes = shapely.polygons(points)
        assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum())
        assert shapely.box(0, 0, 240, 160).covers(boxes).all()
        ys, xs = np.nonzero(page["image"][..., 0] < 200)
        assert shapely.contains_xy(shapely.union_all(boxes).buffer(1), xs, ys).all()
        assert all(shapely.contains_xy(box, xs, ys).any() for box in boxes)


@pytest.mark.parametrize("kind", ["words", "lines", "pages"])
def test_the_command_writes_a_folder_that_data_reads(tmp_path, kind):
    synth([kind, "--out", "out", "--count", "10", "--size", "160"])
    layout = TEXTS.find(tmp_path / "out", None, "regions" if kind == "pages" else "list")
    rows = [line.split("\t") for line in Path("out/train.txt").read_text("utf-8").splitlines()]
    assert set(layout.splits) == {"train", "val"}
    assert [cv2.imread(f"out/{name}").ndim for name, _ in rows] == [3] * 10
    if kind == "pages":
        assert json.loads(rows[0][1])[0].keys() == {"transcription", "points"}
    else:
        assert any(" " in label for _, label in rows) == (kind == "lines")


def test_the_command_never_overwrites(tmp_path):
    (tmp_path / "train.txt").write_text("mine")
    with pytest.raises(UserError, match="exists already"):
        synth(["words", "--out", "."])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
