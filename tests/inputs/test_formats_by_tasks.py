"""Every format that holds boxes or polygons, read by every task that can use them."""

import json
from pathlib import Path
from pkgutil import resolve_name

import cv2
import numpy as np
import pycocotools.mask
import pytest
from pycocotools.coco import COCO

import taskkit
from taskkit import BadSample, UserError
from taskkit_plugins.cls import Classification
from taskkit_plugins.det import TextDetection
from taskkit_plugins.objdet import ObjectDetection
from taskkit_plugins.rec import TextRecognition
from taskkit_plugins.seg import Segmentation
from taskkit_plugins.vision.formats import Formats, formats_for
from taskkit_plugins.vision.labels import Skeleton, View, parse_regions

BOX, QUAD = [8, 4, 28, 20], [[8, 4], [28, 4], [28, 20], [8, 20]]
TRIANGLE = [[8, 4], [28, 4], [8, 20]]
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 40, 3), np.uint8)
EDGES = "<bndbox><xmin>8</xmin><ymin>4</ymin><xmax>28</xmax><ymax>20</ymax></bndbox>"
POSES = Formats("keypoint", formats_for(View({"points"})))


def coco(*annotations, **category):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 3, "name": "oak", **category}],
            "annotations": [{"image_id": 1, "category_id": 3, **entry} for entry in annotations],
        }
    )


def labelme(*shapes):
    return json.dumps({"shapes": [{"label": "oak", **shape} for shape in shapes]})


FILES = {
    "coco": {"a.json": coco({"bbox": [8, 4, 20, 16], "segmentation": [sum(QUAD, [])]})},
    "icdar": {"a.txt": "8,4,28,4,28,20,8,20,oak"},
    "labelme": {"a.json": labelme({"points": QUAD})},
    "regions": {"gt.txt": "a.png\t" + json.dumps([{"transcription": "oak", "points": QUAD}])},
    "voc": {"a.xml": f"<annotation><object><name>oak</name>{EDGES}</object></annotation>"},
    "yolo": {"a.txt": "0 .45 .375 .5 .5", "classes.txt": "oak"},
}
every_format = pytest.mark.parametrize("name", FILES)


def write(files, root="data"):
    Path(root).mkdir(exist_ok=True, parents=True)
    cv2.imwrite(f"{root}/a.png", PIXELS)
    for name, text in files.items():
        Path(root, name).write_text(text)


def build(datasets, node):
    keys = {key: value for key, value in node.items() if key != "name"}
    if "pages" in keys:
        keys["pages"] = lambda: build(datasets, node["pages"])
    kind = datasets[node["name"]]
    return (kind if callable(kind) else resolve_name(kind))(**keys)


def read(task, files):
    write(files)
    layout = task.find_data(Path("data").resolve())
    return build(task.components["dataset"], layout.splits["train"])[0]


def poses(files):
    write(files)
    return build(POSES.datasets, POSES.find(Path("data")).splits["train"])


def class_in(name):
    return "text" if name in ("icdar", "regions") else "oak"


def painted(sample, name="oak"):
    mask = sample["label"]
    return mask.pixels == mask.codes[mask.values.index(name)]


def test_no_format_is_left_out_of_these_tests():
    assert set(formats_for(View({"boxes", "polygons"}))) == set(FILES)


@every_format
def test_as_boxes(name):
    label = read(ObjectDetection(), FILES[name])["label"]
    assert label["names"] == [class_in(name)]
    np.testing.assert_allclose(label["boxes"], [BOX])


@every_format
def test_as_text_regions(name):
    regions = parse_regions(read(TextDetection(), FILES[name])["label"])
    assert regions.polygons.tolist() == [QUAD] and not regions.ignored.any()


@every_format
@pytest.mark.parametrize("task", [TextRecognition, Classification])
def test_as_crops(name, task):
    sample = read(task(label_format=name if task is Classification else None), FILES[name])
    assert sample["label"] == "oak" and (sample["image"] == PIXELS[4:20, 8:28]).all()


@every_format
def test_as_a_class_map(name):
    sample, expected = read(Segmentation(), FILES[name]), np.zeros((32, 40), bool)
    outline = name == "labelme"  # which paints it too
    expected[4 : 20 + outline, 8 : 28 + outline] = True
    assert (painted(sample, class_in(name)) == expected).all()
    assert ["only a box" in note for note in sample["notes"]] == [True] * (name in ("voc", "yolo"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "name", "counts"),
    [
        ("seg_unet.yml", "yolo", {"background": 1, "oak": 1}),
        ("objdet_yolov3.yml", "labelme", {"oak": 1}),
        ("rec_crnn.yml", "voc", {"characters": 3}),
    ],
)
def test_through_a_worker_to_a_training_step(config, name, counts):
    write(FILES[name])
    settings = ["Eval=null", "Global.max_steps=1", "Train.loader.batch_size_per_card=1"]
    settings += ["Train.loader.num_workers=1"]
    found = taskkit.check(config, "data", settings)
    assert found.counts["train"] == counts and found.trial["loss"] > 0


def test_a_tasks_own_formats_come_first():
    write(FILES["labelme"] | FILES["voc"])
    folder = Path("data").resolve()
    assert "VOC" in ObjectDetection().find_data(folder).description
    assert "LabelMe" in TextDetection().find_data(folder).description
    assert "LabelMe" in ObjectDetection(label_format="labelme").find_data(folder).description


def test_the_pieces_of_a_group_are_one_object():
    far = [[30, 25], [35, 25], [35, 30]]
    pieces = [{"points": points, "group_id": 0} for points in (TRIANGLE, far)]
    dot = {"points": [[1, 1]], "shape_type": "point"}
    sample = read(ObjectDetection(), {"a.json": labelme(*pieces, {"points": far}, dot)})
    assert sample["label"]["boxes"] == [[8, 4, 35, 30], [30, 25, 35, 30]]
    assert [sum(word in note for note in sample["notes"]) for word in ("polygon", "area")] == [3, 1]


def test_crowds_are_dont_care_text():
    files = {"a.json": coco({"bbox": [8, 4, 20, 16], "iscrowd": 1})}
    assert parse_regions(read(TextDetection(), files)["label"]).ignored.all()


def test_run_length_codes():
    inside = np.zeros((32, 40), np.uint8, order="F")
    inside[3:9, 1] = 1
    packed = pycocotools.mask.encode(inside)["counts"].decode()
    for counts in packed, [35, 6, 32 * 40 - 41]:
        entry = {"bbox": [1, 3, 1, 6], "segmentation": {"size": [32, 40], "counts": counts}}
        assert (painted(read(Segmentation(), {"a.json": coco(entry)})) == inside).all()
    entry["segmentation"]["size"] = [40, 32]
    with pytest.raises(BadSample, match="does not fit its image"):
        read(Segmentation(), {"a.json": coco(entry)})


def test_coco_is_painted_as_pycocotools_paints_it(shared):
    task, folder = Segmentation(), (shared / "data/coco50").resolve()
    node = task.find_data(folder).splits["train"]
    theirs, differing, total = COCO(node["annotation_file"]), 0, 0
    for sample, image in zip(build(task.components["dataset"], node), theirs.imgs, strict=True):
        covered = np.zeros(sample["label"].pixels.shape, bool)
        for entry in theirs.imgToAnns[image]:
            covered |= theirs.annToMask(entry) > 0
        differing += (covered != (sample["label"].pixels > 0)).sum()
        total += covered.sum()
    assert differing < total / 10_000


@pytest.mark.parametrize(
    ("shape", "points"), [("[3, 3]", ".25 .5 2 .5 .25 1 0 0 0"), ("[3, 2]", ".25 .5 .5 .25 0 0")]
)
def test_yolo_pose(shape, points):
    files = {"a.txt": f"0 .45 .375 .5 .5 {points}"}
    with pytest.raises(UserError, match="kpt_shape"):
        _ = poses(files).skeleton
    files["data.yaml"] = f"names: [oak]\nkpt_shape: {shape}\nflip_idx: [1, 0, 2]"
    dataset = poses(files)
    assert dataset.skeleton == Skeleton(["0", "1", "2"], [1, 0, 2], [])
    [found] = dataset[0]["label"].shapes
    assert found.points.tolist() == [[10, 16, 2], [20, 8, 1 + (shape == "[3, 2]")], [0, 0, 0]]
    np.testing.assert_allclose(read(ObjectDetection(), files)["label"]["boxes"], [BOX])
    with pytest.raises(BadSample, match="a.txt:1.*3 keypoints"):
        poses(files | {"a.txt": "0 .5 .5 .5 .5 .1 .1"})[0]
    with pytest.raises(UserError, match="data.yaml: cannot read the keypoints"):
        poses(files | {"data.yaml": files["data.yaml"].replace("1, 0, 2", "1, 2, 0")})[0]


def test_coco_keypoints_are_found_beside_the_instances():
    names = ["Left eye", "nose", "Right eye"]
    person = {"bbox": [8, 4, 20, 16], "keypoints": [9, 5, 2, 0, 0, 0, 20, 5, 1], "num_keypoints": 2}
    people = coco(person, keypoints=names, skeleton=[[1, 2], [2, 3]])
    dataset = poses(FILES["coco"] | {"person_keypoints.json": people})
    assert dataset.skeleton == Skeleton(names, [2, 1, 0], [[0, 1], [1, 2]])
    assert dataset[0]["label"].shapes[0].points.tolist() == [[9, 5, 2], [0, 0, 0], [20, 5, 1]]
