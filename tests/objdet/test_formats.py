"""Recognising and reading VOC, COCO and YOLO labels."""

import contextlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskkit import BadSample, UserError
from taskkit_plugins.objdet import ObjectDetection
from taskkit_plugins.objdet.labels import names_in, read_objects
from taskkit_plugins.vision.labels import derive_classes

CAT, DOG = ("cat", 10, 5, 30, 25), ("dog", 40, 10, 80, 40)
DATASETS = ObjectDetection.components["dataset"]
COCODataSet, VOCDataSet, YOLODataSet = (DATASETS[f"{n}DataSet"] for n in ("COCO", "VOC", "YOLO"))


def found(folder="data", **keys):
    layout = ObjectDetection(**keys).find_data(Path(folder).resolve())
    opened = {
        split: DATASETS[node["name"]](**{key: node[key] for key in node if key != "name"})
        for split, node in layout.splits.items()
    }
    return opened, "; ".join([layout.description, *layout.unused])


def objects_of(sample, notes=None):
    def note(cause, count):
        if notes is not None:
            notes[cause] += count

    objects = read_objects(sample, (40, 80), ["cat", "dog"], note)
    return [(name, *box.round(6)) for name, box in zip(objects.names, objects.boxes, strict=True)]


def contents(**keys):
    root = Path("data").resolve()
    return {
        split: {sample["image"].relative_to(root).as_posix(): objects_of(sample) for sample in data}
        for split, data in found(**keys)[0].items()
    }


def test_voc_as_published_uses_the_main_lists(files):
    for name, objects in {"a": [CAT, DOG], "b": [], "c": [DOG], "d": [CAT]}.items():
        files.image(f"VOC/JPEGImages/{name}.jpg", f"VOC/SegmentationClass/{name}.png")
        files.voc(f"VOC/Annotations/{name}.xml", *objects)
    lists = {"train": "a\nb", "val": "c", "trainval": "a\nb\nc", "test": "d"}
    for name, text in (lists | {"cat_train": "a  1\nb -1", "train_val": "c -1"}).items():
        files.write(f"VOC/ImageSets/Main/{name}.txt", text)
    files.write("VOC/ImageSets/Segmentation/train.txt", "d")
    assert contents() == {
        "train": {"VOC/JPEGImages/a.jpg": [CAT, DOG], "VOC/JPEGImages/b.jpg": []},
        "val": {"VOC/JPEGImages/c.jpg": [DOG]},
        "test": {"VOC/JPEGImages/d.jpg": [CAT]},
    }
    Path("data/VOC/ImageSets/Main/train.txt").unlink()
    assert {split: len(images) for split, images in contents().items()} == {"train": 3, "test": 1}


def test_voc_beside_its_images_with_junk_and_an_unlabelled_one(files):
    files.image("é 1.JPG", "renamed.png", "todo.jpg", "__MACOSX/x.jpg")
    files.voc("é 1.xml", CAT)
    files.voc("other.xml", DOG, extra="<filename>C:\\old\\renamed.png</filename>")
    files.write("LICENSE.txt", "0 0.5 0.5 0.5 0.5")
    files.write("pom.xml", "<project/>")
    assert contents() == {"train": {"é 1.JPG": [CAT], "renamed.png": [DOG]}}
    assert "images without a label: todo.jpg" in found()[1]


def test_voc_reads_difficult_and_not_an_objects_parts(files):
    box = "<bndbox><xmin>{}</xmin><ymin>2</ymin><xmax>9.5</xmax><ymax>8</ymax></bndbox>"
    part = f"<part><name>head</name>{box.format(5)}</part>"
    entry = f"<object>{part}<name> cat </name><difficult>1</difficult>{box.format(1)}</object>"
    files.image("a.png")
    files.voc("a.xml", DOG, extra=entry)
    sample = VOCDataSet("data")[0]
    assert objects_of(sample) == [("cat", 1, 2, 9.5, 8), DOG]
    assert sample["label"]["difficult"] == [True, False]


@pytest.mark.parametrize("pattern", ["{kind}/{split}", "{split}/{kind}", "{split}"])
def test_yolo_folders_keep_images_without_labels(files, pattern):
    def at(kind, split):
        return pattern.format(kind=kind, split=split)

    files.image(*(f"{at('images', 'train')}/{name}.jpg" for name in "abc"))
    files.image(f"{at('images', 'valid')}/a.jpg")
    files.yolo(f"{at('labels', 'train')}/a.txt", CAT)
    files.yolo(f"{at('labels', 'train')}/b.txt")
    files.yolo(f"{at('labels', 'valid')}/a.txt", DOG)
    files.write("data.yaml", "nc: 3\nnames: [cat, dog, no]")
    assert {split: list(images.values()) for split, images in contents().items()} == {
        "train": [[CAT], [], []],
        "val": [[DOG]],
    }
    assert found()[0]["train"].classes == ["cat", "dog", "no"]


def test_darknet_lists_with_paths_from_another_machine(files):
    files.image("obj/a.jpg", "obj/b.jpg")
    files.yolo("obj/a.txt", CAT)
    files.yolo("obj/b.txt", DOG)
    files.write("obj.names", "cat\r\ndog\r\n")
    files.write("train.txt", "D:\\darknet\\data\\obj\\a.jpg\n")
    files.write("valid.txt", "/home/x/obj/b.jpg\n")
    assert contents() == {"train": {"obj/a.jpg": [CAT]}, "val": {"obj/b.jpg": [DOG]}}


def test_yolo_numbers_are_the_names_until_a_file_gives_them(files):
    files.image("a.png")
    files.write("a.txt", "10 .5 .5 .5 .5\n2 0.1 0.1 0.5 0.1 0.3 1e0\n")
    assert derive_classes(YOLODataSet("data"), names_in) == ["2", "10"]
    assert objects_of(YOLODataSet("data")[0]) == [("10", 20, 10, 60, 30), ("2", 8, 4, 40, 40)]
    files.write("classes.txt", "a\nb\nc\n")
    with pytest.raises(UserError, match=r"a.txt:1: class 10 has no name in .*classes.txt"):
        YOLODataSet("data")[0]


@pytest.mark.parametrize("line", ["0 40 20 10 10", "0 0,5 0,5 0,1 0,1", "0 .5"])
def test_a_bad_yolo_line_is_named(files, line):
    files.image("a.png")
    files.write("a.txt", f"0 .5 .5 .5 .5\n\n{line}\n")
    with pytest.raises(BadSample, match="a.txt:3"):
        YOLODataSet("data")[0]


def test_coco_as_published_and_with_other_ids_in_validation(files):
    files.image("train2017/1.jpg", "train2017/2.jpg", "val2017/1.jpg")
    files.coco("annotations/instances_train2017.json", {"1.jpg": [CAT, DOG], "2.jpg": []})
    files.coco("annotations/instances_val2017.json", {"1.jpg": [DOG]}, {"dog": 1, "cat": 5})
    people = {"images": [], "annotations": [{"num_keypoints": 0}], "categories": []}
    files.write("annotations/person_keypoints_train2017.json", json.dumps(people))
    files.write("annotations/captions_train2017.json", '{"images": [], "annotations": []}')
    assert contents() == {
        "train": {"train2017/1.jpg": [CAT, DOG], "train2017/2.jpg": []},
        "val": {"val2017/1.jpg": [DOG]},
    }
    derived = ObjectDetection().derive(lambda: found()[0]["train"])
    assert (derived["classes"], derived["category_ids"]) == (["cat", "dog", "no"], [1, 5, 90])


def test_coco_beside_its_images_with_stale_folders(files):
    for split in ("train", "valid"):
        files.image(f"{split}/a.jpg")
        files.coco(f"{split}/_annotations.coco.json", {"..\\upload\\a.jpg": [CAT]})
    assert contents() == {"train": {"train/a.jpg": [CAT]}, "val": {"valid/a.jpg": [CAT]}}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"category_id": 1', '"category_id": 2', r"annotations\[0\] has the category_id 2"),
        ('"id": 5', '"id": 1', r"categories\[1\] repeats the id 1"),
        ('"file_name"', '"file"', r"images\[0\] needs id and file_name"),
        ('"images": [', '"images": [,', "not valid JSON .*line 2"),
        ("a.jpg", "b.jpg", "the images that it lists are missing .tried .*b.jpg"),
    ],
)
def test_a_broken_coco_file_is_refused(files, old, new, message):
    files.image("a.jpg")
    files.coco("l.json", {"a.jpg": [CAT]})
    files.write("l.json", Path("data/l.json").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        found()


def label(files, suffix):
    files.image("a.jpg")
    if suffix == "json":
        files.coco("a.json", {"a.jpg": [CAT, DOG]})
    elif suffix == "xml":
        files.voc("a.xml", CAT, DOG)
    else:
        files.yolo("a.txt", CAT, DOG)
        files.write("classes.txt", "cat\ndog")
    return Path(f"data/a.{suffix}")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("suffix", ["json", "xml", "txt"])
def test_labels_saved_on_windows_read_the_same(files, suffix, encoding):
    path = label(files, suffix)
    path.write_bytes(path.read_text().replace("\n", "\r\n\r\n").encode(encoding))
    assert contents() == {"train": {"a.jpg": [CAT, DOG]}}


def test_names_that_look_the_same_are_one_class(files):
    files.image("a.jpg")
    files.voc("a.xml", ("caf\xe9 cup", 1, 1, 9, 9), (" cafe\u0301\xa0cup", 1, 1, 9, 9))
    assert derive_classes(VOCDataSet("data"), names_in) == ["caf\xe9 cup"]


def test_gbk_needs_the_encoding_key(files):
    files.image("a.jpg")
    files.voc("a.xml", ("小狗", 1, 1, 9, 9))
    files.write("a.xml", Path("data/a.xml").read_text(encoding="utf-8").encode("gbk"))
    with pytest.raises(UserError, match=r"a.xml:2: .*Global.encoding"):
        VOCDataSet("data")[0]
    assert VOCDataSet("data", encoding="gbk")[0]["label"]["names"] == ["小狗"]


def test_a_tie_of_formats_names_the_key_and_more_images_win(files):
    label(files, "xml"), label(files, "json")
    with pytest.raises(UserError, match="(?s)coco and voc .* Global.label_format"):
        found()
    assert isinstance(found(label_format="coco")[0]["train"], COCODataSet)
    files.image("b.jpg")
    files.voc("b.xml")
    assert isinstance(found()[0]["train"], VOCDataSet)


def test_images_alone_or_with_other_labels_are_refused(files):
    files.image("a.jpg")
    files.write("a.txt", "a caption")
    with pytest.raises(UserError, match="found no object detection labels"):
        found()


def test_faulty_boxes_are_repaired_or_left_out_and_counted(files):
    faulty = [("cat", 5, 5, 5, 9), ("cat", 90, 5, 99, 9), ("dog", 40, 10, 95, 50)]
    faulty += [("cat", 30, 25, 10, 5), ("cow", 1, 1, 80.5, 9)]
    files.image("a.jpg")
    files.voc("a.xml", *faulty, extra="<size><width>40</width><height>80</height></size>")
    notes = Counter()
    assert objects_of(VOCDataSet("data")[0], notes) == [DOG, CAT, faulty[-1]]
    for words in ("zero area", "lies outside", "is clipped", "swapped", "'cow'", "another size"):
        assert [count for cause, count in notes.items() if words in cause] == [1]


def test_entities_and_too_many_boxes_are_refused(files):
    files.image("a.jpg", "b.jpg")
    files.write("a.xml", '<!DOCTYPE a [<!ENTITY x "xx">]><annotation>&x;</annotation>')
    files.voc("b.xml", *[CAT] * 10_001)
    with pytest.raises(BadSample, match="entities"):
        VOCDataSet("data")[0]
    with pytest.raises(UserError, match="b.xml: over the limit"):
        objects_of(VOCDataSet("data")[1])


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["json", "xml", "txt"])
@settings(
    max_examples=100,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    at=st.floats(0, 1),
    cut=st.integers(0, 6),
    insert=st.sampled_from([*'-"<>{}[], \n9e.\0²', "", "nan", "null", "1e999", "[]", "true"]),
)
def test_a_damaged_file_is_read_soundly_or_refused_cleanly(files, suffix, at, cut, insert):
    path = label(files, suffix)
    text = path.read_text()
    start = int(at * len(text))
    path.write_text(text[:start] + insert + text[start + cut :], encoding="utf-8")
    with contextlib.suppress(UserError, BadSample):
        for sample in found()[0]["train"]:
            for _, *box in objects_of(sample):
                assert np.isfinite(box).all() and box[0] < box[2] and box[1] < box[3]


def test_bccd_has_its_splits_and_two_boxes_without_area(shared):
    splits, _ = found(shared / "data/bccd")
    assert {name: len(data) for name, data in splits.items()} == {
        "train": 205,
        "val": 87,
        "test": 72,
    }
    notes = []
    for sample in (sample for data in splits.values() for sample in data):
        source = sample["meta"]["source"]
        classes = ["Platelets", "RBC", "WBC"]
        read_objects(sample, (480, 640), classes, lambda c, n, s=source: notes.append((s, c[:19])))
    assert sorted(notes) == [
        (f"Annotations/BloodImage_00{number}.xml", "a box has zero area") for number in (338, 343)
    ]


def test_trimaps_beside_the_labels_are_not_the_photos(files):
    files.image("images/a.jpg", "annotations/trimaps/a.png")
    files.voc("annotations/xmls/a.xml", CAT)
    assert found()[0]["train"][0]["image"].name == "a.jpg"


def test_an_unused_supercategory_is_no_class(files):
    files.image("a.png")
    files.coco("a.json", {"a.png": [CAT]}, {"pets": 0, "cat": 1, "dog": 2})
    document = json.loads(Path("data/a.json").read_text())
    for category, parent in zip(document["categories"], ["none", "pets", "pets"], strict=True):
        category["supercategory"] = parent
    files.write("a.json", json.dumps(document))
    assert found()[0]["train"].classes == ["cat", "dog"]


def test_a_devkit_of_two_years_is_joined(files):
    for year in "VOC2007", "VOC2012":
        files.image(f"{year}/JPEGImages/{year}_a.jpg")
        files.voc(f"{year}/Annotations/{year}_a.xml", CAT)
        files.write(f"{year}/ImageSets/Main/train.txt", f"{year}_a")
    files.image("VOC2007/JPEGImages/b.jpg")
    files.voc("VOC2007/Annotations/b.xml", DOG)
    files.write("VOC2007/ImageSets/Main/test.txt", "b")
    assert {split: [*images.values()] for split, images in contents().items()} == {
        "train": [[CAT], [CAT]],
        "test": [[DOG]],
    }
    assert len(found("data/VOC2007")[0]["train"]) == 1


def test_a_yolo_line_may_end_in_a_confidence(files):
    files.image("a.png")
    files.write("a.txt", "0 .25 .375 .25 .5 .93\n1 .1 .1 .5 .1 .3 1 .8")
    sample = found()[0]["train"][0]
    assert objects_of(sample) == [("0", *CAT[1:]), ("1", 8, 4, 40, 40)]
    assert sum("confidence" in note for note in sample["notes"]) == 2


def test_keypoints_without_a_yaml_file_are_no_polygon(files):
    files.image("a.png")
    files.write("a.txt", "0 .25 .375 .25 .5 .9 .9 2\n0 .25 .375 .25 .5 .9 .9 2 0 0 0")
    assert contents() == {"train": {"a.png": [("0", *CAT[1:])] * 2}}


@pytest.mark.parametrize(
    ("numbers", "names"), [("0 1", "cat dog"), ("0 3", "cat cow"), ("0", "cat"), ("0 2", None)]
)
def test_the_numbers_in_use_settle_a_blank_line_among_the_names(files, numbers, names):
    files.image("a.png")
    files.write("a.txt", "".join(f"{number} .5 .5 .5 .5\n" for number in numbers.split()))
    files.write("classes.txt", "cat\n\ndog\ncow\n")
    if names:
        assert found()[0]["train"][0]["label"]["names"] == names.split()
    else:
        with pytest.raises(UserError, match="classes.txt:2: this line is blank"):
            contents()


def test_each_folder_may_number_its_own_classes(files):
    for folder, names in ("x", "cat\ndog"), ("y", "dog\ncat"):
        files.image(f"{folder}/{folder}.png")
        files.yolo(f"{folder}/{folder}.txt", CAT)
        files.write(f"{folder}/classes.txt", names)
    assert contents() == {"train": {"x/x.png": [CAT], "y/y.png": [("dog", *CAT[1:])]}}
    Path("data/y/classes.txt").rename("data/x/obj.names")
    with pytest.raises(UserError, match="renumber the labels"):
        contents()


def test_the_yaml_file_states_the_splits(files):
    for place in "hill", "lake", "town", "wood":
        files.image(f"images/{place}/{place}.png")
        files.yolo(f"labels/{place}/{place}.txt", CAT)
    files.write("rest.txt", "./images/town/town.png")
    stated = "train: [../images/hill, /old/set/images/lake]\nval: rest.txt\ntest: gone"
    files.write("set.yaml", f"names: [cat]\n{stated}")
    assert {split: len(images) for split, images in contents().items()} == {"train": 2, "val": 1}
    assert "in no split: images/wood/wood.png; labels/wood/wood.txt" in found()[1]
    files.write("set.yaml", "names: [cat]\ntrain: images\nval: images")
    assert list(contents()) == ["train"] and "val split of set.yaml, which repeats" in found()[1]
    files.write("set.yaml", "names: [cat]\ntrain: elsewhere\nval: images/hill")
    assert "its train images are not here" in found()[1]


def test_a_label_may_be_named_like_a_licence(files):
    files.image("images/license.png", "images/b.png")
    files.yolo("labels/license.txt", CAT)
    files.yolo("labels/b.txt")
    files.write("classes.txt", "cat")
    assert contents()["train"]["images/license.png"] == [CAT]


@pytest.mark.parametrize("names", [["0.png", "day2/0.png"], ["day1/0.png", "day2/0.png"]])
def test_a_missing_coco_image_is_not_taken_for_its_namesake(files, names):
    files.image(names[0], "day3/1.png")
    files.coco("l.json", {names[0]: [CAT], names[1]: [DOG], "day3/1.png": []})
    assert [sample["image"].exists() for sample in found()[0]["train"]] == [True, False, True]


def test_cvat_gives_coco_the_box_before_it_was_turned(files):
    files.image("a.png")
    files.coco("l.json", {"a.png": [("cat", 10, 16, 30, 24)]})
    turned = '"attributes": {"rotation": 90}, "bbox"'
    files.write("l.json", Path("data/l.json").read_text().replace('"bbox"', turned))
    assert contents() == {"train": {"a.png": [("cat", 16, 10, 24, 30)]}}


@pytest.mark.parametrize(("encoding", "name"), [("ISO-8859-1", "Ã©tÃ©"), ("GB2312", "小狗")])
def test_voc_is_read_in_the_encoding_that_it_declares(files, encoding, name):
    files.image("a.png")
    files.voc("a.xml", (name, 1, 1, 9, 9))
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + Path("data/a.xml").read_text("utf-8")
    files.write("a.xml", text.encode(encoding))
    assert found()[0]["train"][0]["label"]["names"] == [name]
    files.write("a.xml", text.replace(encoding, "x-mine").encode(encoding))
    with pytest.raises(UserError, match="a.xml.*x-mine"):
        contents()
