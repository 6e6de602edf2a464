"""Every kind of input, through a predictor and as sheets."""

import gc
import io
import json
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
import pytest
import yaml
from PIL import Image, ImageSequence

import taskkit
from taskkit import UserError
from taskkit.cli import main
from taskkit_plugins.vision import decode
from taskkit_plugins.vision.documents import sheets_of
from tests.models import eval_samples

NOISE = np.random.default_rng(0).integers(0, 256, (97, 131, 3), np.uint8)
PICTURE = Image.fromarray(NOISE[..., ::-1])


def scan(name, pages=1, size=(47.17, 34.93), place=None, rotation=0, lines=0):
    """Write a PDF whose pages hold `NOISE` without loss, under some ruled `lines`."""
    document = pdfium.PdfDocument.new()
    for _ in range(pages):
        page, image = document.new_page(*size), pdfium.PdfImage.new(document)
        image.set_bitmap(pdfium.PdfBitmap.from_pil(PICTURE))
        image.set_matrix(pdfium.PdfMatrix(*place or (size[0], 0, 0, size[1], 0, 0)))
        page.insert_obj(image)
        for at in range(lines):
            line = pdfium.raw.FPDFPageObj_CreateNewRect(1, at, 9, 0.2)
            pdfium.raw.FPDFPath_SetDrawMode(line, 1, False)
            pdfium.raw.FPDFPage_InsertObject(page, line)
        page.gen_content()
        page.set_rotation(rotation)
    document.save(name)
    return name


def pixels(item, dpi=None):
    [sheet] = sheets_of(item, dpi)
    return sheet.image()


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_scan_keeps_its_pixels(rotation):
    assert np.array_equal(
        pixels(scan("a.pdf", rotation=rotation)), np.rot90(NOISE, -rotation // 90)
    )


def test_a_scan_within_margins_keeps_its_pixels():
    page = pixels(scan("a.pdf", size=(70, 52), place=(65.5, 0, 0, 48.5, 2.1, 1.4)))
    assert page.shape == (104, 140, 3) and np.array_equal(page[4:101, 4:135], NOISE)


def test_other_pages_get_the_default_or_the_given_resolution():
    assert pixels(scan("a.pdf", size=(72, 72), place=(20, 0, 0, 15, 0, 0))).shape[0] == 150
    assert pixels(scan("backdrop.pdf", size=(96, 72), lines=30)).shape[0] == 150
    assert pixels(scan("stamped.pdf", lines=2)).shape == NOISE.shape
    assert pixels(scan("fax.pdf", size=(72, 144))).shape[:2] == (262, 131)
    assert pixels(scan("b.pdf", size=(96, 72)), dpi=30).shape[0] == 30


def test_a_long_pdf_is_not_opened_for_each_page(monkeypatch):
    scan("a.pdf", pages=40)
    opened, real = [], pdfium.PdfDocument
    monkeypatch.setattr(pdfium, "PdfDocument", lambda x: opened.append(real(x)) or opened[-1])
    assert sum(np.array_equal(sheet.image(), NOISE) for sheet in sheets_of("a.pdf")) == 40
    assert len(opened) <= 4 and not any(document.raw for document in opened)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_pillow_image_is_turned_as_its_file_is(suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.save(f"a.{suffix}", exif=exif)
    with Image.open(f"a.{suffix}") as image:
        assert pixels(image).shape == (131, 97, 3)
        assert np.array_equal(pixels(image), pixels(f"a.{suffix}"))


def test_a_pillow_image_keeps_its_transparency_depth_and_frame():
    PICTURE.convert("P").save("a.png", transparency=int(np.asarray(PICTURE.convert("P"))[0, 0]))
    Image.fromarray(NOISE[..., 0].astype(np.uint16) * 9).save("deep.png")
    for name in "a.png", "deep.png":
        assert np.array_equal(pixels(Image.open(name)), pixels(name))
    PICTURE.save("two.tif", save_all=True, append_images=[PICTURE.rotate(180)])
    frames = ImageSequence.Iterator(Image.open("two.tif"))
    first, second = [sheet for frame in frames for sheet in sheets_of(frame)]
    assert np.array_equal(first.image(), second.image()[::-1, ::-1])


@pytest.fixture(scope="module")
def model(learned):
    return taskkit.load(learned("rec_crnn.yml").folder)


def test_every_kind_of_input_gives_the_same_prediction(model):
    PICTURE.save("a.png")
    png, pdf = Path("a.png").read_bytes(), Path(scan("a.pdf", pages=2)).read_bytes()
    [expected] = model.predict(NOISE)
    with Path("a.pdf").open("rb") as file:
        given = [png, bytearray(png), io.BytesIO(png), PICTURE, "a.pdf", pdf, file]
        with ThreadPoolExecutor(4) as pool:
            results = [result for some in pool.map(model.predict, given) for result in some]
    pages = [f"{name} page {at}" for name in ("a.pdf", "<bytes>", "a.pdf") for at in (1, 2)]
    assert [one["input"] for one in results] == ["<bytes>", "<bytes>", "<file>", "<image>", *pages]
    for result in results:
        assert result["confidence"] == pytest.approx(expected["confidence"], abs=1e-4)
        assert result.draw().size == expected.draw().size


def test_faulty_inputs_are_named(model, caplog):
    PICTURE.save("a.png")
    Path("bad.pdf").write_text("%PDF-1.4 and no more")
    cut = Image.open(io.BytesIO(Path("a.png").read_bytes()[:300]))
    bad, short, good = model.predict(["bad.pdf", cut, "."])
    assert "no PDF" in bad["error"] and "damaged" in short["error"] and "text" in good
    assert "named itself: bad.pdf" in caplog.text and bad._repr_png_() is None
    for wrap in lambda file: file, lambda file: [file]:
        with Path("a.png").open() as file, pytest.raises(UserError, match='a.png: .*"rb"'):
            model.predict(wrap(file))


def test_a_result_is_a_plain_dict_that_draws_itself(model):
    [result] = model.predict(scan("a.pdf"))
    assert Image.open(io.BytesIO(result._repr_png_())).size == result.draw().size
    assert type(pickle.loads(pickle.dumps(result))) is dict
    assert json.loads(json.dumps(result)) == yaml.safe_load(yaml.safe_dump(result)) == result


def test_kept_results_do_not_keep_every_array(model, monkeypatch):
    monkeypatch.setattr("taskkit.inference.result._ROOM", 200_000)
    kept = [(weakref.ref(s["image"]), result) for s, result in model.stream([NOISE] * 8)]
    alive, results = zip(*kept, strict=True)
    gc.collect()
    assert [frame() is not None for frame in alive] == [False] * 5 + [True] * 3
    assert results[-1].draw().width
    with pytest.raises(UserError, match="Draw it sooner"):
        results[0].draw()


def test_the_command_draws_and_labels_each_page(learned):
    arguments = [str(learned("rec_crnn.yml").folder), scan("a.pdf", pages=2)]
    assert main(["predict", *arguments, "--draw", "drawn", "--labels", "labels"]) == 0
    for folder in "drawn", "labels/images":
        assert {path.name for path in Path(folder).iterdir()} == {"a-page1.png", "a-page2.png"}
    assert np.array_equal(pixels("labels/images/a-page2.png"), NOISE)


@pytest.mark.parametrize(
    ("config", "setting", "key"),
    [
        ("det_db.yml", {"box_thresh": 1.0}, "boxes"),
        ("objdet_yolov3.yml", {"score_threshold": 1.0}, "boxes"),
        ("cls_resnet.yml", {"topk": 1}, "top"),
        ("seg_unet.yml", {}, None),
        ("rec_crnn.yml", {}, None),
    ],
)
def test_each_task_draws_and_takes_settings_for_one_call(learned, config, setting, key):
    run = learned(config)
    model, [sample] = taskkit.load(run.folder), eval_samples(run, 1)
    image = Image.fromarray(decode(sample["image"])[..., ::-1])
    image.save("a.pdf")
    for item in image, "a.pdf":
        assert np.ptp(model.predict(item)[0].draw()) > 0
    with pytest.raises(UserError, match="PostProcess.treshold"):
        model.predict(image, treshold=0.5)
    for name in setting:
        changed, usual = model.predict(image, **setting), model.predict(image)
        assert len(changed[0][key]) < len(usual[0][key])
        with pytest.raises(UserError, match=f"PostProcess.{name}"):
            model.predict(image, **{name: "high"})
