"""ICDAR, LabelMe and word lists, as their sets are downloaded and as spreadsheets save them."""

import base64
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from taskkit import BadSample, UserError
from taskkit_plugins.vision.text import PAGES, TEXT_DATASETS, find_text_data

CORNERS, QUAD = "1,2,9,2,9,7,1,7", [[1, 2], [9, 2], [9, 7], [1, 7]]
PNG = cv2.imencode(".png", np.zeros((8, 10), np.uint8))[1].tobytes()
ICDARDataSet, find_pages = TEXT_DATASETS["ICDARDataSet"], PAGES.find


def write(files):
    for name, content in files.items():
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(PNG if content is None else content.encode())


def opened(layout):
    return {
        split: list(TEXT_DATASETS[node["name"]](**{k: v for k, v in node.items() if k != "name"}))
        for split, node in layout.splits.items()
    }


def pages(**keys):
    """split -> image -> its first text."""
    root = Path("data").resolve()
    return {
        split: {str(s["image"].relative_to(root)): s["label"][0]["transcription"] for s in samples}
        for split, samples in opened(find_pages(root, **keys)).items()
    }


@pytest.mark.parametrize(
    ("image", "label", "train", "other", "split"),
    [
        ("{}/1.jpg", "{}/1.txt", "TrainingSet", "validation", "val"),
        ("ch4_{}_images/img_1.jpg", "Challenge4_{}_GT/gt_img_1.txt", "training", "test", "test"),
        ("set/{}/img/1.JPG", "set/{}/box/1.csv", "training_data", "testing_data", "test"),
        ("{}/images/1.png", "{}/gt_1.txt", "train", "val", "val"),
        ("images/{}/1.png", "gts/{}/1.png.txt", "train", "val", "val"),
    ],
)
def test_icdar_sets_as_downloaded(image, label, train, other, split):
    for name in train, other:
        write({image.format(name): None, label.format(name): f"{CORNERS},{name}"})
    assert pages() == {"train": {image.format(train): train}, split: {image.format(other): other}}


def test_a_lone_folder_is_the_whole_set_and_other_text_files_are_no_labels():
    write({"test/img/1.jpg": None, "test/box/1.txt": f"{CORNERS},a", "test/key/1.txt": '{"a": 1}'})
    assert pages() == {"train": {"test/img/1.jpg": "a"}}


def test_a_label_never_takes_the_image_of_another_split():
    write({"train_gt/gt_1.txt": f"{CORNERS},a", "test_images/1.jpg": None})
    with pytest.raises(UserError, match="no image in its split has its name: train_gt"):
        pages()


def test_the_reading_that_labels_every_image_wins_and_a_tie_names_both():
    write({"img/1.jpg": None, "img/2.jpg": None, "draft/1.txt": f"{CORNERS},old"})
    write({"gt/1.txt": f"{CORNERS},a", "gt/2.txt": f"{CORNERS},b", "some.txt": "img/1.jpg\t[]"})
    assert pages() == {"train": {"img/1.jpg": "a", "img/2.jpg": "b"}}
    rival, lists, draft = find_pages(Path("data").resolve()).unused
    assert "regions" in rival and "some.txt" in lists and "draft/1.txt" in draft

    write({"all.txt": "img/1.jpg\t[]\nimg/2.jpg\t[]"})
    with pytest.raises(UserError, match=r"(?s)all\.txt.*ICDAR files.*Global\.label_format"):
        pages()
    assert len(pages(label_format="icdar")["train"]) == 2
    assert "some.txt" in find_pages(Path("data").resolve(), label_format="regions").unused[0]
    write({"draft/2.txt": f"{CORNERS},old"})
    with pytest.raises(UserError, match="draft/1.txt and gt/1.txt .*label_dir"):
        pages(label_format="icdar")


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "@,No. 5, High St,", ["No. 5, High St,"]),
        ("a.txt", '@,"SALE"\n@,1,000\n@,,\n@,\n@', ['"SALE"', "1,000", ",", "", ""]),
        ("a.csv", 'x1,y1,x2,y2,x3,y3,x4,y4,text\n@,"a, b"\n,,,\n@,"""c"""', ["a, b", '"c"']),
        ("a.csv", "@,a,,\n@,b,c,d\n@,###,,", ["a", "b,c,d", "###"]),
        ("a.csv", "@,a,\n@,###,", ["a", "###"]),
        ("a.csv", "1;2;9;2;9;7;1;7;a,b", ["a,b"]),
        ("a.txt", "1.0, 2, 9, 2, 9, 7, 1, 7, a", ["a"]),
        ("a.txt", "@,Latin,a\n@,None,###", ["a", "###"]),
        ("a.txt", "", []),
    ],
)
def test_icdar_texts(name, content, texts):
    write({"a.png": None, name: content.replace("@", CORNERS), "b.png": None, "b.txt": CORNERS})
    label = ICDARDataSet("data")[0]["label"]
    assert label == [{"transcription": text, "points": QUAD} for text in texts]


@pytest.mark.parametrize("line", ["1,2,9,7,word", f"{CORNERS},3,4,5,6,word", "a title"])
def test_another_kind_of_line_is_named(line):
    write({"a.png": None, "a.txt": f"{CORNERS},a\n{line}"})
    with pytest.raises(BadSample, match="a.txt:2"):
        ICDARDataSet("data")[0]


def test_labelme_shapes_become_regions():
    shapes = [
        {"label": "box", "shape_type": "rectangle", "points": [[9, 7], [1, 2]]},
        {"label": "###", "points": QUAD[:3]},
        {"label": "mark", "shape_type": "line", "points": QUAD[:2]},
    ]
    write({"a.json": json.dumps({"shapes": shapes, "imageData": base64.b64encode(PNG).decode()})})
    [sample] = opened(find_pages(Path("data").resolve()))["train"]
    assert sample["image"] == PNG and "no area" in sample["notes"][0]
    assert [(r["transcription"], r["points"]) for r in sample["label"]] == [
        ("box", QUAD),
        ("###", QUAD[:3]),
    ]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ('w.png, "\\"SALE\\""', '"SALE"'),
        ('w.png," ""a, b""",,', "a, b"),
        ('w.png,"""SALE"""', '"SALE"'),
        ("filename,words\nw.png,new york", "new york"),
        ("Title\t\nfile\ttext\nw.png\tnew york\nw.png\tnew york", "new york"),
        ("w.png;a,b\n;\nw.png;a,b", "a,b"),
    ],
)
def test_word_lists_beside_their_coordinates(content, text):
    write({"words/w.png": None, "gt.txt": content, "coords.txt": f"w.png,{CORNERS}"})
    samples = opened(find_text_data(Path("data").resolve()))["train"]
    assert {sample["label"] for sample in samples} == {text}


def test_a_list_in_another_form_is_shown():
    write({"w.png": None, "gt.txt": "word = w.png"})
    with pytest.raises(UserError, match=r"names images, but in another form .'word = w.*gt.txt"):
        find_text_data(Path("data").resolve())


@pytest.mark.parametrize(
    "text",
    [
        '1, 2, 9, 7," ""No. 5"""',
        '"1"," 2"," 9"," 7"," ""No. 5"""',
        'sep=;\n1;2;9;7;"No. 5";;\n;;;;;\n',
        '1\t2\t9\t7\t"No. 5"',
    ],
)
def test_icdar_2013_as_a_spreadsheet_saves_it(text):
    write({"1.png": None, "gt_1.txt": text})
    assert ICDARDataSet("data")[0]["label"] == [{"transcription": "No. 5", "points": QUAD}]


@pytest.mark.parametrize("gap", [" ", ", "])
def test_icdar_2013_has_boxes(gap):
    line = gap.join(["1", "2", "9", "7", r'"\"A\", b"'])
    write({"Images/1.png": None, "GT/gt_1.txt": f"{line}\r\n"})
    [sample] = opened(find_pages(Path("data").resolve()))["train"]
    assert sample["label"] == [{"transcription": '"A", b', "points": QUAD}]
    write({"GT/gt_1.txt": f"{line}\n1 2 9"})
    with pytest.raises(BadSample, match="gt_1.txt:2.*left top"):
        ICDARDataSet("data")[0]


def crops():
    node = find_text_data(Path("data").resolve()).splits["train"]
    keys = {key: value for key, value in node.get("pages", node).items() if key != "name"}
    dataset = TEXT_DATASETS[node.get("pages", node)["name"]](**keys)
    return list(TEXT_DATASETS["TextCrops"](lambda: dataset) if "pages" in node else dataset)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('@,"oak"\n@,"a, b"', ["oak", "a, b"]),
        ('@,"oak"\n@,elm', ['"oak"', "elm"]),
        ('@,0,"oak"\n@,1,"elm"', ["oak", "###"]),
        ("@,0,oak\n@,1,elm", ["oak", "###"]),
        ("@,1,000,000\n@,640,480,32", ["1,000,000", "640,480,32"]),
    ],
)
def test_what_tools_put_around_an_icdar_text(content, texts):
    write({"a.png": None, "a.txt": content.replace("@", CORNERS)})
    assert [region["transcription"] for region in ICDARDataSet("data")[0]["label"]] == texts


def test_a_fifth_corner_is_no_text():
    write({"a.png": None, "a.txt": "1,2,5,1,9,2,9,7,1,7,oak"})
    sample = ICDARDataSet("data")[0]
    assert sample["label"] == [{"transcription": "oak", "points": [QUAD[0], [5, 1], *QUAD[1:]]}]
    assert "fifth corner" in sample["notes"][0]


def test_labelme_has_no_first_corner_and_x_anylabeling_keeps_its_words_apart():
    points = QUAD[3:] + QUAD[:3]
    shapes = [{"label": "oak", "points": points, "description": "a comment"}]
    shapes += [{"label": "text", "points": points, "description": "elm", "kie_linking": []}]
    write({"a.png": None, "a.json": json.dumps({"shapes": shapes})})
    assert [(c["label"], c["image"].shape[:2]) for c in crops()] == [
        ("oak", (5, 8)),
        ("elm", (5, 8)),
    ]


def test_tall_texts_are_turned_and_placeholders_left_out(caplog):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 10, 3), np.uint8)
    tall = [[1, 0], [4, 0], [4, 8], [1, 8]]
    texts = {"down": tall, "1": tall, "TEMPORARY": QUAD}
    regions = [{"transcription": text, "points": points} for text, points in texts.items()]
    write({"Label.txt": f"a.png\t{json.dumps(regions)}"})
    cv2.imwrite("data/a.png", pixels)
    turned, digit = crops()
    assert (turned["image"] == np.rot90(pixels[:, 1:4])).all() and digit["image"].shape[:2] == (
        8,
        3,
    )
    assert "1 x a text runs down" in caplog.text and "placeholder TEMPORARY" in caplog.text
    write({"Label.txt": f"a.png\t{json.dumps([regions[0] | {'transcription': ''}] * 2)}"})
    with pytest.raises(UserError, match="no region has a text to learn: 2 x"):
        crops()


@pytest.mark.parametrize(
    "files",
    [
        {"a.gt.txt": "oak, elm\n"},
        {"metadata.jsonl": '{"file_name": "a.png", "text": "oak, elm"}'},
        {"words.txt": "file\twriter\ttext\na.png\t7\toak, elm"},
        {"gt.txt": "oak, elm\ta.png"},
        {"words.csv": ',file,writer,text\n0,a.png,7,"oak, elm"'},
    ],
)
def test_texts_of_whole_images(files):
    write({"a.png": None} | files)
    assert [(crop["image"].name, crop["label"]) for crop in crops()] == [("a.png", "oak, elm")]


def test_numbers_stand_for_a_lexicons_words_if_the_names_agree():
    write({"1_ELM_1.png": None, "lexicon.txt": "ash\nelm", "train.txt": "./1_ELM_1.png 1"})
    assert [crop["label"] for crop in crops()] == ["ELM"]
    write({"1_ELM_1.png": None, "train.txt": "./1_ELM_1.png 0"})
    assert [crop["label"] for crop in crops()] == ["0"]
    [doubt] = find_text_data(Path("data").resolve()).unused
    assert "may stand for its words" in doubt and "lexicon.txt" in doubt
