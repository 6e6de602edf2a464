from pathlib import Path

import numpy as np
import pytest

from taskkit import BadSample, UserError
from taskkit_plugins.cls import Classification
from taskkit_plugins.cls.direction import RotatedText
from taskkit_plugins.cls.labels import ClsLabelEncode, classes_of
from taskkit_plugins.vision.formats import ClassFolders


def read(folder, **settings):
    """Each split's labels."""
    task = Classification(**settings)
    return {
        split: [sample["label"] for sample in opened(node)]
        for split, node in task.find_data(folder.resolve()).splits.items()
    }


def opened(node, **keys):
    kind = Classification.components["dataset"][node["name"]]
    return kind(**{key: value for key, value in node.items() if key != "name"}, **keys)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("cat/1.png dog/1.JPG dog/old/2.png", {"train": ["cat", "dog", "dog"]}),
        ("pets/cat/1.png pets/dog/1.png", {"train": ["cat", "dog"]}),
        (
            "cat/1.png __MACOSX/cat/1.png cat/.ipynb_checkpoints/1.png cat/._1.png",
            {"train": ["cat"]},
        ),
        ("car/1.png train/1.png train/old/2.png", {"train": ["car", "train", "train"]}),
        (
            "Training/a/1.png Training/b/1.png valid/b/2.png test/a/3.png",
            {"train": ["a", "b"], "val": ["b"], "test": ["a"]},
        ),
        (
            "x_train/x_train/a/1.png x_train/x_train/b/1.png x_test/x_test/a/1.png x_pred/1.png",
            {"train": ["a", "b"], "test": ["a"]},
        ),
        ("train/a/1.png train/b/1.png test/1.png", {"train": ["a", "b"]}),
    ],
)
def test_class_folders(files, expected, write_images):
    assert read(write_images(*files.split())) == expected


@pytest.mark.parametrize("files", ["1.png 2.png", "train/1.png val/1.png"])
def test_unlabelled_images_are_refused(files, write_images):
    with pytest.raises(UserError, match="found no class labels"):
        read(write_images(*files.split()))


def test_what_is_left_out_is_named(write_images, caplog):
    folder = write_images("train/a/1.png", "train/a/2.heic", "train/3.png", "train/b/1.png")
    write_images("test/1.png", "val/a/1.png")
    (folder / "train/a/Thumbs.db").touch()
    (folder / "labels.csv").write_text("train/a/1.png,dog\n")
    rival, *files = Classification().find_data(folder).unused
    assert "fewer" in rival and [phrase.rpartition(": ")[2] for phrase in files] == [
        "labels.csv",
        "test/1.png",
    ]
    assert len(ClassFolders("data/train")) == 2
    assert "a/2.heic, 3.png" in caplog.text and "Thumbs" not in caplog.text


def test_lists_outrank_folders_that_agree(write_images):
    folder = write_images("x/my cat (2).png", "y/b.png")
    (folder / "train.txt").write_bytes(b"\xef\xbb\xbfx/my cat (2).png 1\r\n\r\ny\\b.png new york")
    assert read(folder) == {"train": ["1", "new york"]}


def labelled(*labels):
    return [{"label": label} for label in labels]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["3", "1", "2 ", "1"], ["1", "2", "3"]),
        ([90, np.int64(5), "10", 1], ["1", "5", "10", "90"]),
        (["no", "010", "yes", ""], ["010", "no", "yes"]),
        (["caf\u00e9", "cafe\u0301", "tea"], ["caf\u00e9", "tea"]),
    ],
)
def test_classes_are_derived(labels, classes):
    assert classes_of(labelled(*labels)) == classes


def test_one_class_is_refused_and_near_spellings_are_named(caplog):
    with pytest.raises(UserError, match="only the class cat"):
        classes_of(labelled("cat", "cat"))
    classes_of(labelled("cat", "Cat", "dog", "1", "01"))
    assert "are not: 01, 1, Cat, cat" in caplog.text


def test_label_list_orders_and_names_the_ids():
    names = Classification(["dog", "cat"]).derive(list)["classes"]
    encode = ClsLabelEncode(names, names)
    assert [encode.index(sample) for sample in labelled("cat", "dog", "1", 0)] == [1, 0, 1, 0]
    with pytest.raises(UserError, match="from 0 to 1"):
        encode.index({"label": "2"})
    with pytest.raises(BadSample, match="dog, cat"):
        encode.index({"label": "cow"})
    with pytest.raises(BadSample):  # an id names nothing without the list
        ClsLabelEncode(names).index({"label": "1"})
    with pytest.raises(UserError, match="more than once"):
        Classification(["a", "b", "a"])


@pytest.mark.parametrize(
    ("labels", "dataset"),
    [("0 180 0", "SimpleDataSet"), ("0 1 1", "SimpleDataSet"), ("Total 0 due", "RotatedText")],
)
def test_only_words_are_turned(labels, dataset, write_images):
    folder = write_images("a.png")
    Path(folder, "gt.txt").write_text("".join(f"a.png\t{label}\n" for label in labels.split()))
    assert Classification(["0", "180"]).find_data(folder).splits["train"]["name"] == dataset


def test_folders_of_angles_are_not_turned(write_images):
    folder = write_images("0/a.png", "180/a.png")
    assert read(folder, label_list=[0, 180]) == {"train": ["0", "180"]}


def test_every_turn_of_an_image_is_in_its_group():
    image = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    turned = RotatedText(lambda: [{"image": image, "label": "word"}] * 2, ["0", "180", "90"])
    assert [sample["label"] for sample in turned] == ["0", "180", "90"] * 2
    assert (turned[0]["image"] == image).all() and (turned[1]["image"] == image[::-1, ::-1]).all()
    assert (turned[2]["image"][0, 0] == image[0, -1]).all()
    assert turned.groups() == ["0"] * 3 + ["1"] * 3


def test_a_second_copy_among_the_classes_is_refused(write_images):
    with pytest.raises(UserError, match="--data .*data/all"):
        read(write_images("a/1.png", "b/1.png", "all/a/1.png", "all/b/1.png"))


@pytest.mark.parametrize(
    "files",
    ["images/1.png masks/1.png", "V/JPEGImages/1.png V/Seg/1.png", "val/images/1.png x/1.png"],
)
def test_images_and_masks_are_no_classes(files, write_images):
    with pytest.raises(UserError, match="found no class labels"):
        read(write_images(*files.split()))


def test_lists_and_folders_that_disagree_are_a_tie(write_images):
    folder = write_images("x/1.png", "x/2.png", "y/3.png", "y/unlisted.png")
    (folder / "train.txt").write_text("x/1.png cat\nx/2.png dog\ny/3.png dog\n")
    with pytest.raises(UserError, match="(?s)list and folders labels cover 3 .*label_format=list"):
        read(folder)
    assert read(folder, label_format="list") == {"train": ["cat", "dog", "dog"]}
    assert read(folder, label_format="folders") == {"train": ["x", "x", "y", "y"]}


def test_lists_of_names_split_class_folders_as_in_food_101(write_images):
    folder = write_images(*(f"food/images/{name}/{n}.jpg" for name in "ab" for n in (1, 2, 3)))
    (meta := folder / "food/meta").mkdir()
    (meta / "test.txt").write_text("b/1\na/2\n")
    with pytest.raises(UserError, match="test.txt names .* no list names those to train on"):
        read(folder)
    (meta / "train.txt").write_text("a/1\nb/2\nb/3\ngone/7\n")
    (meta / "train.json").write_text("{}")
    layout = Classification().find_data(folder)
    train, test = (ClassFolders(n["data_dir"], n["image_set"]) for n in layout.splits.values())
    assert train.groups()[:3] == ["a/1.jpg", "b/2.jpg", "b/3.jpg"]
    assert test.groups() == ["b/1.jpg", "a/2.jpg"]
    assert layout.unused == [
        "in no split: food/images/a/3.jpg",
        "in no form that is read: food/meta/train.json",
    ]
    with pytest.raises(BadSample, match="train.txt:4: no image of this name"):
        train[3]


def test_tiny_imagenet_has_a_table_for_validation(write_images):
    folder = write_images("val/images/val_0.JPEG", "test/images/test_0.JPEG")
    (folder / "val/val_annotations.txt").write_text("val_0.JPEG\tn01\t0\t32\t44\t62\n")
    for name in "n01", "n02":
        write_images(f"train/{name}/images/{name}_0.JPEG")
        (folder / f"train/{name}/{name}_boxes.txt").write_text(f"{name}_0.JPEG\t0\t10\t63\t58\n")
    assert read(folder) == {"train": ["n01", "n02"], "val": ["n01"]}
    [unused] = Classification().find_data(folder).unused
    assert unused.endswith(": test/images/test_0.JPEG")


def test_a_table_of_paths_and_labels(write_images):
    folder = write_images("train/1.png", "train/2.png", "test/3.png")
    (folder / "train.csv").write_text("image_id,label\n1.png,cat\n2.png,dog\n")
    (folder / "sample_submission.csv").write_text("image_id,label\n3.png,cat\n")
    assert read(folder) == {"train": ["cat", "dog"]}


def test_classes_may_be_named_like_licences(write_images):
    names = ["invoice", "license", "notice", "passport"]
    assert read(write_images(*(f"{name}/1.png" for name in names))) == {"train": names}


def test_one_folder_of_listed_images_is_no_class(write_images):
    folder = write_images("photos/0.png", "photos/1.png")
    (folder / "train.txt").write_text("photos/0.png\tc0\nphotos/1.png\tc1\n")
    assert read(folder) == {"train": ["c0", "c1"]}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "id,breed\nk1,pug\nk2,collie"),
        ("labels.csv", "Dogs;;;\n;;;\n;File name;Age;Class\n0;k1.png;3;pug\n\n1;k2.png;4;collie"),
        ("_classes.csv", "filename, pug, collie\nk1.png, 1, 0\nk2.png, 0, 1"),
        (
            "_classes.csv",
            "\tDogs\t\tNote\nfile\tpug\tcollie\tby\nk1.png\t1.0\t0\tx\nk2.png\t0\t1\ty",
        ),
        ("labels.tsv", "label\timage_id\npug\tk1\ncollie\tk2"),
        (
            "metadata.jsonl",
            '{"file_name": "x/k1.png", "label": "pug"}\n'
            '{"file_name": "y/k2.png", "label": "collie"}',
        ),
    ],
)
def test_tables_with_named_columns(write_images, name, text):
    folder = write_images("images/x/k1.png", "images/y/k2.png")
    (folder / name).write_text(text)
    (folder / "sample_submission.csv").write_text("id,label\nk1,pug")
    assert read(folder, label_format="columns") == {"train": ["pug", "collie"]}
    node = Classification(label_format="columns").find_data(folder).splits["train"]
    assert [sample["image"].parent.name for sample in opened(node)] == ["x", "y"]


def test_a_table_may_state_the_splits(write_images):
    folder = write_images("1.png", "2.png", "3.png")
    rows = "image,label,split\n1.png,cat,TRAIN\n2.png,dog,valid\n3.png,cow,spare"
    (folder / "all.csv").write_text(rows)
    assert read(folder) == {"train": ["cat"], "val": ["dog"]}
    assert Classification().find_data(folder).unused == ["1 image that all.csv puts in no split"]


def test_of_several_columns_the_user_chooses(write_images):
    folder = write_images("images/0.png", "images/1.png")
    (folder / "l.csv").write_text('"images/0.png","cat","ann"\n"images/1.png","dog","bob"\n')
    with pytest.raises(UserError, match="which of its columns 2, 3 .*Global.label_column"):
        read(folder)
    node = Classification().find_data(folder).splits["train"]
    assert [sample["label"] for sample in opened(node, label_column="2")] == ["cat", "dog"]


def test_an_image_with_several_classes_is_named(write_images):
    folder = write_images("1.png")
    (folder / "l.csv").write_text("file,cat,dog\n1.png,1,1")
    with pytest.raises(BadSample, match=r"l.csv: 1.png \(cat, dog\).*several classes"):
        read(folder)


@pytest.mark.parametrize(
    ("numbers", "names", "labels"),
    [
        ("0 1", "0 rose\n1 daisy", "rose daisy"),
        ("0 1", "rose\ndaisy", "rose daisy"),
        ("2 1", "rose\ndaisy", "daisy rose"),
        ("0 3", "rose\n\ndaisy\niris", "rose iris"),
        ("1 2", "rose\ndaisy\niris", "1 2"),  # from 0 or from 1
        ("0 7", "rose\ndaisy", "0 7"),
    ],
)
def test_a_file_names_the_numbers_if_they_fit(write_images, numbers, names, labels):
    folder = write_images("a.png", "b.png")
    (folder / "train.txt").write_text("a.png {}\nb.png {}".format(*numbers.split()))
    (folder / "label.txt").write_text(names)
    assert read(folder) == {"train": labels.split()}
    layout = Classification().find_data(folder)
    assert ["label.txt" in phrase for phrase in layout.unused] == [True] * (labels == numbers)
    known_by_number = ClsLabelEncode(numbers.split())
    assert list(map(known_by_number.index, opened(layout.splits["train"]))) == [0, 1]
