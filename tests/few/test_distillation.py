import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit_plugins.vision.scenes import ShapeMasks
from tests.models import FRUGAL

STUDENT = {
    "_base_": "cls_resnet.yml",
    "Global": {"max_steps": 30, "image_size": 28, "eval_batch_step": 30},
    "Architecture": {"Backbone": {"name": "LeNet"}},
    "Optimizer": {"lr": {"learning_rate": 0.003}},
    "WithData": None,
}


@pytest.fixture
def teacher(photos, small):
    photos("taught", red=6, green=6, blue=6)
    order = {"Global.label_list": ["red", "green", "blue"], "Global.save_model_dir": "teacher"}
    return taskkit.train("cls_vit.yml", "taught", small | order)


def test_a_student_learns_a_class_that_only_the_teacher_shows_it(teacher, photos, caplog):
    photos("data/train", red=3, blue=3)
    photos("data/val", red=4, green=4, blue=4)
    photos("more", red=10, green=10, blue=10)
    shutil.copy("data/val/green/0.png", "more/leak.png")
    Path("more/broken.png").write_bytes(b"no image")
    keys = FRUGAL | {"Global.label_list": ["blue", "green", "red"], "Global.save_epoch_step": 5}

    def train(**more):
        return taskkit.train(STUDENT, "data", keys | more, teacher=teacher, unlabelled="more")

    run = train(**{"Train.loader.num_workers": 1})
    assert run.best == 1 and taskkit.train(STUDENT, "data", keys).scores["recall/green"] == 0
    assert "labelled data has them too: more/leak.png" in caplog.text.replace(f"{Path.cwd()}/", "")
    assert "In the unlabelled data: 1 x" in caplog.text

    middle = {"Global.checkpoints": run.folder / "iter_epoch_5"}
    ends = (load_file(each.folder / "latest.safetensors") for each in (run, train(**middle)))
    np.testing.assert_equal(*ends)
    Path("more/red/0.png").unlink()
    with pytest.raises(UserError, match=r"Methods data: it has changed \(36 samples then, 35"):
        train(**middle)
    shutil.rmtree(teacher.folder)
    assert taskkit.evaluate(run) == run.scores


def test_what_cannot_teach_is_refused(teacher, photos, capsys):
    photos("data", red=5, pink=5)
    cases = {
        "its classes are red, green, blue": ["cls_mv3.yml", "--teacher", "teacher"],
        "is a model for cls": ["det_db.yml", "--teacher", "teacher"],
        "Add --teacher MODEL": ["cls_vit.yml", "--unlabelled", "data"],
        "--teacher: ": ["cls_vit.yml", "--teacher", "nowhere"],
    }
    for message, arguments in cases.items():
        assert main(["train", "-c", *arguments]) == 2
        assert message in capsys.readouterr().err


def test_a_segmenter_learns_from_its_teachers_masks(learned):
    teacher, scenes = learned("seg_unet.yml"), ShapeMasks(150, 48, seed=5)
    Path("more").mkdir()
    for index in range(len(scenes)):
        cv2.imwrite(f"more/{index}.png", scenes[index]["image"])
    keys = teacher.overrides | {"Train.dataset.limit": 1, "Global.max_steps": 80}
    run = taskkit.train("seg_unet.yml", None, keys, teacher=teacher, unlabelled="more")
    assert run.best > max(0.5, teacher.scores["miou"] - 0.15)
    with pytest.raises(UserError, match="would change no label. Add --unlabelled"):
        taskkit.train("seg_unet.yml", None, keys, teacher=teacher)
