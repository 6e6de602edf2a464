"""Instance masks: their label formats, their scores and their outputs."""

import json
from pathlib import Path

import cv2
import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import taskkit
from taskkit import BadSample
from taskkit.cli import main
from taskkit_plugins.objdet.instances import InstanceSegmentation
from taskkit_plugins.vision.labels import Patch
from taskkit_plugins.vision.scenes import CLASSES, ShapeInstances

SIZE = 40, 80
BOXES = [(10, 5, 30, 25), (30, 10, 80, 40)]  # they touch
IDS = np.zeros(SIZE, np.uint16)
IDS[5:25, 10:30], IDS[10:, 30:] = 3, 700
MASKS = [IDS == 3, IDS == 700]


def encode(mask):
    code = pycocotools.mask.encode(np.asfortranarray(mask, np.uint8))
    return code | {"counts": code["counts"].decode()}


def corners(box):
    return np.array(box)[[[0, 1], [2, 1], [2, 3], [0, 3]]]


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def coco(files, outlines):
    entries = [
        {"image_id": 1, "category_id": 1, "bbox": [x, y, r - x, b - y], "segmentation": outline}
        for (x, y, r, b), outline in zip(BOXES, outlines, strict=True)
    ]
    document = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": entries}
    files.write("train.json", json.dumps(document | {"categories": [{"id": 1, "name": "object"}]}))


def labelme(files):
    halves = [(30, 10, 50, 39), (50, 10, 79, 39)]  # LabelMe's outline is inside its shape
    shapes = [
        {"label": "object", "points": corners(box).tolist(), "group_id": group}
        for box, group in [((10, 5, 29, 24), None), (halves[0], 1), (halves[1], 1)]
    ]
    files.write("images/a.json", json.dumps({"shapes": shapes, "imagePath": "a.png"}))


def yolo(files):
    lines = [" ".join(map(str, [0, *(corners(box) / SIZE[::-1]).ravel()])) for box in BOXES]
    files.write("labels/a.txt", "\n".join(lines))
    files.write("classes.txt", "object\n")


def one_each(pattern):
    return lambda files: [
        files.write(pattern.format(at), png(mask * np.uint8(255))) for at, mask in enumerate(MASKS)
    ]


def both_views(files):
    files.write("SegmentationObject/a.png", png(IDS))
    files.write("SegmentationClass/a.png", png((IDS > 0).astype(np.uint8)))


LAYOUTS = {
    "coco polygons": lambda files: coco(files, [[corners(b).ravel().tolist()] for b in BOXES]),
    "coco runs": lambda files: coco(files, map(encode, MASKS)),
    "yolo": yolo,
    "labelme": labelme,
    "ids": lambda files: files.write("masks/a.png", png(IDS)),
    "colours": lambda files: files.write(
        "masks/a.png", png(np.dstack([*MASKS, IDS < 0]) * np.uint8(200))
    ),
    "ids beside classes": both_views,
    "a folder for each image": one_each("masks/a/{}.png"),
    "numbered files": one_each("masks/a_{}.png"),
}


def first_sample():
    task = InstanceSegmentation()
    layout = task.find_data(Path("data"))
    node = dict(layout.splits["train"])
    return task.components["dataset"][node.pop("name")](**node)[0], layout


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_objects(layout, files):
    files.image("images/a.png")
    LAYOUTS[layout](files)
    sample, found = first_sample()
    masks = sorted(sample["label"]["masks"], key=lambda mask: mask.left)
    assert np.array_equal([mask.to_array(SIZE) for mask in masks], MASKS)
    assert sample["label"]["names"] == ["object"] * 2 and not sample["notes"]
    assert bool(found.unused) == (layout == "ids beside classes")


def test_the_layout_of_the_data_science_bowl(files):
    for name in "ab":
        files.image(f"{name}/images/{name}.png")
        one_each(name + "/masks/x{}y.png")(files)
    sample, layout = first_sample()
    assert [mask.box for mask in sample["label"]["masks"]] == BOXES and not layout.unused


def test_masks_that_are_not_of_instances_are_named(files):
    files.image("images/a.png")
    dots = np.zeros(SIZE, np.uint8)
    dots[::8, ::40] = 255
    files.write("masks/a.png", png(dots))
    sample, _ = first_sample()
    assert len(sample["label"]["masks"]) == 10 and "connected region" in sample["notes"][0]
    dots[1, 1] = 7
    files.write("masks/a.png", png(dots))
    assert "if the values are classes" in first_sample()[0]["notes"][0]
    files.write("masks/a.png", png(dots[1:]))
    with pytest.raises(BadSample, match="a.png: a mask is not of its image's size"):
        first_sample()


@given(st.integers(0, 10**6), st.integers(-12, 12), st.integers(-12, 12))
@settings(derandomize=True, deadline=None)
def test_a_patch_has_the_runs_of_its_whole_mask(seed, left, top):
    rng = np.random.default_rng(seed)
    inside = rng.random(rng.integers(0, 12, 2)) < rng.choice([0, 0.5, 1])
    whole = np.zeros((60, 60), bool)
    whole[20 + top :, 20 + left :][: len(inside), : inside.shape[1]] = inside
    whole, patch = whole[20:27, 20:29], Patch.around(inside, left, top)
    assert np.array_equal(patch.to_array((7, 9)), whole)
    assert np.array_equal(pycocotools.mask.decode(patch.to_rle((7, 9))), whole)


def test_pycocotools_gives_the_same_scores_from_the_written_predictions(learned, capsys):
    run, images, entries = learned("instances.yml"), [], []
    Path("data").mkdir()
    for number, sample in enumerate(map(ShapeInstances(12, (80, 100), 5).__getitem__, range(12))):
        cv2.imwrite(f"data/{number:02}.png", sample["image"])
        images.append({"id": number, "file_name": f"{number:02}.png", "height": 80, "width": 100})
        for mask, name in zip(sample["label"]["masks"], sample["label"]["names"], strict=True):
            entry = {"id": len(entries) + 1, "image_id": number, "category_id": CLASSES.index(name)}
            entry |= {"segmentation": encode(mask), "bbox": cv2.boundingRect(mask.view(np.uint8))}
            entries.append(entry | {"area": int(mask.sum()), "iscrowd": int(len(entries) == 4)})
    kinds = [{"id": at, "name": name} for at, name in enumerate(CLASSES)]
    document = {"info": {}, "images": images, "annotations": entries, "categories": kinds}
    Path("data/val.json").write_text(json.dumps(document))
    ours = taskkit.evaluate(run, data="data", report="report.html")

    unsure = "-o", "PostProcess.score_threshold=0.02"
    assert main(["predict", str(run.folder), "data", "--json", *unsure]) == 0
    written = json.loads(capsys.readouterr().out)
    for kind, prefix in ("segm", "mask_"), ("bbox", ""):
        rows = [
            {"image_id": number, "category_id": kind_id, "score": score}
            | ({"segmentation": mask} if kind == "segm" else {"bbox": [x, y, r - x, b - y]})
            for number, found in enumerate(written)
            for kind_id, score, mask, (x, y, r, b) in zip(
                *map(found.get, ["class_ids", "scores", "masks", "boxes"]), strict=True
            )
        ]
        truth = COCO("data/val.json")
        theirs = COCOeval(truth, truth.loadRes(rows), kind)
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
        assert [ours[f"{prefix}map{at}"] for at in ("", 50, 75)] == pytest.approx(theirs.stats[:3])
    assert ours["mask_map"] > 0.2
    true = np.bincount([e["image_id"] for e in entries if not e["iscrowd"]], minlength=12)
    counts = np.array([sum(score > 0.25 for score in found["scores"]) for found in written])
    assert ours["count_error"] == np.median(abs(counts - true) / true.clip(1))


def test_pre_labels_read_back_as_the_predicted_masks(learned):
    run = learned("instances.yml")
    Path("pictures").mkdir()
    image = np.full((200, 300, 3), 128, np.uint8)
    cv2.circle(image, (200, 90), 45, (30, 30, 230), -1)
    cv2.imwrite("pictures/a.png", image)
    assert main(["predict", str(run.folder), "pictures", "--labels", "data", "--draw", "out"]) == 0
    [found] = taskkit.load(run).predict("pictures")
    mask, disc = found["masks"][0].to_array(found["size"]), image[..., 2] == 230
    assert found["count"] == 1 and (mask & disc).sum() / (mask | disc).sum() > 0.75
    [read] = first_sample()[0]["label"]["masks"]
    assert (read.to_array(found["size"]) != mask).sum() < 0.01 * mask.sum()
    drawn = np.asarray(Image.open("out/a.png").resize((300, 200)))[..., ::-1]
    assert (drawn[100, 200] != image[100, 200]).any() and (drawn[190, 9] == 128).all()
