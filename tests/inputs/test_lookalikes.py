"""Files and folders that resemble a layout, and must not be read as it in silence."""

import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
from PIL import Image

from taskkit import BadSample, UserError
from taskkit_plugins.cls import Classification
from taskkit_plugins.det import TextDetection
from taskkit_plugins.objdet import ObjectDetection
from taskkit_plugins.rec import TextRecognition
from taskkit_plugins.tags import Tagging

BOX = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox>"
AREA = {"x": 10, "y": 25, "width": 50, "height": 50}


def found(kind, files, images="a.png b.png"):
    for name in [*images.split(), *files]:
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(files[name]) if name in files else Image.new("RGB", (40, 32)).save(path)
    return kind().find_data(Path("data").resolve())


def opened(kind, node):
    dataset = kind.components["dataset"][node["name"]]
    dataset = dataset if callable(dataset) else resolve_name(dataset)
    return dataset(**{key: value for key, value in node.items() if key != "name"})


def read(kind, files, images="a.png b.png"):
    return opened(kind, found(kind, files, images).splits["train"])


def studio(*results, image="a.png"):
    task = {"data": {"image": image}, "annotations": [{"result": results}]}
    return {"l.json": json.dumps([task])}


@pytest.mark.parametrize("kind", [ObjectDetection, TextDetection])
def test_a_box_with_flags_is_no_quad(kind):
    with pytest.raises(UserError, match="in no form that is read: a.txt"):
        found(kind, {"a.txt": "300,20,25,12,1,3,0,1\n90,210,14,30,1,2,0,0\n"})


def test_an_empty_label_file_is_called_empty():
    with pytest.raises(UserError, match="empty: a.txt, b.txt"):
        found(ObjectDetection, {"a.txt": "", "b.txt": ""})
    layout = found(ObjectDetection, {"a.txt": "0 0.5 0.5 0.2 0.2", "c.txt": ""})
    assert layout.unused == ["empty: c.txt"]


def test_a_missing_value_is_no_tag_or_box_but_may_be_a_text():
    table = {"labels.csv": "image,label\na.png,cat\nb.png,NaN\n"}
    sample = read(Tagging, table)[1]
    assert sample["label"] == [] and "NaN" in sample["notes"][0]
    assert (
        read(TextRecognition, {"labels.csv": "image,text,id\na.png,NaN,1\n"})[0]["label"] == "NaN"
    )
    boxes = "image,label,xmin,ymin,xmax,ymax\na.png,cat,1,2,9,8\nb.png" + ",NaN" * 5
    assert read(ObjectDetection, {"labels.csv": boxes})[1]["label"]["names"] == []
    Path("data/labels.csv").unlink()
    rows = '{"file_name": "a.png", "label": "cat"}\n{"file_name": "b.png", "label": NaN}\n'
    assert not any(read(Tagging, {"metadata.jsonl": rows})[1]["label"])


@pytest.mark.parametrize("text", ["", ",2024"])
def test_quads_need_no_words(text):
    [region] = read(TextDetection, {"a.txt": f"8,4,28,6,28,18,8,20{text}"})[0]["label"]
    assert region["transcription"] == text[1:]


@pytest.mark.parametrize("kind", [Classification, TextRecognition])
@pytest.mark.parametrize(
    "labels", [("3,4,20,18,0", "12,4,30,9,1 2,2,8,8,0"), ("-1  1 -1 -1", "1 -1 -1  1")]
)
def test_columns_of_numbers_are_no_labels(kind, labels):
    with pytest.raises(UserError, match="found no .*\n.*train.txt|train.txt.*\n.*Expected"):
        found(kind, {"train.txt": "a.png {}\nb.png {}\n".format(*labels)})


@pytest.mark.parametrize(
    ("gap", "labels"),
    [
        (" ", ("4000 1111 2222 3333", "5100 0000 1234 9876")),
        (" ", ("1,200,300,400", "12,000,000,000")),
        ("\t", ("4 8 15 16", "1 2 3 40")),
    ],
)
def test_texts_may_be_numbers(gap, labels):
    texts = read(TextRecognition, {"train.txt": f"a.png{gap}{labels[0]}\nb.png{gap}{labels[1]}\n"})
    assert (texts[0]["label"], texts[1]["label"]) == labels


@pytest.mark.parametrize(
    "text", ["image,label,x,y,w,h\na.png,oak,1,2,8,6", "id,bbox\na,1 2 8 6", "a.png,1,2,9,8,oak"]
)
def test_other_tables_of_boxes_are_told_their_columns(text):
    with pytest.raises(UserError, match="columns image, xmin, ymin, xmax, ymax and label.*l.csv"):
        found(ObjectDetection, {"l.csv": text})


def test_label_files_without_any_image_are_named_and_hide_no_others():
    stray = {"notes/all.txt": "a.png\n1\n5 5 20 20 0 0\n"}
    with pytest.raises(UserError, match="no image in its split has its name: notes/all.txt"):
        found(ObjectDetection, stray)
    layout = found(ObjectDetection, {"l.csv": "image,xmin,ymin,xmax,ymax\na.png,1,2,9,8"})
    assert layout.label_format == "boxes" and "notes/all.txt" in str(layout.unused)


def test_a_class_with_no_confidence_is_absent():
    rows = "ImageID,LabelName,Confidence\na,oak,0\na,elm,1\nb,oak,0\n"
    classes = read(Classification, {"l.csv": rows})
    assert classes[0]["label"] == "elm"
    with pytest.raises(BadSample, match="confidence of 0"):
        classes[1]


def test_a_tables_flags_angles_and_decimal_commas():
    rows = "image;label;xmin;ymin;xmax;ymax;IsGroupOf;difficult;angle\n"
    rows += "a.png;oak;1,5;2;9;8;1;False;0\na.png;oak;1;2;9;8;-1;True;30\n"
    sample = read(ObjectDetection, {"l.csv": rows})[0]
    label, [note] = sample["label"], sample["notes"]
    assert label["boxes"][0] == [1.5, 2, 9, 8] and "angle" in note
    assert (label["crowd"], label["difficult"]) == ([True, False], [False, True])


def test_a_test_table_without_the_labels_is_no_split():
    files = {"train.csv": "id,age,label\na,3,oak\n", "test.csv": "id,age\nb,7\n"}
    layout = found(Classification, files)
    assert list(layout.splits) == ["train"]
    assert "lacks columns that the training table has: test.csv" in layout.unused


def test_a_training_table_states_splits_beside_a_test_table():
    files = {"train.csv": "id,label,split\na,x,train\nb,y,val\n", "test.csv": "id,label\nc,z\n"}
    layout = found(Classification, files, "a.png b.png c.png")
    sets = {split: opened(Classification, node) for split, node in layout.splits.items()}
    labels = {split: [sample["label"] for sample in samples] for split, samples in sets.items()}
    assert labels == {"train": ["x"], "val": ["y"], "test": ["z"]} and not layout.unused


@pytest.mark.parametrize(
    ("files", "images", "said"),
    [
        ({"l.csv": "id,label,split\na,x,0\nb,y,2\n"}, "a.png b.png", "its images (0, 2)"),
        ({"l.txt": "train/a.png x\ntest/b.png y\n"}, "train/a.png test/b.png", "as one set"),
        ({}, "train/a.png test/b.png extra/c.png", "learned as classes"),
        ({}, "x/train/a.png x/test/b.png y/train/c.png y/test/d.png", "all trained on"),
    ],
)
def test_splits_that_are_not_kept_are_named(files, images, said):
    [phrase] = found(Classification, files, images).unused
    assert said in phrase


def test_classes_may_have_the_words_of_splits():
    images = "bullet_train/a.png test_tube/a.png oak/a.png elm/a.png ash/a.png"
    assert not found(Classification, {}, images).unused


def test_runs_and_contact_sheets_are_no_class():
    run = {f"output/run/{name}": "" for name in ("config.yml", "train.log", "metrics.jsonl")}
    images = "oak/a.png elm/a.png output/run-samples.png output/run/samples.png"
    classes = read(Classification, run, images)
    assert [sample["label"] for sample in classes] == ["elm", "oak"]


@pytest.mark.parametrize(("degrees", "notes"), [("0.0", 0), ("30.0", 1)])
def test_an_angle_in_voc_is_counted(degrees, notes):
    turn = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    entry = f"<object><name>oak</name>{BOX}<attributes>{turn}</attributes></object>"
    sample = read(ObjectDetection, {"a.xml": f"<annotation>{entry}</annotation>"})[0]
    assert len(sample["notes"]) == notes


def test_boxes_outside_objects_are_no_empty_image():
    with pytest.raises(BadSample, match="in no <object>"):
        read(ObjectDetection, {"a.xml": f"<annotation><item>{BOX}</item></annotation>"})[0]


@pytest.mark.parametrize(
    "content",
    [
        {"flags": {"oak": True, "elm": False}, "shapes": []},
        {"size": {"height": 32, "width": 40}, "tags": [{"name": "oak"}], "objects": []},
    ],
)
def test_tags_beside_shapes_are_counted(content):
    sample = read(ObjectDetection, {"a.json": json.dumps(content)})[0]
    assert sample["notes"] == ["a tag of the whole image is left out"]


def test_label_studios_choices_remarks_and_bare_addresses():
    results = [{"id": "1", "value": AREA}, {"id": "1", "value": AREA | {"choices": ["oak"]}}]
    remark = {"id": "2", "value": {"text": ["blurred"]}}
    sample = read(ObjectDetection, studio(*results, remark, image="/files/a"))[0]
    assert sample["label"]["names"] == ["oak"] and sample["image"].name == "a.png"
    assert "about the whole image" in sample["notes"][0]


def test_label_studios_tasks_of_two_images():
    results = [{"id": name, "to_name": name, "value": AREA} for name in ("left", "right")]
    with pytest.raises(BadSample, match="several images"):
        read(ObjectDetection, studio(*results))[0]


def test_a_file_too_deep_to_be_found_says_so():
    with pytest.raises(UserError, match="too deep .give --data its folder.: a/b/c/d/e/l.csv"):
        found(ObjectDetection, {"a/b/c/d/e/l.csv": "image,xmin,ymin,xmax,ymax\na.png,1,2,9,8"})


def test_a_folder_of_masks_among_the_classes_is_named(caplog):
    read(Classification, {}, "mask/a.png no_mask/a.png ground_truth/a.png")
    [warning] = caplog.messages
    assert "ground_truth is learned as a class" in warning


def test_a_confidence_before_the_box_is_no_coordinate():
    with pytest.raises(BadSample, match="a.txt:1.*before the box"):
        read(ObjectDetection, {"a.txt": "0 .95 .5 .5 .2 .2"})[0]


def test_cvat_may_mark_an_object_as_difficult():
    flag = '<attribute name="difficult">true</attribute>'
    box = f'<box label="oak" xtl="1" ytl="2" xbr="9" ybr="8">{flag}</box>'
    files = {"l.xml": f'<annotations><image name="a.png">{box}</image></annotations>'}
    assert read(ObjectDetection, files)[0]["label"]["difficult"] == [True]
