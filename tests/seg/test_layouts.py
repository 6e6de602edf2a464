"""What `--data` recognises."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from taskkit import UserError
from taskkit_plugins.vision.formats import MaskFolders


def pairs(split):
    samples = (split.samples.get(index) for index in split.samples.indices())
    root = Path("data").resolve()
    return [tuple(str(s[key].relative_to(root)) for key in ("image", "label")) for s in samples]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{split}/images/{n}.jpg", "{split}/masks/{n}.png"),
        ("img_dir/{split}/{n}.JPG", "ann_dir/{split}/{n}.png"),
        ("{split}/{n}.png", "{split}annot/{n}.png"),
        ("{split}/{n}.png", "{split}_labels/{n}_L.png"),
        ("{split}/y/{n}.png", "{split}/x/{n}.png"),
        ("labelled/{split}/{n}.tif", "other/{split}/{n}.tif"),
        ("{split}/{n}.jpg", "{split}/{n}_mask.png"),
        ("{split}/{n}.jpg", "{split}/{n}.png"),
        ("{split}/{n}_img.jpg", "{split}/{n}_img_mask.png"),
        ("{split}/{n}_sat.jpg", "{split}/{n}_mask.png"),
        ("left/{split}/bonn/{n}_leftImg8bit.png", "gtFine/{split}/bonn/{n}_gtFine_labelIds.png"),
        ("frames/{split}/clip{n}/0.jpg", "gt/{split}/clip{n}/0.png"),
    ],
)
def test_folders_are_paired_by_stem(save, stripes, read, image, mask):
    expected = {
        split: [(image.format(split=split, n=n), mask.format(split=split, n=n)) for n in (1, 2)]
        for split in ("train", "val", "test")
    }
    for image, mask in sum(expected.values(), []):
        save(image)
        save(mask, stripes(0, 1))
        save(Path(mask).with_name(".DS_Store"), "junk")
    job, _ = read()
    assert (pairs(job.train), pairs(job.eval)) == (expected["train"], expected["val"])
    assert job.config["Test"]["dataset"]["name"] == "MaskFolders"


def test_a_lone_pair_of_folders_is_the_whole_set(save, stripes, read, caplog):
    for n in range(20):
        save(f"test/images/{n}.jpg")
        save(f"test/masks/{n + 1}.png", stripes(0, 1))
    job, _ = read()
    assert (len(job.train.samples), len(job.eval.samples)) == (18, 2)
    assert "without a label: test/images/0.jpg" in caplog.text
    assert "no image of this name" in caplog.text and "masks/20.png" in caplog.text


def test_voc_is_split_by_its_lists(save, stripes, read):
    for name in "abcdef":
        save(f"VOC/JPEGImages/{name}.jpg")
    for name in "abc":
        save(f"VOC/SegmentationClass/{name}.png", stripes(0, 1))
        save(f"VOC/SegmentationObject/{name}.png", stripes(0, 2))
    lists = {"Segmentation": ("a c", "b"), "Main": ("a b d", "c e")}
    for kind, (train, val) in lists.items():
        for split, names in {"train": train, "val": val, "trainval": f"{train} {val}"}.items():
            save(f"VOC/ImageSets/{kind}/{split}.txt", names.replace(" ", "\n"))
    job, _ = read()
    assert pairs(job.eval) == [("VOC/JPEGImages/b.jpg", "VOC/SegmentationClass/b.png")]
    assert len(job.train.samples) == 2


def test_a_tie_names_both(save, stripes, read):
    save("images/a.jpg")
    save("first/a.png", stripes(0, 1))
    save("second/a.png", stripes(1, 0))
    with pytest.raises(UserError, match="first/a.png and second/a.png both label.*label_dir"):
        read()


@pytest.mark.parametrize(
    ("image", "mask", "keys"),
    [
        ("x/a.png", "y/a.png", {"image_dir": "x", "label_dir": "y"}),
        ("a.png", "y/a.png", {"label_dir": "y"}),
        ("x/a.png", "a.png", {"image_dir": "x", "label_dir": "."}),
        ("x/a.png", "x/a_gt.png", {"image_dir": "x", "label_dir": "x"}),
    ],
)
def test_named_folders_are_taken_at_their_word(save, image, mask, keys):
    save(image)
    save(mask)  # as colourful as a photograph
    assert MaskFolders("data", **keys).pairs == [(Path(image), Path(mask))]


def test_tables_of_names_split_the_folders(save, stripes, read):
    for name in "123":
        save(f"x/{name}_sat.jpg")
        save(f"x/{name}_mask.png", stripes(0, 1))
    save("train.csv", "id,place\n1,a\n3,b")
    save("val.csv", "id,place\n2,a")
    job, _ = read()
    assert len(job.train.samples) == 2 and pairs(job.eval) == [("x/2_sat.jpg", "x/2_mask.png")]


def test_masks_and_labelme_files_of_the_same_images_are_a_tie(save, stripes, read):
    shape = {"label": "road", "shape_type": "rectangle", "points": [[7, 11], [0, 0]]}
    for name in "ab":
        save(f"images/{name}.jpg")
        save(f"images/{name}.json", json.dumps({"shapes": [shape]}))
        save(f"masks/{name}.png", stripes(0, 1))
    with pytest.raises(UserError, match="label_format"):
        read()
    assert read(label_format="labelme")[0].derived["classes"] == ["background", "road"]
    assert read(label_format="folders")[0].derived["classes"] == ["0", "1"]


@pytest.mark.parametrize("gap", [" ", "\t", "  "])
def test_lists(save, stripes, read, gap):
    for name in ("a", "my cat (2)", "é"):
        save(f"x/{name}.jpg")
        save(f"y/of {name}.png", stripes(0, 1))
    save(
        "train.txt",
        f"\ufeffx\\a.jpg{gap}y\\of a.png\r\n\r\nx/my cat (2).jpg{gap}y/of my cat (2).png",
    )
    save("val.txt", f"/home/me/x/é.jpg{gap}/home/me/y/of é.png")
    save("class_names.txt", "sea\nland")
    job, _ = read()
    assert pairs(job.train) == [
        ("x/a.jpg", "y/of a.png"),
        ("x/my cat (2).jpg", "y/of my cat (2).png"),
    ]
    assert pairs(job.eval) == [("x/é.jpg", "y/of é.png")]
    assert job.derived["classes"] == ["sea", "land"]


def test_when_every_mask_path_is_wrong_one_is_shown(save, read):
    save("a.jpg")
    save("b.jpg")
    save("train.txt", "a.jpg gone/a.png\nb.jpg gone/b.png")
    with pytest.raises(UserError, match=r"tried .*gone/b\.png"):
        read()


def test_other_data_is_refused(save, read):
    save("cats/0.jpg")
    save("dogs/0.jpg")
    save("train.txt", "cats/0.jpg 0\ndogs/0.jpg 1")
    with pytest.raises(UserError, match="found no segmentation labels"):
        read()


def encoded(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def test_labelme(save, read, caplog):
    shapes = [
        {"label": "road", "shape_type": "rectangle", "points": [[7, 11], [0, 0]]},
        {"label": "car", "points": [[4, 0], [30, 0], [30, 3], [4, 3]]},
        {"label": "__ignore__", "shape_type": "circle", "points": [[12, 8], [13, 8]]},
        {"label": "sign", "shape_type": "point", "points": [[1, 1]]},
        {"label": "car", "shape_type": "mask", "points": [[0, 10], [1, 11]]},
    ]
    shapes[-1]["mask"] = encoded(np.eye(2, dtype=np.uint8))
    document = {"shapes": shapes, "imagePath": "..\\old\\name.jpg", "imageData": None}
    for name in "abc":
        save(f"{name}.jpg")
        save(f"{name}.json", json.dumps(document))
    save("d.json", json.dumps(document | {"imageData": encoded(np.zeros((12, 16), np.uint8))}))
    save("unlabelled.jpg")
    Path("data/c.json").write_text('{"shapes": [')
    job, mask = read()
    assert job.derived["classes"] == ["background", "car", "road"]
    expected = np.zeros((12, 16), np.uint8)
    expected[:, :8] = 2
    expected[:4, 4:] = expected[[10, 11], [0, 1]] = 1
    expected[7:10, 12] = expected[8, 11:14] = 255
    assert (mask == expected).all()
    assert len(job.train.samples.whole) == 4
    for phrase in ("has no area", "without a label", "1 x the file is not in LabelMe's format"):
        assert phrase in caplog.text

    save("c.json", json.dumps(document | {"shapes": [shapes[0] | {"label": None}]}))
    read()
    assert "shape has no label" in caplog.text

    save("labels.txt", "__ignore__\n_background_\nroad\ncar")
    assert read()[0].derived["classes"] == ["background", "road", "car"]
    save("labels.txt", "_background_\nroad\nbus")
    with pytest.raises(UserError, match=r"a\.json holds the value car"):
        read()


def test_camvid(shared, read, caplog):
    Path("data").symlink_to(shared / "data/camvid")
    job, _ = read()
    assert (len(job.train.samples), len(job.eval.samples)) == (367, 101)
    assert len(job.derived["classes"]) == 11 and "The value 11 is read as void" in caplog.text


def test_a_test_list_beside_trainval_is_never_trained_on(save, stripes, read, caplog):
    for name in "abcde":
        save(f"images/{name}.jpg")
        save(f"annotations/trimaps/{name}.png", stripes(1, 2, 3))
    save("annotations/trainval.txt", "a 1 1 1\nb 2 1 2\nc 2 1 2")
    save("annotations/test.txt", "d 1 1 1")
    job, _ = read()
    used = sorted(image for split in (job.train, job.eval) for image, _ in pairs(split))
    assert used == [f"images/{name}.jpg" for name in "abc"]
    assert "in no split: annotations/trimaps/e.png; images/e.jpg" in caplog.text


def test_cityscapes_other_pictures_are_no_lone_masks(save, stripes, read, caplog):
    for name in "ab":
        save(f"left/{name}_leftImg8bit.png")
        for kind in ("labelIds", "instanceIds", "color"):
            save(f"gtFine/{name}_gtFine_{kind}.png", stripes(0, 1))
    job, _ = read()
    assert pairs(job.train)[0][1].endswith("labelIds.png") and "Not used" not in caplog.text


def test_numbered_masks_add_to_the_first(save, stripes, read, caplog):
    for name in "ab":
        save(f"{name}.png")
        save(f"{name}_mask.png", stripes(255, 0, 0, 0))
        save(f"{name}_mask_1.png", stripes(0, 0, 1, 0, dtype=bool))
    assert (read()[1] == stripes(1, 0, 1, 0)).all() and "Not used" not in caplog.text


def test_another_folder_of_pictures_is_named(save, stripes, read, caplog):
    for name in "ab":
        save(f"images/{name}.jpg")
        save(f"mask/{name}.png", stripes(0, 1))
        save(f"manual/{name}_first.gif", stripes(1, 0))
    read()
    assert "Not used: pictures that no label goes with: manual/ (2 files)" in caplog.text


def test_a_blank_line_in_a_labels_file_may_have_a_number(save, stripes, read):
    for name in "ab":
        save(f"images/{name}.jpg")
        save(f"masks/{name}.png", stripes(0, 2, 3))
    save("labels.txt", "sky\n\nroad\ncar")
    job, mask = read()
    assert job.derived["mask_values"] == [0, 2, 3] and (mask == stripes(0, 1, 2)).all()


def test_covered_shapes_are_counted_and_lines_explain_a_refusal(save, read, caplog):
    def box(label, *corners):
        return {"label": label, "shape_type": "rectangle", "points": [corners[:2], corners[2:]]}

    shapes = [box("hole", 3, 3, 4, 4), box("plate", 5, 5, 6, 6), box("plate", 1, 1, 9, 9)]
    for name in "ab":
        save(f"{name}.jpg")
        save(f"{name}.json", json.dumps({"shapes": shapes}))
    read()
    assert "1 x a shape is wholly covered" in caplog.text  # a plate under a plate is no loss
    for name in "ab":
        save(f"{name}.json", json.dumps({"shapes": [shapes[0] | {"shape_type": "linestrip"}]}))
    with pytest.raises(UserError, match="2 x a point, line or empty shape"):
        read()
