"""The command, with three real models of a toy script."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import pytest
from PIL import Image

import taskkit
from taskkit.cli import main
from taskkit_plugins.ocr.reading import Reading
from tests.lettering import samples, write
from tests.models import FRUGAL

TEXT = "rgb brg\ngrg bgr\nrbr gbr"


DIRECTION = {
    "_base_": "cls_resnet.yml",
    "Architecture": {"Backbone": {"name": "LeNet"}},
    "Optimizer": {"lr": {"learning_rate": 0.003}},
    "Global": None,
    "WithData": None,
}
LINES = [
    {"DecodeImage": {"img_mode": "BGR"}},
    "ClsLabelEncode",
    {"ClsResizeImg": {"image_shape": [3, 28, 28]}},
    {"KeepKeys": {"keep_keys": ["image", "label"]}},
]


@pytest.fixture(scope="module")
def models(tmp_path_factory, learned):
    folder, (pages, crops) = tmp_path_factory.mktemp("models"), samples()
    turned = [
        {"image": np.rot90(crop["image"], turns).copy(), "label": str(90 * turns)}
        for crop in crops
        for turns in (0, 2)
    ]

    def train(name, config, data, steps, overrides):
        overrides = FRUGAL | overrides | {"Averaging": None, "Global.max_steps": steps}
        overrides |= {"Global.save_model_dir": folder / name}
        return str(taskkit.train(config, {"train": data, "val": data[:2]}, overrides).folder)

    det = {
        "Train.loader.batch_size_per_card": 4,
        "Train.dataset.transforms.RandomWindow.size": [64, 64],
    }
    cls = {f"{split}.dataset.transforms": LINES for split in ("Train", "Eval")}
    cls |= {"Train.loader.batch_size_per_card": 16}
    return {
        "det": train("det", "det_db.yml", pages, 80, det),
        "rec": str(learned("rec_crnn.yml").folder),
        "cls": train("cls", DIRECTION, turned, 100, cls),
        "words": train("words", DIRECTION, crops, 1, cls),
    }


@pytest.fixture
def ocr(models, capsys):
    cv2.imwrite("page.png", write(TEXT)[0])

    def run(*arguments, code=0):
        capsys.readouterr()
        result = main(["ocr", "--det", models["det"], "--rec", models["rec"], *map(str, arguments)])
        captured = capsys.readouterr()
        assert result == code, captured.err
        return captured

    return run


def save_pages(name, *texts):
    first, *rest = (Image.fromarray(write(text)[0][..., ::-1]) for text in texts)
    first.save(name, save_all=True, append_images=rest, resolution=150)


def test_a_page_becomes_text_json_and_a_picture(ocr):
    assert ocr("page.png").out == TEXT + "\n"
    [page] = json.loads(ocr("page.png", "--json", "--draw", "drawn").out)
    assert (page["input"], page["page"], page["text"]) == ("page.png", None, TEXT)
    assert [word["line"] for word in page["words"]] == [0, 0, 1, 1, 2, 2]
    image, regions = write(TEXT)
    picture = cv2.imread("drawn/0001-page.png")
    assert picture.shape == (128, 256, 3) and (picture[:, :128] != image).any()
    for word, region in zip(page["words"], regions, strict=True):
        assert np.abs(np.subtract(word["box"], region["points"])).max() < 6
        assert 0.5 < word["confidence"] <= 1 and 0.5 < word["box_score"] <= 1
        (left, top), _, (right, bottom), _ = region["points"]
        assert picture[top:bottom, 128 + left : 128 + right].min() < 128


def test_folders_pdfs_and_tiffs_give_every_page(ocr):
    Path("in/deep").mkdir(parents=True)
    save_pages("in/a.PDF", "rgb brg", "", "grg")
    save_pages("in/deep/b.tif", "bgr", "rbr")
    Path("in/photo.heic").touch()
    out, err = ocr("in", "--json")
    assert "not read, by their suffixes: photo.heic" in err
    pages = json.loads(out)
    assert [(page["page"], page["text"]) for page in pages] == [
        (1, "rgb brg"),
        (2, ""),
        (3, "grg"),
        (1, "bgr"),
        (2, "rbr"),
    ]
    assert (
        ocr("in/deep/b.tif").out
        == "==> in/deep/b.tif page 1 <==\nbgr\n\n==> in/deep/b.tif page 2 <==\nrbr\n"
    )


def test_unreadable_inputs_do_not_lose_the_rest(ocr):
    Path("empty").mkdir()
    Path("cut.png").write_bytes(Path("page.png").read_bytes()[:200])
    Path("bad.pdf").write_text("%PDF-1.4 and no more")
    save_pages("one.pdf", "grg")
    document = pypdfium2.PdfDocument("one.pdf")
    document.new_page(14000, 14000, index=0)
    document.save("huge.pdf")
    causes = {"gone.png": "no such file", "empty": "no images", "cut.png": "damaged"}
    causes |= {"bad.pdf": "no PDF", "huge.pdf": "lower --dpi"}
    out, err = ocr(*causes, "page.png", "--json", code=2)
    *failed, second, last = json.loads(out)
    for page, (name, cause) in zip(failed, causes.items(), strict=True):
        assert page["input"] == name and cause in page["error"] and name in err
    assert (second["page"], second["text"], last["text"]) == (2, "grg", TEXT)
    assert "5 of 7" in err


def test_the_classifier_turns_the_words_and_their_order(ocr, models):
    cv2.imwrite("over.png", write(TEXT)[0][::-1, ::-1])
    upright, over = json.loads(ocr("page.png", "over.png", "--cls", models["cls"], "--json").out)
    assert upright["text"] == over["text"] == TEXT
    assert {word["angle"] for word in over["words"]} == {180}


def test_options_reach_the_models_and_losses_are_counted(ocr, monkeypatch):
    def doubtful(reading, region=Reading.region):
        return replace(region(reading), confidence=0.5)

    monkeypatch.setattr(Reading, "region", doubtful)  # these models are sure of every word
    out, err = ocr("page.png", "--min-confidence", 0.6)
    assert not out and "6 x a box is under --min-confidence" in err
    assert len(ocr("page.png", "-o", "det.PostProcess.max_candidates=2").out.split()) == 2


def test_the_score_needs_both_the_box_and_the_text(ocr):
    regions = write(TEXT)[1]
    for region, text in zip(regions, ["###", "BRG", "other"], strict=False):
        region["transcription"] = text
    regions[3]["points"] = [[0, 116], [40, 116], [40, 126], [0, 126]]
    regions.append(
        {"transcription": "missed", "points": [[60, 116], [99, 116], [99, 126], [60, 126]]}
    )
    Path("train.txt").write_text("page.png\t[]\n")
    Path("test.txt").write_text(f"page.png\t{json.dumps(regions)}\npage.png\t[{{\n")
    scores = json.loads(ocr("--data", ".", "--split", "test", "--json", code=2).out)
    hmeans = {"hmean": 4 / 11, "norm_hmean": 6 / 11, "box_hmean": 8 / 11}
    assert scores == pytest.approx(
        hmeans
        | {"word_f1": 6 / 11, "precision": 2 / 5, "recall": 2 / 6, "samples": 1, "skipped": 1}
    )
    assert "choose one with --split" in ocr("--data", ".", code=2).err
    assert "nothing to score" in ocr("--data", ".", "--split", "train", code=2).err


def test_an_icdar_folder_is_scored_whole(ocr):
    rows = [[*np.ravel(region["points"]), region["transcription"]] for region in write(TEXT)[1]]
    Path("gt_page.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    assert "\nhmean       1.0000\n" in ocr("--data", ".").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--det {rec}", "task is rec, and --det needs a text detector"),
        ("--cls {det}", "task is det, and --cls needs"),
        ("--cls {words}", "--cls needs angles"),
        ("--det nowhere", "--det: nowhere: no such file"),
        ("--det w.pdparams", "--det-config CONFIG"),
        ("--data .", "either INPUT"),
        ("--split test", "part of --data"),
        ("--draw .", "new or empty"),
        ("-o PostProcess.thresh=0.5", "start the key with its model"),
    ],
)
def test_refusals(ocr, models, arguments, message):
    Path("w.pdparams").touch()
    out, err = ocr("page.png", *arguments.format(**models).split(), code=2)
    assert message in err and not out


def test_paddleocr_configs_and_weights_are_models(shared, capsys):
    trained = shared / "paddleocr/trained"
    image = cv2.imread(str(shared / "data/funsd/images/00283813.png"))
    cv2.imwrite("part.png", image[:256, :448])
    arguments = ["--det", trained / "funsd_db.pdparams", "--det-config", trained / "funsd_db.yml"]
    arguments += ["--rec", trained / "funsd_crnn.yml", "part.png", "-o"]
    arguments += [f"rec.Global.checkpoints={trained / 'funsd_crnn.pdparams'}"]
    arguments += [f"rec.Global.character_dict_path={trained / 'ascii.txt'}"]
    assert main(["ocr", *map(str, arguments)]) == 0
    assert "Sample" in capsys.readouterr().out.split()
