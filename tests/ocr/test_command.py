"""The command, with three real models of a toy script: coloured letters on a black underline."""

import json
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import pytest
from PIL import Image

import taskkit
from taskkit.cli import main

COLOURS = {"r": (0, 0, 200), "g": (0, 160, 0), "b": (200, 0, 0)}
WORDS = [a + b + c for a in COLOURS for b in COLOURS for c in COLOURS if a != b != c]
TEXT = "rgb brg\ngrg bgr\nrbr gbr"


def write(text, rng=None):
    """A page, and its regions."""
    image, regions = np.full((128, 128, 3), 255, np.uint8), []
    for row, line in enumerate(text.splitlines()):
        for column, word in enumerate(line.split()):
            x, y = np.array([12 + 60 * column, 16 + 36 * row]) + (
                rng.integers(-7, 8, 2) if rng else 0
            )
            for at, letter in enumerate(word):
                image[y : y + 12, x + 14 * at : x + 14 * at + 14] = COLOURS[letter]
            image[y + 12 : y + 16, x : x + 42] = 0
            points = np.array([[0, 0], [42, 0], [42, 16], [0, 16]]) + (x, y)
            regions.append({"transcription": word, "points": points.tolist()})
    return image, regions


def small(task, transforms, parts, **settings):
    split = {
        "dataset": {"transforms": [{"DecodeImage": {"img_mode": "BGR"}}, *transforms]},
        "loader": {"batch_size_per_card": 16, "num_workers": 0},
    }
    architecture, loss, postprocess = parts
    return {
        "Global": {"use_visualdl": False} | settings,
        "Architecture": {"model_type": task} | architecture,
        "Loss": {"name": loss},
        "Optimizer": {"name": "Adam", "lr": {"name": "Cosine", "learning_rate": 0.01}},
        "PostProcess": {"name": postprocess},
        "Metric": {"name": f"{task.title()}Metric"},
        "Train": split,
        "Eval": split,
    }


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("models"), np.random.default_rng(0)
    pages, crops = [], []
    for _ in range(30):
        image, regions = write("\n".join(map(" ".join, rng.choice(WORDS, (3, 2)))), rng)
        pages.append({"image": image, "label": regions})
        for region in regions:
            (left, top), _, (right, bottom), _ = region["points"] + rng.integers(-3, 4, (4, 2))
            crops.append(
                {"image": image[top:bottom, left:right].copy(), "label": region["transcription"]}
            )
    turned = [
        {"image": np.rot90(crop["image"], turns).copy(), "label": str(90 * turns)}
        for crop in crops
        for turns in (0, 2)
    ]

    def train(name, config, samples, steps, overrides=()):
        common = [f"Global.max_steps={steps}", f"Global.save_model_dir={folder / name}"]
        data = {"train": samples, "val": samples[:2]}
        return str(taskkit.train(config, data, [*common, *overrides]).folder)

    quick = ["Train.loader.num_workers=0", "Eval.loader.num_workers=0", "Averaging=null"]
    quick += ["Train.loader.batch_size_per_card=4", "Global.use_visualdl=false"]
    quick += ["Train.dataset.transforms.RandomWindow.size=[64,64]"]
    reader = {
        "Backbone": {"name": "PlainNet", "height": 16, "layers": [[8, 2, 2], [16, 2, 2]]},
        "Neck": {"name": "SequenceEncoder", "encoder_type": "fc", "hidden_size": 16},
        "Head": {"name": "CTCHead"},
    }
    rec = small(
        "rec",
        [
            {"CTCLabelEncode": None},
            {"RecResizeImg": {"image_shape": [3, 16, 48]}},
            {"KeepKeys": {"keep_keys": ["image", "label", "length"]}},
        ],
        (reader, "CTCLoss", "CTCLabelDecode"),
        character_dict_path="auto",
    )
    cls = small(
        "cls",
        [
            {"ClsLabelEncode": None},
            {"ClsResizeImg": {"image_shape": [3, 28, 28]}},
            {"KeepKeys": {"keep_keys": ["image", "label"]}},
        ],
        ({"Backbone": {"name": "LeNet"}, "Head": {"name": "ClsHead"}}, "ClsLoss", "ClsPostProcess"),
    )
    return {
        "det": train("det", "det_db.yml", pages, 80, quick),
        "rec": train("rec", rec, crops, 90),
        "cls": train("cls", cls, turned, 100, ["Optimizer.lr.learning_rate=0.003"]),
        "words": train("words", cls, crops, 1),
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


def test_options_reach_the_models_and_losses_are_counted(ocr):
    out, err = ocr("page.png", "--min-confidence", 1)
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
        hmeans | {"precision": 2 / 5, "recall": 2 / 6, "samples": 1, "skipped": 1}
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
