"""The command's formats, labels and report, with real models of a toy script."""

import ast
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pypdfium2 as pdfium
import pytest
from hocr_tools_lib.utils.node_utils import get_bbox, get_text
from lxml import html

import taskkit
from taskkit.cli import main
from taskkit_plugins.ocr import Line, Page, Region
from taskkit_plugins.ocr.labels import LabelWriter
from taskkit_plugins.vision.documents import sheets_of
from tests.lettering import write
from tests.models import FRUGAL, MARKUP
from tests.ocr.test_command import TEXT, models, ocr, save_pages  # noqa: F401
from tests.test_reports import browser  # noqa: F401

# ruff: noqa: F811


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_a_folder_gives_its_pages_in_the_order_of_their_numbers():
    names = ["ch2/page1.png", "ch2/page02.png", "ch2/page10.png", "ch10/page1.png"]
    for path in map(Path, names):
        path.parent.mkdir(exist_ok=True)
        cv2.imwrite(str(path), np.zeros((8, 8), np.uint8))
    assert [sheet.input for sheet in sheets_of(".")] == names


def test_the_suffix_chooses_the_format(ocr):
    for name, kind in ("a.txt", "text"), ("deep/a.JSON", "json"), ("a.hocr", "hocr"):
        assert not ocr("page.png", "--out", name).out
        assert Path(name).read_text() == ocr("page.png", "--format", kind).out
    assert ocr("page.png", "--out", "-").out == f"{TEXT}\n"
    ocr("page.png", "--json", "--out", "plain")
    assert json.loads(Path("plain").read_text())[0]["text"] == TEXT


def test_hocr_gives_a_library_each_words_place(ocr):
    shutil.copy("page.png", name := '<b>&";é\x01.png')
    save_pages("blank.pdf", "")
    ocr(name, "gone.png", "blank.pdf", "--out", "a.hocr", code=2)
    ElementTree.parse("a.hocr")
    page, blank = html.parse("a.hocr").xpath("//*[@class='ocr_page']")
    assert list(get_bbox(page)) == list(get_bbox(blank)) == [0, 0, 128, 128]
    assert [get_text(line) for line in page.find_class("ocr_line")] == TEXT.splitlines()
    for word, region in zip(page.find_class("ocrx_word"), write(TEXT)[1], strict=True):
        assert np.abs(list(get_bbox(word)) - np.ravel(region["points"][::2])).max() < 6


def test_a_pdf_holds_every_page_that_there_is(ocr):
    save_pages("one.pdf", "grg")
    document = pdfium.PdfDocument("one.pdf")
    document.new_page(14000, 14000, index=0)
    document.save("huge.pdf")
    for _ in range(2):  # its own output may be replaced
        assert "2 of 4" in ocr("huge.pdf", "gone.png", "page.png", "--out", "a.pdf", code=2).err
    texts = [page.get_textpage().get_text_bounded() for page in pdfium.PdfDocument("a.pdf")]
    assert [text.split() for text in texts] == [[], ["grg"], TEXT.split()]
    assert set(files()) == {"page.png", "one.pdf", "huge.pdf", "a.pdf"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in/a.pdf --out link.pdf", "this is an input"),
        ("in --out in/a.pdf", "this is an input"),
        ("--data in --out in/old.txt", "this is an input"),
        ("page.png --out in/a.pdf", "no earlier output"),
        ("page.png --format text --out in/b.png", "does not fit"),
        ("page.png --json --out a.pdf", "does not fit"),
        ("page.png --out a.docx", "add --format"),
        ("page.png --format text --out in", "folder or a device"),
        ("page.png --out page.png/a.txt", "cannot write there"),
        ("page.png --format pdf", "add --out"),
        ("gone.png --out in/old.txt", "is not written"),
        ("page.png --labels in", "new or empty"),
        ("page.png --labels both --draw ./both", "its own folder"),
        ("page.png -o a.txt", "after --out"),
        ("page.png --report a.html", "errors on --data"),
        ("--data in --format hocr", "as text or json"),
        ("--data in --report in/old.txt", "ends in .html"),
    ],
)
def test_refusals_change_nothing(ocr, arguments, message):
    Path("in").mkdir()
    save_pages("in/a.pdf", "grg")
    Path("in/old.txt").write_text("old")
    Path("link.pdf").symlink_to("in/a.pdf")
    before = files()
    assert message in ocr(*arguments.split(), code=2).err and files() == before


@pytest.mark.parametrize("arguments", [[""], ["page.png", "--rec", ""], ["page.png", "--draw", ""]])
def test_an_empty_name_is_refused(arguments, capsys):
    with pytest.raises(SystemExit):
        main(["ocr", *arguments])
    assert "this is empty" in capsys.readouterr().err


def test_an_interruption_leaves_no_half_output(ocr, models, monkeypatch, capsys):
    def stop_at_the_second(page, to_json=Page.to_json):
        if page.number == 2:
            raise KeyboardInterrupt
        return to_json(page)

    save_pages("a.pdf", "grg", "rbr")
    Path("a.json").write_text("old")
    before = files()
    monkeypatch.setattr(Page, "to_json", stop_at_the_second)
    for flags in ["--out", "a.json", "--labels", "set"], ["--json"]:
        assert not ocr("a.pdf", *flags, code=130).out and files() == before


def test_labels_score_as_right_and_train_both_tasks(ocr, learned):
    save_pages("a.pdf", "grg rbr", "")
    cv2.imwrite("side.png", np.rot90(write("bgr brg")[0][:100]))
    ocr("page.png", "a.pdf", "--labels", "set")
    ocr("side.png", "--angle", 90, "--labels", "turned")
    assert np.array_equal(cv2.imread("turned/0001-side.png"), write("bgr brg")[0][:100])
    lines = Path("set/Label.txt").read_text().splitlines()
    names = ["set/0001-page.png", "set/0002-a-page1.png", "set/0003-a-page2.png"]
    assert [line.split("\t")[0] for line in lines] == names
    assert Path(names[0]).read_bytes() == Path("page.png").read_bytes()
    for folder in "set", "turned":
        out, err = ocr("--data", folder, "--json")
        assert json.loads(out)["hmean"] == 1 and "Not used" not in err
    assert taskkit.evaluate(learned("rec_crnn.yml").folder, data="set")["acc"] == 1
    small = {"Train.dataset.transforms.RandomWindow.size": [64, 64]}
    for config, more in ("det_db.yml", small), ("rec_crnn.yml", {}):
        brief = FRUGAL | more | {"Global.max_steps": 1, "Train.loader.batch_size_per_card": 2}
        assert main(["train", "-c", config, "--data", "set", "-o", *map(_flag, brief.items())]) == 0


def _flag(setting):
    return f"{setting[0]}={json.dumps(setting[1])}"


def test_a_text_survives_ppocrlabels_way_of_reading():
    text, box = 'construed\tfalsely\null "发票" \\', [[0, 0], [9, 0], [9, 5], [0, 5]]
    [sheet] = sheets_of(write("")[0])
    lines = [Line([Region(text, 1, box, 1, 0, [])])]
    page = Page("a", None, 128, 128, 0, lines, _image=sheet.image)
    LabelWriter(Path("set"), "set").add(sheet, page, "a\tb")
    for name in "Label.txt", "Cache.cach":
        file, label = Path("set", name).read_text("utf-8").split("\t")
        respelled = label.replace("false", "False").replace("true", "True").replace("null", "None")
        expected = [{"transcription": text, "points": box, "difficult": False}]
        assert ast.literal_eval(respelled) == json.loads(label) == expected and Path(file).exists()


def test_the_report_shows_the_errors_worst_page_first(ocr, browser):
    right, wrong = write(TEXT)[1], write(TEXT)[1]
    wrong[0]["transcription"], wrong[1]["transcription"] = "rgg", MARKUP
    wrong[2]["points"] = [[0, 116], [40, 116], [40, 126], [0, 126]]
    shutil.copy("page.png", "<i>.png")
    lines = f"page.png\t{json.dumps(right)}\n<i>.png\t{json.dumps(wrong)}\n"
    Path("test.txt").write_text(lines)
    assert ocr("--data", ".", "--report", "r.html").out == ocr("--data", ".").out
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(Path("r.html").resolve().as_uri())
    worst, best = page.locator(".card").all()
    assert "<i>.png" in worst.inner_text() and f"{MARKUP} → brg" in worst.inner_text()
    kinds = "right", "misread", "missed", "false"
    assert [worst.locator(f".mark.{kind}").count() for kind in kinds] == [3, 2, 1, 1]
    assert [best.locator(f".mark.{kind}").count() for kind in kinds] == [6, 0, 0, 0]
    rows = page.locator("tbody tr").all_inner_texts()
    assert rows[3].startswith("right")  # after the three kinds of mistake
    assert {"rgg\trgb\t1", "g\tb\t1", f"{MARKUP}\tbrg\t1"} <= set(rows)
    page.uncheck("[data-layer=misread]")
    assert not page.locator(".mark.misread:visible, img").count() and not faults
