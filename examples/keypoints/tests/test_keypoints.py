import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from taskkit_keypoints import OKS, Figures

import taskkit
from taskkit.cli import main
from taskkit.testing import check_task

SHORT = ["Global.image_size=64", "Global.max_steps=160", "Train.loader.num_workers=0"]
SHORT += ["Architecture.Backbone.widths=[16,32,32,32]", "Architecture.Backbone.blocks=[0,1,1,0]"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_labels(flip_idx):
    """The same figures in both formats. Image 0 has no object, and image 1 a small second one."""
    images, objects = [], []
    for at, sample in enumerate(Figures(200, (120, 128), seed=2)):
        (shape,), lines = sample["label"].shapes, []
        for scale in [[], [0.2, 1]][at] if at < 2 else [1]:
            (low, high), points = np.reshape(shape.box, (2, 2)) * scale, shape.points * 1
            points[:, :2] *= scale
            entry = {"bbox": [*low, *high - low], "keypoints": [*points.flat]}
            objects.append({"image_id": at, "category_id": 1, **entry})
            box = np.array([(low + high) / 2, high - low]) / (128, 120)
            lines.append(" ".join(map(str, [0, *box.flat, *(points / (128, 120, 1)).flat])))
        images.append({"id": at, "file_name": f"{at}.png"})
        for folder in "coco/images", "yolo/images", "yolo/labels":
            Path(folder).mkdir(parents=True, exist_ok=True)
        for name in "coco", "yolo":
            cv2.imwrite(f"{name}/images/{at}.png", sample["image"])
        Path(f"yolo/labels/{at}.txt").write_text("\n".join(lines))
    names = Figures.skeleton.names
    categories = [
        {"id": 1, "name": "figure", "keypoints": names, "skeleton": [[1, 2], [1, 3], [1, 4]]}
    ]
    document = {"images": images, "annotations": objects, "categories": categories}
    Path("coco/labels.json").write_text(json.dumps(document, default=float))
    pose = f"kpt_shape: [4, 3]\nflip_idx: {flip_idx}\nkpt_names: {{0: {names}}}"
    Path("yolo/data.yaml").write_text(f"names: [figure]\n{pose}")


@pytest.mark.slow
def test_it_keeps_the_contract():
    check_task("keypoints")


@pytest.mark.slow
def test_it_learns_from_coco_and_then_scores_reports_draws_and_exports(caplog):
    write_labels([0, 1, 3, 2])
    run = taskkit.train("keypoints.yml", "coco", SHORT)
    assert min(run.scores[f"oks/{name}"] for name in Figures.skeleton.names) > 0.8

    caplog.clear()
    scores = taskkit.evaluate(run, data="yolo", report="report.html")
    assert (scores["samples"], scores["skipped"]) == (199, 1) and scores["oks"] > 0.85
    assert "no object with keypoints" in caplog.text and "not its image's largest" in caplog.text
    page = Path("report.html").read_text()
    assert page.count("data:image/") >= 60 and "figure [[" in page

    taskkit.export(run, out="exported")
    assert taskkit.evaluate("exported", data="yolo") == pytest.approx(scores, abs=1e-4)
    assert main(["predict", "exported", "coco/images/2.png", "--draw", "drawn"]) == 0
    x, y, _ = Figures(3, (120, 128), seed=2)[2]["label"].shapes[0].points[2] * 3
    near_the_hand = cv2.imread("drawn/2.png")[int(y) - 15 : int(y) + 15, int(x) - 15 : int(x) + 15]
    assert (near_the_hand == 255).all(axis=2).any()  # the white line that ends there


@pytest.mark.slow
def test_flips_that_swap_nothing_confuse_the_hands(caplog):
    write_labels([0, 1, 2, 3])
    scores = taskkit.train("keypoints.yml", "yolo", SHORT).scores
    assert "A flip swaps none of the keypoints" in caplog.text
    assert scores["oks/head"] > 0.8 and scores["oks/left hand"] + scores["oks/right hand"] < 1.4


def test_oks_follows_its_definition_and_passes_over_unlabelled_points():
    batch = {"points": [[[[9, 9, 2], [9, 9, 1], [0, 0, 0]]]], "boxes": [[[0, 0, 25, 100]]]}
    metric = OKS(["exact", "off", "unlabelled"], sigma=0.05)
    sums = metric.measure([{"points": [[9, 9, 1], [12, 13, 1], [50, 50, 1]]}], batch)
    off = np.exp(-(5**2) / (2 * 2500 * (2 * 0.05) ** 2))
    expected = {"oks": (1 + off) / 2, "oks/exact": 1, "oks/off": off}
    assert metric.summarize(sums) == pytest.approx(expected)
