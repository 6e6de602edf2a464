import copy
import math

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from taskkit import Context
from taskkit_plugins.objdet import ObjectDetection
from taskkit_plugins.objdet.labels import BoxLabelEncode
from taskkit_plugins.objdet.metric import COCOMetric

BOX, FAR = [10, 10, 30, 30], [50, 50, 90, 90]


def meta_of(sample, classes):
    return BoxLabelEncode(classes)(sample, Context(np.random.default_rng(0), "eval"))["meta"]


def score(*images, **keys):
    """Each image is its label and its detections of cats, as (box, score)."""
    metric, sums = COCOMetric(["cat"], **keys), []
    for number, (label, found) in enumerate(images):
        label = {"names": ["cat"] * len(label["boxes"])} | label
        sample = {"image": np.zeros((99, 99, 3)), "label": label, "meta": {"source": str(number)}}
        prediction = {
            "boxes": [box for box, _ in found],
            "scores": [value for _, value in found],
            "labels": ["cat"] * len(found),
        }
        sums += metric.measure([prediction], {"meta": [meta_of(sample, ["cat"])]})["images"]
    return metric.summarize({"images": sums})


def test_a_false_alarm_on_an_empty_image_lowers_the_score(capsys):
    hit = {"boxes": [BOX]}, [(BOX, 0.8)]
    assert score(hit, ({"boxes": []}, []))["map"] == pytest.approx(1)
    assert score(hit, ({"boxes": []}, [(BOX, 0.9)]))["map"] == pytest.approx(0.5)
    assert score(({"boxes": [BOX]}, []))["map"] == 0
    assert math.isnan(score(({"boxes": []}, [(BOX, 0.9)]))["map"])
    assert capsys.readouterr().out == ""


def test_map_averages_over_overlaps():
    scores = score(({"boxes": [BOX]}, [([10, 10, 30, 24.4], 0.9)]))  # IoU 0.72
    assert scores == pytest.approx(
        {"map": 0.5, "map50": 1, "map75": 0, "ap/cat": 0.5, "ap50/cat": 1}
    )


@pytest.mark.parametrize(
    ("flag", "second", "expected"),
    [
        ("crowd", [], 1),
        ("crowd", [([50, 50, 60, 60], 0.9), ([70, 70, 80, 80], 0.9)], 1),
        ("difficult", [], 1),
        ("difficult", [(FAR, 0.9)], 1),
        ("difficult", [([50, 50, 60, 60], 0.9)], 0.5),
    ],
)
def test_crowds_absorb_what_lies_inside_and_difficult_objects_what_matches(flag, second, expected):
    label = {"boxes": [BOX, FAR], flag: [False, True]}
    assert score((label, [(BOX, 0.5), *second]))["map50"] == pytest.approx(expected)


def test_a_class_that_the_model_lacks_counts_as_missed():
    image = {"boxes": [BOX, FAR], "names": ["cat", "cow"]}, [(BOX, 0.9)]
    assert (score(image)["map"], score(image)["ap/cow"]) == pytest.approx((0.5, 0))
    assert score(image, skip_unknown=True)["map"] == pytest.approx(1)


def test_equal_to_pycocotools_on_coco(shared):
    file = shared / "data/coco50/annotations/instances_val2017.json"
    read = ObjectDetection.components["dataset"]["COCODataSet"]
    dataset, coco = read(str(file), str(shared / "data/coco50/val2017")), COCO(file)
    assert any(entry["iscrowd"] for entry in coco.anns.values())
    assert len(coco.imgToAnns) < len(coco.imgs)
    metric, rng = COCOMetric(dataset.classes), np.random.default_rng(0)
    results, sums = [], []
    for sample, image in zip(dataset, coco.imgs, strict=True):
        near = [(entry["bbox"], entry["category_id"]) for entry in coco.imgToAnns.get(image, [])]
        stray = [(rng.uniform(5, 250, 4), rng.choice([1, 3, 62])) for _ in range(200)]
        found = [
            {
                "image_id": image,
                "category_id": int(category),
                "bbox": (box + np.tile(box[2:], 2) * rng.normal(0, 0.08, 4)).tolist(),
                "score": rng.random() * (1 if at < 2 * len(near) else 0.4),
            }
            for at, (box, category) in enumerate(2 * near + stray)
        ]
        corners = np.array([entry["bbox"] for entry in found])
        corners[:, 2:] += corners[:, :2]
        prediction = {
            "boxes": corners,
            "scores": [entry["score"] for entry in found],
            "labels": [coco.cats[entry["category_id"]]["name"] for entry in found],
        }
        sums += metric.measure([prediction], {"meta": [meta_of(sample, dataset.classes)]})["images"]
        results += found
    ours = metric.summarize({"images": sums})

    direct = COCOeval(coco, coco.loadRes(copy.deepcopy(results)), "bbox")
    direct.evaluate(), direct.accumulate(), direct.summarize()
    assert 0.1 < ours["map"] < 0.9
    assert [ours["map"], ours["map50"], ours["map75"]] == pytest.approx(direct.stats[:3], abs=1e-9)
    for index, name in enumerate(dataset.classes):
        theirs = direct.eval["precision"][:, :, index, 0, -1].mean()
        assert ours.get(f"ap/{name}", -1) == pytest.approx(theirs, abs=1e-9)
