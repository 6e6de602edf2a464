import contextlib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from taskkit import UserError
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.splits import split_of
from taskkit_plugins.vision.formats import SimpleDataSet

BOX = '[{"transcription": "a", "points": [[0, 0], [9, 0], [9, 9], [0, 9]]}]'


def find_lists(folder, kind):
    return SimpleDataSet.variant(kind=kind).find(Folder(folder.resolve()))


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def read(content, images, **options):
    write({"list.txt": content} | dict.fromkeys(images, ""))
    dataset = SimpleDataSet(".", ["list.txt"], **options)
    return [(sample["image"].as_posix(), sample["label"]) for sample in dataset]


def found(folder, kind="regions"):
    """split -> its images, as the layout's own datasets give them."""
    return {
        split: [
            sample["image"].relative_to(Path.cwd()).as_posix()
            for sample in SimpleDataSet(node["data_dir"], node["label_file_list"])
        ]
        for split, node in find_lists(Path(folder), kind).splits.items()
    }


@pytest.mark.parametrize(
    "content",
    [
        "a.png\t纽约 x\nb.png\ty\n".encode("utf-8-sig"),
        "a.png\t纽约 x\r\nb.png\ty\r\n".encode("utf-16"),
        "\na.png\t纽约 x\n \n\t\nb.png\ty",
        "a.png\t纽约 x\t\t\nb.png\ty\t\t\n",
        "a.png 纽约 x\nb.png  y\n",
        '"a.png"\t纽约 x\n b.png \ty\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(content):
    assert read(content, ["a.png", "b.png"]) == [("a.png", "纽约 x"), ("b.png", "y")]


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ('a.png\t"SALE"', '"SALE"'),
        ('a.png\t"""SALE"""', '"SALE"'),
        ('"a.png"\t"SALE"', "SALE"),
        ('a.png\t"[{""points"": []}]"', '[{"points": []}]'),
    ],
)
def test_only_a_spreadsheets_quotes_are_removed(line, label):
    assert read(line, ["a.png"]) == [("a.png", label)]


def test_a_third_column_is_refused():
    with pytest.raises(UserError, match="list.txt:1.*two columns"):
        read("a.png\tword\t0.98", ["a.png"])


def test_gbk_is_refused_until_named():
    content = "a.png\t中文\n".encode("gbk")
    write({"data/list.txt": content})
    with pytest.raises(UserError, match=r"list.txt:1.*encoding"):
        find_lists(Path("data"), "text")
    assert read(content, ["a.png"], encoding="gbk") == [("a.png", "中文")]


@pytest.mark.parametrize("delimiter", ["\t", " "])
def test_an_existing_file_settles_a_split_at_a_space(delimiter):
    rows = read("my cat (2).png 1", ["my cat (2).png"], delimiter=delimiter)
    assert rows == [("my cat (2).png", "1")]
    with pytest.raises(UserError, match=r"list.txt:2.*tried gone.png"):
        read("\ngone.png new york", [], delimiter=delimiter)
    with pytest.raises(UserError, match="more than one"):
        read("a.png b.png c", ["a.png", "a.png b.png"], delimiter=delimiter)


@pytest.mark.parametrize(
    ("listed", "actual"),
    [
        ("imgs\\a.png", "imgs/a.png"),
        ("图/é.png", "图/e\u0301.png"),
        ("a.jpg", "a.JPG"),
        ("a.JPG", "a.jpg"),
        ("/home/someone/set/imgs/a.png", "imgs/a.png"),
        ("D:\\set\\imgs\\a.png", "imgs/a.png"),
    ],
)
def test_paths_from_other_systems_are_found(listed, actual):
    [(path, _)] = read(f"{listed}\tx", [actual, "a.png"])
    assert Path(path).samefile(actual)


def test_a_missing_image_is_not_taken_for_its_namesake():
    assert read("train/a.png\tx", ["a.png"]) == [("train/a.png", "x")]


def test_parts_sources_and_groups():
    write({"a.txt": "p_crop_0.jpg\tx\n\np_crop_1.jpg\ty", "none.txt": "", "b.txt": "q\\r.jpg\tz"})
    dataset = SimpleDataSet(".", ["a.txt", "none.txt", "b.txt"])
    assert dataset.part_sizes == [2, 0, 1]
    assert [sample["meta"]["source"] for sample in dataset] == ["a.txt:1", "a.txt:3", "b.txt:1"]
    assert dataset.groups() == ["p.jpg", "p.jpg", "q/r.jpg"]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from([*'\t\n \\/"[{.:é\0', "a.png", "x" * 300]), max_size=12))
def test_any_list_is_read_or_refused(pieces):
    with contextlib.suppress(UserError):
        rows = read("".join(pieces), ["a.png"])
        lines = [line for line in "".join(pieces).split("\n") if line.strip()]
        assert sum("a.png" in line for line in lines) <= len(rows) <= len(lines)
    with contextlib.suppress(UserError):
        find_lists(Path(), "text")


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("train_icdar2015_label.txt", "train"),
        ("TrainingSet/gt.txt", "train"),
        ("testing_data/gt.txt", "test"),
        ("train_data/VALIDATION.txt", "val"),
        ("latest/contest.txt", None),
        ("train_val.txt", None),
    ],
)
def test_split_names(path, split):
    assert split_of(Path(path)) == split


def test_lists_are_told_apart_by_content():
    write(
        {
            "d/lists/training.txt": f"img/a.png\t{BOX}",
            "d/lists/validation.txt": "img/b.png\t[]",
            "d/all.txt": f"img/a.png\t{BOX}",
            "d/test.txt": "img/a.png\t[hello]",
            "d/classes.txt": "cat\ndog",
            "d/LICENSE.txt": f"img/a.png\t{BOX}",
            "d/.ipynb_checkpoints/train.txt": f"img/a.png\t{BOX}",
            "d/img/a.png": "",
            "d/img/b.png": "",
        }
    )
    assert found("d") == {"train": ["d/img/a.png"], "val": ["d/img/b.png"]}
    assert found("d", "text") == {"train": ["d/img/a.png"]}
    assert find_lists(Path("d"), "regions").spare["no split is named"] == [
        Path("d/all.txt").resolve()
    ]
    assert find_lists(Path("d/img"), "regions") is None


def test_bare_names_are_looked_for_in_their_splits_folder():
    write({f"d/{split}.txt": f"1.png\t{BOX}" for split in ("train", "test")})
    write({"d/train_images/1.png": "", "d/test_images/1.png": ""})
    assert found("d") == {"train": ["d/train_images/1.png"], "test": ["d/test_images/1.png"]}


@pytest.mark.parametrize("name", ["scans", "renamed"])
def test_ppocrlabel(name):
    write({f"{name}/Label.txt": f"scans/a.png\t{BOX}", f"{name}/a.png": ""})
    write({f"{name}/fileState.txt": "C:\\scans\\a.png\t1"})
    assert found(name) == {"train": [f"{name}/a.png"]}
    assert find_lists(Path(name), "text") is None


def test_a_copy_of_ppocrlabels_folder_uses_its_own_images():
    for name in "scans", "copy", "d/train", "d/test":
        written = "train" if "/" in name else "scans"
        write({f"{name}/Label.txt": f"{written}/a.png\t{BOX}", f"{name}/a.png": ""})
    assert found("copy") == {"train": ["copy/a.png"]}
    assert found("d") == {"train": ["d/train/a.png"], "test": ["d/test/a.png"]}


@pytest.mark.parametrize(
    ("lists", "images", "message"),
    [
        (["a.txt", "b.txt"], ["1.png"], "which of a.txt, b.txt.*label_file_list"),
        (["train1.txt", "train2.txt"], ["1.png"], "train1.txt, train2.txt.*label_file_list"),
        (["gt.txt"], ["x/1.png", "y/1.png"], "any of x, y.*data_dir"),
        (["gt.txt"], [], r"missing \(tried .*d.1\.png"),
    ],
)
def test_what_cannot_be_settled_is_refused(lists, images, message):
    write({f"d/{name}": f"1.png\t{BOX}" for name in lists} | {f"d/{name}": "" for name in images})
    with pytest.raises(UserError, match=message):
        find_lists(Path("d"), "regions")
