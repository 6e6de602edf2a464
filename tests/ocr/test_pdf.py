"""Searchable PDFs as Poppler and PDFium see them, with given words of several scripts."""

import html
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pikepdf
import pypdfium2 as pdfium
import pytest
from PIL import Image

from taskkit import Problems
from taskkit_plugins.ocr import Line, Page, Region, Word
from taskkit_plugins.ocr.pdf.writer import PdfWriter
from taskkit_plugins.vision.documents import sheets_of

NOISE = np.random.default_rng(0).integers(0, 256, (150, 200, 3), np.uint8)
LINES = ["Größe (a\\b) <42>", "发票号码 吉野家", "привет ελληνικά"]


def words_of(text, row, shape, angle, pitch):
    """A line of a page that lies turned by `angle`."""
    height, width = shape[:2]
    for column, word in enumerate(text.split()):
        x, y = np.array([[0, 38, 38, 0], [0, 0, 12, 12]]) + [[5 + pitch * column], [10 + 30 * row]]
        turned = {0: (x, y), 90: (y, height - x), 180: (width - x, height - y), 270: (width - y, x)}
        yield Word(word, 1.0, np.transpose(turned[angle]).tolist())


def searchable(*inputs, lines=LINES, angle=0, pitch=46):
    """Write `work/out.pdf`, as if every page read as `lines`. Gives the pages and the warnings."""
    Path("work").mkdir(exist_ok=True)
    writer, pages = PdfWriter(Path("work/out.pdf"), problems := Problems()), []
    for sheet in (sheet for name in inputs for sheet in sheets_of(name)):
        shape = sheet.image().shape
        rows = [[*words_of(text, row, shape, angle, pitch)] for row, text in enumerate(lines)]
        read = [Line([Region(at.text, 1, at.box, 1, angle, [at]) for at in row]) for row in rows]
        pages.append(
            Page(sheet.input, sheet.number, *shape[1::-1], angle, read, _image=sheet.image)
        )
        writer.add(sheet, pages[-1])
    writer.finish()
    with pikepdf.open("work/out.pdf") as pdf:
        assert not pdf.check_pdf_syntax() and len(pdf.pages) == len(pages)
    return pages, "\n".join(problems.lines())


def pdftotext(*flags):
    if not shutil.which("pdftotext"):
        pytest.skip("no pdftotext on PATH")
    done = subprocess.run(
        ["pdftotext", *flags, "work/out.pdf", "-"], capture_output=True, check=True
    )
    assert not done.stderr
    return done.stdout.decode()


def by_poppler(page):
    """Each word's left, top, right and bottom, in points from the top left as it is shown."""
    pattern = r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)">(.*?)<'
    found = re.findall(pattern, pdftotext("-bbox", "-cropbox"))
    return {html.unescape(text): np.float64(box) for *box, text in found}


def by_pdfium(page):
    shown = pdfium.PdfDocument("work/out.pdf")[0]
    text, (width, height), found = shown.get_textpage(), shown.get_size(), {}
    place = pdfium.PdfPosConv(shown, (0, 0, round(100 * width), round(100 * height), 0)).to_bitmap
    for word in page.words:
        start, count = text.search(word.text, match_case=True).get_next()
        boxes = [text.get_charbox(at) for at in range(start, start + count)]
        points = np.array([place(*xy) for box in boxes for xy in (box[:2], box[2:])]) / 100
        found[word.text] = np.r_[points.min(axis=0), points.max(axis=0)]
    return found


def assert_placed(page, find):
    scale = page.width / pdfium.PdfDocument("work/out.pdf")[0].get_width()
    found = find(page)
    assert set(found) == {word.text for word in page.words}
    for word in page.words:
        expected = np.r_[np.min(word.box, axis=0), np.max(word.box, axis=0)]
        assert np.abs(found[word.text] * scale - expected).max() < 1, word.text


def shown(name):
    return [sheet.image() for sheet in sheets_of(name)]


def scanned(name, pages=1):
    image = Image.fromarray(NOISE)
    image.save("made.pdf", save_all=True, append_images=[image] * (pages - 1), resolution=100)
    Path("made.pdf").rename(name)
    return name


@pytest.mark.parametrize("find", [by_poppler, by_pdfium])
@pytest.mark.parametrize("angle", [0, 90, 180, 270])
def test_words_lie_in_their_places_on_an_image(find, angle):
    Image.fromarray(NOISE).save("a.png", dpi=(144, 144))
    [page], _ = searchable("a.png", angle=angle)
    assert_placed(page, find)
    assert pdfium.PdfDocument("work/out.pdf")[0].get_size() == pytest.approx((100, 75), abs=0.02)


@pytest.mark.parametrize("find", [by_poppler, by_pdfium])
@pytest.mark.parametrize(("rotate", "angle"), [(0, 0), (90, 0), (90, 270), (180, 0), (270, 180)])
def test_a_pdf_keeps_its_rotated_and_cropped_page(find, rotate, angle):
    with pikepdf.open(scanned("plain.pdf")) as pdf:
        pdf.Root.Pages.Rotate, pdf.pages[0].CropBox = rotate, [18, 3.6, 136.8, 108]
        pdf.pages[0].contents_add(b"q 3 0 0 3 9 9 cm")  # left open, as some writers do
        pdf.docinfo.Title = "kept"
        pdf.save("a.pdf")
    [page], warnings = searchable("a.pdf", angle=angle)
    assert_placed(page, find)
    assert np.array_equal(shown("work/out.pdf"), shown("a.pdf")) and not warnings
    assert pdfium.PdfDocument("work/out.pdf").get_metadata_value("Title") == "kept"


def test_lines_read_in_order_also_from_the_right():
    Image.fromarray(NOISE).save("a.png")
    searchable("a.png", lines=[*LINES, "𠮷野家", "שלום"])
    assert re.findall(r"[^\s\u202a-\u202c]+", pdftotext("-raw"))[:7] == " ".join(LINES).split()
    assert "שלום" in pdftotext() and "𠮷野家" in pdftotext()
    text = pdfium.PdfDocument("work/out.pdf")[0].get_textpage().get_text_bounded()
    assert [line.strip() for line in text.splitlines()] == [*LINES, "𠮷野家", "שלום"]


def test_words_whose_boxes_touch_stay_apart():
    Image.fromarray(NOISE).save("a.png")
    searchable("a.png", lines=["total due today"], pitch=37)
    assert pdftotext().split() == ["total", "due", "today"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_kept_and_set_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(NOISE[..., 0]).save("a.jpg", exif=exif)
    searchable("a.jpg")
    assert Path("a.jpg").read_bytes() in Path("work/out.pdf").read_bytes()
    assert np.abs(np.int16(shown("work/out.pdf")) - shown("a.jpg")).max() <= 2


def test_inputs_are_joined_in_order_without_loss(monkeypatch):
    monkeypatch.setattr("taskkit_plugins.ocr.pdf.writer._PART_BYTES", 100_000)
    image, odd = Image.fromarray(NOISE), os.fsdecode(b"-\xff.pdf")
    names = [f"{mode}.png" for mode in ("1", "L", "RGB", "P", "RGBA")]
    for name in names:
        image.convert(name.removesuffix(".png")).save(name)
    image.convert("1").save("fax.tif", save_all=True, append_images=[image.convert("L")])
    names += [scanned("a.pdf", pages=2), "fax.tif", scanned(odd), "a.pdf"]
    searchable(*names)
    originals = [page for name in names for page in shown(name)]
    assert np.array_equal(shown("work/out.pdf"), originals)
    assert pdftotext().count("发票号码") == len(originals)
    assert Path("RGB.png").read_bytes()[100:9000] in Path("work/out.pdf").read_bytes()


def test_text_that_a_page_has_is_not_doubled():
    searchable(scanned("a.pdf"), lines=LINES[:1])
    Path("work").rename("first")
    _, warnings = searchable("first/out.pdf")
    assert "has text already" in warnings
    assert sorted(pdftotext("-raw").split()) == sorted(" ".join(LINES).split())


def test_a_pdf_that_cannot_be_copied_gives_pictures_of_its_pages():
    whole = Path(scanned("a.pdf", pages=2)).read_bytes()
    Path("a.pdf").write_bytes(whole.replace(b"/Count 2", b"/Count 1"))  # PDFium trusts it
    _, warnings = searchable("a.pdf")
    assert "too damaged" in warnings and "Größe" in pdftotext()
    assert np.array_equal(shown("work/out.pdf"), shown("a.pdf"))


def test_what_a_copy_loses_is_told():
    with pikepdf.open(scanned("plain.pdf")) as pdf:
        with pdf.open_outline() as outline:
            outline.root.append(pikepdf.OutlineItem("Start", 0))
        pdf.Root.AcroForm = pikepdf.Dictionary(Fields=[], SigFlags=3)
        pdf.save("a.pdf", encryption=pikepdf.Encryption(owner="owner", user=""))
    _, warnings = searchable("a.pdf")
    with pikepdf.open("work/out.pdf") as pdf:
        assert pdf.is_encrypted and pdf.Root.Outlines.First.Title == "Start"
    assert "signature" in warnings and "joined" not in warnings and "Größe" in pdftotext()
    shutil.rmtree("work")
    _, warnings = searchable("a.pdf", "plain.pdf")
    assert "bookmarks are not kept" in warnings and "restrictions are not kept" in warnings
