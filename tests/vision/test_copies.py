"""Copies stay on one side of a held-out split, and `check` finds those that are in two splits."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import taskkit
from taskkit import Task
from taskkit_plugins.vision import ImageTask, scene

BRIEF = ["Global.max_steps=1", "Train.loader.batch_size_per_card=2", "Train.loader.num_workers=0"]


def picture(seed):
    return Image.fromarray(scene(np.random.default_rng(seed), (64, 96)).image)


def listed(name, files):
    Path("data").mkdir(exist_ok=True)
    for file, image in files.items():
        image.save(f"data/{file}")
    Path(f"data/{name}.txt").write_text("".join(f"{file}\ta\n" for file in files))


def augmented():
    listed("train", {f"p{at // 3}_png.rf.{at:032x}.png": picture(at) for at in range(12)})


@pytest.mark.parametrize(
    ("names", "held"),
    [
        (["{}.png", "{} - Copy.png", "{} (1).png"], 3),
        (["{} (1).png", "{} (2).png", "{} (3).png"], 1),
    ],
)
def test_copies_are_held_out_together_and_numbered_images_are_not(names, held):
    listed("train", {names[at % 3].format(at // 3): picture(at) for at in range(12)})
    found = taskkit.check("rec_crnn.yml", "data", BRIEF)
    assert found.samples == {"train": 12 - held, "val": held}


@pytest.mark.slow
def test_equal_files_are_held_out_together_and_an_edit_is_noticed(caplog):
    listed("train", {f"{at}.png": picture(at // 3) for at in range(12)})
    run = taskkit.train("rec_crnn.yml", "data", overrides=BRIEF)
    assert run.scores["samples"] == taskkit.evaluate(run)["samples"] == 3
    assert "has changed" not in caplog.text
    listed("train", {f"{at}.png": picture(at) for at in range(12)})
    taskkit.evaluate(run)
    assert "has changed since training" in caplog.text
    with pytest.raises(taskkit.UserError, match="held_out"):
        taskkit.train("rec_crnn.yml", "data", overrides=[*BRIEF, "Global.max_steps=2"], resume=True)


@pytest.mark.parametrize(("finder", "held"), [(Task, 1), (ImageTask, 3)])
def test_a_run_keeps_the_split_that_it_started_with(monkeypatch, finder, held):
    augmented()
    with monkeypatch.context() as earlier:
        earlier.setattr(ImageTask, "find_copies", finder.find_copies)
        taskkit.train("rec_crnn.yml", "data", overrides=BRIEF)
    longer = [*BRIEF, "Global.max_steps=2"]
    run = taskkit.train("rec_crnn.yml", "data", overrides=longer, resume=True)
    assert (run.step, run.scores["samples"]) == (2, held)
    shutil.move("data", "moved")
    assert taskkit.evaluate(run, data="moved")["samples"] == held


def test_check_finds_resized_and_recompressed_copies_but_no_similar_image():
    listed("train", {f"{at}.png": picture(at) for at in range(30)})
    edited = picture(2)
    edited.paste((255, 255, 255), (40, 30, 44, 34))
    edited.paste((0, 0, 0), (50, 30, 54, 34))
    val = {"a.jpg": picture(0), "b.png": picture(1).resize((60, 40)), "c.png": edited}
    next_frame = picture(3).point(lambda level: level + 1)
    listed("val", val | {"d.png": picture(99), "e.png": next_frame})
    found = taskkit.check("rec_crnn.yml", "data", [*BRIEF, "Train.loader.num_workers=1"])
    [near] = [problem for problem in found.problems if "duplicate" in problem.message]
    assert near.places == ["train.txt:1 ~ val.txt:1", "train.txt:2 ~ val.txt:2"]
