"""Every format that holds boxes or polygons, read by every task that can use them."""

import base64
import contextlib
import json
import random
import zlib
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


def cvat(shapes):
    return f'<annotations><image name="a.png" width="40" height="32">{shapes}</image></annotations>'


def label_studio(*values, image="/data/upload/3/0a1b2c3d-a.png"):
    result = [{"id": str(value.pop("id", 0)), "value": value} for value in map(dict, values)]
    undone = {"data": {"image": "b.png"}, "annotations": []}
    return json.dumps([{"data": {"image": image}, "annotations": [{"result": result}]}, undone])


def via(form, **attributes):
    region = {"shape_attributes": form, "region_attributes": attributes}
    return json.dumps({"a.png7": {"filename": "a.png", "regions": [region]}})


def supervisely(kind, **keys):
    entry = {"classTitle": "oak", "geometryType": kind, **keys}
    return json.dumps({"size": {"height": 32, "width": 40}, "objects": [entry]})


PERCENT = {"x": 20, "y": 12.5, "width": 50, "height": 50}
LINE = '<Coords points="8,4 28,4 28,20 8,20"/><TextEquiv><Unicode>oak</Unicode></TextEquiv>'
FILES = {
    "boxes": {
        "l.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.png,40,32,oak,8,4,28,20"
    },
    "cvat": {"l.xml": cvat('<polygon label="oak" points="8,4;28,4;28,20;8,20"/>')},
    "dota": {"a.txt": "gsd:0.1\n8 4 28 4 28 20 8 20 oak 0"},
    "kitti": {"a.txt": "oak 0.00 0 -1.5 8 4 28 20 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5"},
    "labelstudio": {"l.json": label_studio(PERCENT | {"rectanglelabels": ["oak"]})},
    "page": {"a.xml": f'<PcGts xmlns="urn:x"><TextLine>{LINE}</TextLine></PcGts>'},
    "supervisely": {
        "a.png.json": supervisely("rectangle", points={"exterior": [[8, 4], [27, 19]]})
    },
    "totaltext": {
        "poly_gt_a.txt": "x: [[8 28\n 28 8]], y: [[4 4 20 20]], ornt: [u'h'], "
        "transcriptions: [u'oak']"
    },
    "via": {"l.json": via({"name": "rect", "x": 8, "y": 4, "width": 20, "height": 16}, tree="oak")},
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
    return "text" if name in ("icdar", "page", "regions", "totaltext") else "oak"


def painted(sample, name="oak"):
    mask = sample["label"]
    return mask.pixels == mask.codes[mask.values.index(name)]


def test_no_format_is_left_out_of_these_tests():
    assert set(formats_for(View({"boxes", "polygons"}))) == {
        *FILES,
        "shards-json",
    }  # see test_shards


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
    boxed = name in ("boxes", "kitti", "labelstudio", "supervisely", "via", "voc", "yolo")
    assert ["only a box" in note for note in sample["notes"]] == [True] * boxed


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


@every_format
def test_saved_on_windows_and_nothing_left_over(name):
    clean = read(ObjectDetection(), FILES[name])["label"]
    for encoding in "utf-8-sig", "utf-16":
        for file, text in FILES[name].items():
            Path("data", file).write_bytes(f"{text}\n\n".replace("\n", "\r\n").encode(encoding))
        np.testing.assert_equal(read(ObjectDetection(), {})["label"], clean)
    assert not ObjectDetection().find_data(Path("data").resolve()).unused


@every_format
@pytest.mark.parametrize("task", [ObjectDetection, Segmentation, TextDetection])
@pytest.mark.slow
def test_damaged_files_are_read_or_refused(name, task):
    """Any other exception fails the test."""
    rng, (file, text), task = random.Random(0), next(iter(FILES[name].items())), task()
    pieces = [*'\n ,;"[]{}<>-.', "null", "1e999", "nan", "9" * 30, "[]", "{}", '""', "-1", ""]
    for _ in range(40):
        at = rng.randrange(len(text))
        damaged = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 1, 2, 8]) :]
        with contextlib.suppress(UserError, BadSample, IndexError):  # the last for an empty set
            read(task, FILES[name] | {file: damaged})


TURNED = [[16, 2, 24, 22]]
CORNERS = 'xtl="10" ytl="8" xbr="30" ybr="16"'
ON_ITS_CORNER = {"x": 60, "y": 6.25, "width": 50, "height": 25, "rotation": 90}


@pytest.mark.parametrize(
    "files",
    [
        {"l.xml": cvat(f'<box label="oak" {CORNERS} rotation="90"/>')},
        {"l.xml": cvat('<ellipse label="oak" cx="20" cy="12" rx="10" ry="4" rotation="270"/>')},
        {"l.json": label_studio(ON_ITS_CORNER, image="/data/local-files/?d=my%20set/a.png")},
        {"l.json": via({"name": "ellipse", "cx": 20, "cy": 12, "rx": 4, "ry": 10, "theta": 0})},
        {
            "metadata.jsonl": '{"file_name": "a.png", '
            '"objects": {"bbox": [[16, 2, 8, 20]], "categories": [0]}}'
        },
        {"l.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,oak,0.4,0.6,0.0625,0.6875"},
    ],
)
def test_other_ways_to_give_a_box(files):
    sample = read(ObjectDetection(), files)
    np.testing.assert_allclose(sample["label"]["boxes"], TURNED, atol=1e-6)
    assert sample["image"].is_file() and not sample["notes"]


def test_masks_as_patches():
    inside = np.zeros((32, 40), bool)
    inside[5, 8:10] = inside[6, 7] = True
    png = cv2.imencode(".png", inside[5:7, 7:10] * np.uint8(255))[1].tobytes()
    bitmap = {"data": base64.b64encode(zlib.compress(png)).decode(), "origin": [7, 5]}
    runs = '<mask label="oak" rle="1, 3, 2" left="7" top="5" width="3" height="2"/>'
    for name, files in (
        ("cvat", {"l.xml": cvat(runs)}),
        (
            "supervisely",
            {"a.json": supervisely("bitmap", bitmap=bitmap)},
        ),
    ):
        assert (painted(read(Segmentation(label_format=name), files)) == inside).all()


@pytest.mark.parametrize(
    "files",
    [
        {
            "l.xml": cvat(
                '<box label="word" xtl="8" ytl="4" xbr="28" ybr="20">'
                '<attribute name="Text">elm</attribute></box>'
            )
        },
        {
            "l.json": label_studio(
                PERCENT, PERCENT | {"labels": ["word"]}, PERCENT | {"text": ["elm"]}
            )
        },
        {"l.json": coco({"bbox": [8, 4, 20, 16], "attributes": {"text": "elm"}})},
    ],
)
def test_a_text_outranks_the_class(files, caplog):
    assert read(TextRecognition(), files)["label"] == "elm" and not caplog.text


def test_a_class_that_stands_in_for_a_text_is_counted(caplog):
    read(TextRecognition(), FILES["voc"])
    assert "1 x a region has a class and no text" in caplog.text


@pytest.mark.parametrize(
    "files", [{"l.xml": cvat('<tag label="oak"/>')}, {"l.json": label_studio({"choices": ["oak"]})}]
)
def test_tags_are_classes(files):
    assert read(Classification(), files)["label"] == "oak"
    assert read(ObjectDetection(), files)["notes"] == ["a tag of the whole image is left out"]


@pytest.mark.parametrize(
    ("task", "files", "said"),
    [
        (Segmentation, {"t.csv": "ImageId,EncodedPixels\na.png,1 3"}, "Kaggle's run-length.*t.csv"),
        (ObjectDetection, {"l.xml": "<annotations><track id='0'>"}, "export it as CVAT for images"),
        (Classification, FILES["voc"], "looks like VOC XML.*: a.xml"),
        (TextDetection, {"gt.mat": "MATLAB", "more.zip": "PK"}, "gt.mat\n.*unpack it.*more.zip"),
    ],
)
def test_a_refusal_names_what_is_there(task, files, said):
    with pytest.raises(UserError, match=said):
        read(task(), files)
