import shutil
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit_plugins.cls import Classification
from taskkit_plugins.cls.network import ClsLoss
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
    Path("data/train/red/cut.png").write_bytes(b"no image")
    Path("more/broken.png").write_bytes(b"no image")
    keys = FRUGAL | {"Global.label_list": ["blue", "green", "red"], "Global.save_epoch_step": 5}

    def train(**more):
        return taskkit.train(STUDENT, "data", keys | more, teacher=teacher, unlabelled="more")

    run = train(**{"Train.loader.num_workers": 1})
    assert run.best == 1 and taskkit.train(STUDENT, "data", keys).scores["recall/green"] == 0
    assert "labelled data has them too: more/leak.png" in caplog.text.replace(f"{Path.cwd()}/", "")
    assert "In the unlabelled data: 1 x" in caplog.text
    assert "that was read: 1 x the file is no image" in caplog.text

    middle = {"Global.checkpoints": run.folder / "iter_epoch_5"}
    ends = (load_file(each.folder / "latest.safetensors") for each in (run, train(**middle)))
    np.testing.assert_equal(*ends)
    Path("more/red/0.png").unlink()
    with pytest.raises(UserError, match=r"Methods data: it has changed \(37 samples then, 36"):
        train(**middle)
    shutil.rmtree(teacher.folder)
    assert taskkit.evaluate(run) == run.scores


def test_balancing_leaves_a_student_that_agrees_with_its_teacher_alone():
    derived = {"classes": ["common", "rare"], "balancing_weights": [0.5, 20]}
    top = [{"label": "common", "confidence": 0.7}, {"label": "rare", "confidence": 0.3}]
    target = Classification().relabel({}, lambda: {"top": top}, derived, 1)["target"]
    logits = paddle.to_tensor(np.log([[0.7, 0.3]]), "float32", stop_gradient=False)
    batch = {"label": paddle.to_tensor([0]), "target": paddle.to_tensor(target[None])}
    ClsLoss(0, derived["balancing_weights"])({"logits": logits}, batch)["loss"].backward()
    assert abs(logits.grad.numpy()).max() < 1e-6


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


def test_a_segmenter_learns_a_class_that_only_its_teachers_masks_show(small):
    def scenes(folder, colours, labelled=True):
        """Writes images whose halves have two of the colours, each a class."""
        for at, pair in enumerate(product(colours, repeat=2)):
            mask = np.repeat([np.repeat(pair, 14)], 28, 0).astype(np.uint8)
            files = {"images": 200 * np.eye(3, dtype=np.uint8)[mask] + len(folder)}
            for kind, pixels in (files | ({"masks": mask} if labelled else {})).items():
                Path(folder, kind).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(f"{folder}/{kind}/{at}.png", pixels)

    for folder, colours in {"all/train": range(3), "some/train": range(2)}.items():
        scenes(folder, colours)
    scenes("some/val", range(3))
    scenes("more", range(3), labelled=False)
    keys = FRUGAL | {
        "Architecture.Backbone": small["Architecture.Backbone"] | {"maps": [1, 2]},
        "Architecture.Neck": {"widths": [8, 8], "image_levels": 1},
        "Global.label_list": ["blue", "green", "red"],
        "Global.max_steps": 25,
        "Global.short_side": 28,
        "Optimizer.lr.learning_rate": 0.03,
        "Train.dataset.transforms.RandomWarp": {"size": [28, 28], "scale": [1, 1]},
        "Train.loader.batch_size_per_card": 8,
    }
    teacher = taskkit.train("seg_vit.yml", "all", keys | {"Eval.dataset.limit": 1})
    run = taskkit.train("seg_vit.yml", "some", keys, teacher=teacher, unlabelled="more")
    assert run.scores["iou/red"] > 0.8
    with pytest.raises(UserError, match="would change no label. Add --unlabelled"):
        taskkit.train("seg_vit.yml", "some", keys, teacher=teacher)
