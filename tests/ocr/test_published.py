"""PaddleOCR's inference folders and published names, as a MODEL."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from huggingface_hub import constants

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit_plugins.ocr import Reader
from taskkit_plugins.vision.paddleocr import DETECTORS, RECOGNISERS
from tests.core.test_download import cache, server  # noqa: F401 (fixtures)
from tests.lettering import write
from tests.ocr import folders

TEXT = "rgb brg\ngrg bgr"
PAGE, REGIONS = write(TEXT)
WORD = PAGE[15:33, 11:55]
DET, REC = "PP-OCRv6_small_det", "PP-OCRv6_small_rec"


@pytest.fixture(autouse=True)
def on_disk(monkeypatch):
    monkeypatch.delenv("TASKKIT_MODELS", raising=False)
    folders.detector("det"), folders.recogniser("rec")
    cv2.imwrite("page.png", PAGE)
    Path("train.txt").write_text(f"page.png\t{json.dumps(REGIONS)}\n")


@pytest.fixture
def hub(server, monkeypatch):  # noqa: F811
    """Stands in for the hub. `hub(name, folder)` offers a folder under the name's own address,
    and pins that folder's hashes in place of the makers'."""
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)

    def offer(name, folder, pin=True):
        table = DETECTORS if name in DETECTORS else RECOGNISERS
        repository, _, revision = table[name].address.removeprefix("hf://").partition("@")
        bodies = {file: Path(folder, file).read_bytes() for file in table[name].files}
        for file, body in bodies.items():
            server.offer(f"/{repository}/resolve/{revision}/{file}", body)
        if pin:
            hashes = {file: hashlib.sha256(body).hexdigest() for file, body in bodies.items()}
            monkeypatch.setitem(table, name, replace(table[name], files=hashes, overrides={}))

    offer.server = server
    return offer


def kept():
    return sorted(path.name for path in Path("cache").rglob("*") if path.is_file())


def test_ocr_fetches_its_models_once_and_then_works_offline(hub, capsys, caplog):
    hub(DET, "det"), hub(REC, "rec")
    assert main(["ocr", "page.png"]) == 0
    assert f"Downloading {DET}" in caplog.text and len(hub.server.asked) == 4
    assert "/PaddlePaddle/PP-OCRv6_small_det_onnx/resolve/28fe5895" in hub.server.asked[0]
    hub.server.answers.clear()
    assert main(["ocr", "page.png"]) == 0
    assert capsys.readouterr().out == f"{TEXT}\n" * 2 and len(hub.server.asked) == 4


def test_a_damaged_copy_in_the_cache_is_fetched_again(hub):
    hub(DET, "det")
    taskkit.load(DET)
    next(Path("cache").rglob("inference.onnx")).write_bytes(b"damaged")
    assert len(taskkit.load(DET).predict(PAGE)[0]["boxes"]) == 4


@pytest.mark.parametrize("fault", ["SHA-256 is", "broke off", "404"])
def test_a_failed_download_says_what_to_get_and_keeps_nothing(hub, capsys, fault):
    hub(DET, "det", pin=fault != "SHA-256 is")
    graph = next(path for path in hub.server.answers if path.endswith(".onnx"))
    if fault == "broke off":
        hub.server.offer(graph, b"a part", headers={"Content-Length": 1000})
    elif fault == "404":
        del hub.server.answers[graph]
    assert main(["ocr", "page.png"]) == 2
    [message] = [line for line in capsys.readouterr().err.splitlines() if "error" in line]
    wanted = fault, "inference.yml, inference.onnx", f"/PaddlePaddle/{DET}_onnx/tree/", "MODELS"
    assert all(part in message for part in wanted) and not kept()


def test_a_language_picks_its_recogniser_and_an_unchecked_file_is_named(hub, caplog):
    hub("eslav_PP-OCRv5_mobile_rec", folders.recogniser("ru", letters="жзи"), pin=False)
    assert Reader("det", lang="ru-RU").read(PAGE)[0].text == "жзи ижз\nзжз изж"
    assert "no SHA-256 is known" in caplog.text


def test_ones_own_copies_need_neither_a_hub_nor_paddle():
    shutil.copytree("det", f"own/{DET}"), shutil.copytree("rec", f"own/{REC}_onnx")
    script = (
        "import sys; sys.modules['paddle'] = None; from taskkit.cli import main;"
        "main(['ocr', 'page.png', '-o', 'Global.engine_dtype=float32']);"
        "assert 'openvino' in sys.modules and not sys.modules['openvino_telemetry']"
    )
    environment = os.environ | {"TASKKIT_MODELS": "own", "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == f"{TEXT}\n"


def test_names_are_listed_and_a_near_miss_is_corrected(capsys):
    assert main(["list"]) == 0
    assert "arabic_PP-OCRv5_mobile_rec" in capsys.readouterr().out
    with pytest.raises(UserError, match=f"did you mean {REC}"):
        taskkit.load("pp-ocrv6-small-rec")


def test_a_folder_is_scored_and_reported():
    assert taskkit.evaluate("det/inference.onnx", data=".", report="det.html")["hmean"] == 1
    assert taskkit.evaluate("rec", data=".", report="rec.html")["acc"] == 1
    assert "page.png" in Path("det.html").read_text() and Path("rec.html").exists()
    with pytest.raises(UserError, match="--data DIR"):
        taskkit.evaluate("det")


def test_an_arabic_model_is_read_from_the_right():
    model = folders.recogniser("ar", "arabic_PP-OCRv5_mobile_rec", "ابت")
    assert taskkit.load(model).predict(WORD)[0]["text"].strip() == "تبا"


def test_a_line_classifier_turns_boxes():
    resize = [{"ResizeImage": {"size": [8, 8]}}]
    model = folders.classifier("cls", "toy_textline_ori", ["0_degree", "180_degree"], resize)
    results = taskkit.load(model).predict([WORD, WORD[::-1].copy()])
    assert [result["label"] for result in results] == ["0", "180"]
    mixed = PAGE.copy()
    mixed[16:32, 12:54] = PAGE[16:32, 12:54][::-1, ::-1]
    assert Reader("det", "rec", model).read(mixed, angle=0)[0].text == TEXT


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("inference.yml", None, "has inference.onnx but no inference.yml"),
        ("inference.onnx", None, "lacks inference.onnx"),
        ("inference.onnx", (b"Softmax", b"Sift"), "inference.onnx does not load"),
        ("inference.yml", (b"PreProcess:", b"Pre:"), "lacks PreProcess"),
        ("inference.yml", (b"Global:", b"Global: ["), "not valid YAML at line"),
        ("inference.yml", (b"CTCLabel", b"TableLabel"), "post-processor is TableLabelDecode"),
        ("inference.yml", (b"RecResizeImg", b"Warp"), "cannot follow the step Warp"),
        ("inference.yml", (b"  - g\n", b""), "gives 5, for a dictionary of 3"),
    ],
)
def test_a_faulty_folder_gets_one_clear_message(file, change, message):
    path = Path("rec", file)
    if change:
        path.write_bytes(path.read_bytes().replace(*change))
    else:
        path.unlink()
    with pytest.raises(UserError, match=message):
        taskkit.load("rec").predict(WORD)


def test_the_makers_paddle_edition_reads_a_real_page(shared):
    published = shared / "paddleocr/published"
    part = cv2.imread(str(shared / "data/funsd/images/00283813.png"))[:256, :448]
    size = {"det.Eval.dataset.transforms.DetResizeForTest.limit_side_len": 256}
    [page] = Reader(published / DET, published / REC, overrides=size).read(np.rot90(part, 2).copy())
    assert page.angle == 180 and "Sample specifications written by" in page.text
