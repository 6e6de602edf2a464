"""`Reader`, on models whose right answers are known."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import taskkit
from taskkit import UserError, runtime
from taskkit_plugins.ocr import Reader
from tests.lettering import WORDS, write
from tests.ocr import folders

TEXT = "rgb brg\ngrg bgr\nrbr gbr"
PAGE, REGIONS = write(TEXT)
SHRINKING = {"limit_side_len": 128, "limit_type": "max"}


@pytest.fixture
def reader():
    def reader(engine="onnxruntime", cls=None, **detector):
        det, rec = folders.detector("det", **detector), folders.recogniser("rec")
        return Reader(det, rec, cls, engine=engine)

    return reader


def pages(count):
    rng = np.random.default_rng(0)
    texts = ["\n".join(map(" ".join, rng.choice(WORDS, (1 + n % 3, 2)))) for n in range(count)]
    return [write(text)[0] for text in texts], texts


def smudged():
    page = PAGE.copy()
    page[16:28, 26:40] = 50, 85, 0  # between green and the blank
    return page


def test_every_kind_of_input_gives_the_same_page(reader):
    picture, read = Image.fromarray(PAGE[..., ::-1]), reader().read
    picture.save("page.png")
    content = Path("page.png").read_bytes()
    for given in ["page.png", Path("page.png"), content, io.BytesIO(content), picture, PAGE]:
        [page] = read(given)
        assert (page.text, page.width, page.height, page.angle) == (TEXT, 128, 128, 0)
    assert [page.text for page in read([PAGE, content])] == [TEXT, TEXT]


def test_an_array_that_is_filled_again_gives_each_of_its_frames(reader):
    (images, texts), frame = pages(3), PAGE.copy()

    def camera():
        for image in images:
            frame[:] = image
            yield frame

    read = reader().read(camera())
    assert [page.text for page in read] == texts and (read[0].image() == images[0]).all()


def test_a_page_has_typed_lines_and_words_and_draws_itself(reader):
    [page] = reader().read(PAGE)
    assert [[word.text for word in line.words] for line in page.lines] == [
        line.split() for line in TEXT.splitlines()
    ]
    assert (
        np.abs(np.subtract(page.lines[0].box, [[12, 16], [114, 16], [114, 32], [12, 32]])).max() < 3
    )
    assert json.loads(json.dumps(page.to_json()))["lines"][1]["words"][1]["text"] == "bgr"
    assert page.draw().size == Image.open(io.BytesIO(page._repr_png_())).size == (256, 128)


def test_a_line_detector_also_gives_word_boxes(reader):
    [page] = reader(join=25).read(PAGE)
    assert [region.text for region in page.regions] == TEXT.splitlines()
    for word, region in zip(page.words, REGIONS, strict=True):
        assert word.text == region["transcription"]
        assert np.abs(np.subtract(word.box, region["points"])).max() < 6


def test_an_unclear_letter_lowers_only_its_words_confidence(reader):
    [page] = reader(join=25).read(smudged())
    unclear, *others = (word.confidence for word in page.words)
    assert unclear < 0.9 < 0.99 < min(others)
    assert page.regions[0].confidence == pytest.approx(unclear * others[0])


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_page_reads_as_if_upright_and_keeps_its_own_places(reader, turns):
    wide = np.hstack([PAGE, np.full((128, 64, 3), 255, np.uint8)])
    turned, read = np.rot90(wide, turns).copy(), reader().read
    [page] = read(turned)
    assert (page.text, page.angle, page.height) == (TEXT, 90 * turns, len(turned))
    assert {region.angle for region in page.regions} == {90 * turns}
    for word, region in zip(page.words, REGIONS, strict=True):
        mark = np.zeros(wide.shape[:2])
        mark[tuple(region["points"][0][::-1])] = 1
        [top_left] = np.argwhere(np.rot90(mark, turns))[:, ::-1]
        assert np.abs(word.box[0] - top_left).max() < 4
    assert read(turned, angle=90 * turns)[0].text == TEXT
    assert read(turned, angle=0)[0].angle == 0


def test_a_page_that_reads_alike_both_ways_stays_as_it_lies(reader):
    plain = PAGE.copy()
    for region in REGIONS:
        (left, top), _, (right, bottom), _ = region["points"]
        plain[top:bottom, left:right] = PAGE[top, left:right]
    [page] = reader().read(plain)
    assert (page.text, page.angle) == (TEXT, 0)


def test_a_page_in_an_unknown_script_points_to_lang(reader):
    read, foreign = reader().read, PAGE.copy()
    foreign[40:][(PAGE[40:] < 255).any(axis=2)] = 0  # black is no letter
    [page] = read(foreign)
    assert page.text == "rgb brg" and any("--lang" in note for note in page.notes)
    assert not read(PAGE)[0].notes


def test_a_page_classifier_names_the_turn_that_puts_a_page_right(reader):
    resize = [{"ResizeImage": {"resize_short": 8}}, {"CropImage": {"size": 8}}]
    model = folders.classifier("cls", "toy_doc_ori", ["0", "90", "180", "270"], resize)
    low = np.vstack([np.full((128, 256, 3), 255, np.uint8), np.hstack([PAGE, PAGE])])
    clockwise = np.rot90(low, -1).copy()  # its dark side is on the left: the class "90"
    [page] = reader(cls=model).read(clockwise)
    assert page.angle == 270 and page.text.startswith("rgb brg rgb brg")


def test_a_long_page_is_not_shrunk_to_fit(reader):
    images, texts = pages(12)
    [page] = reader(size=SHRINKING).read(np.vstack(images))
    assert page.text == "\n".join(texts)


@pytest.mark.slow
def test_fine_print_on_a_large_page_is_found_in_tiles_and_across_their_seams(reader):
    large = np.full((2304, 2304, 3), 255, np.uint8)
    for top in range(0, 2304, 384):
        large[top : top + 128, 1472:1600] = PAGE  # the first tile ends at 1536
    [page] = reader(size={"limit_side_len": 1152, "limit_type": "max"}, join=25).read(
        large, unclip_ratio=0
    )
    assert page.text == "\n".join([TEXT] * 6)


def test_thresholds_hold_for_one_call(reader):
    read = reader().read
    assert len(read(PAGE, max_candidates=2)[0].words) == 2
    [page] = read(smudged(), min_confidence=0.9)
    assert page.text == TEXT[4:] and [*page.notes.values()] == [1]
    assert read(PAGE)[0].text == TEXT
    with pytest.raises(UserError, match="box_thresh"):
        read(PAGE, box_tresh=0.5)
    for key, value in ("min_confidence", 80), ("dpi", -3), ("angle", 45):
        with pytest.raises(UserError, match=f"{key}: got {value}, but should be"):
            read(PAGE, **{key: value})


def test_an_override_is_applied_or_refused(reader):
    loaded, change = reader(), "det.PostProcess.max_candidates=2"
    assert len(Reader("det", loaded.rec, overrides=change).read(PAGE)[0].words) == 2
    with pytest.raises(UserError, match="det model is loaded already"):
        Reader(loaded.det, loaded.rec, overrides=change)


def test_a_bad_input_is_raised_alone_and_reported_among_others(reader, caplog):
    read = reader().read
    with pytest.raises(UserError, match="gone.png: no such file"):
        read("gone.png")
    bad, good = read([b"not a picture", PAGE])
    assert "no image" in bad.error and bad.error in caplog.text and good.text == TEXT


def test_pages_stay_in_order_when_groups_overlap(reader):
    (images, texts), read = pages(19), reader().read
    before = runtime.threads()
    runtime.set_threads(2)
    try:
        assert [page.text for page in read(image for image in images)] == texts
    finally:
        runtime.set_threads(before)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_eight_threads_read_as_one(reader, engine):
    (images, texts), read = pages(32), reader(engine).read
    serial = [read(image)[0] for image in images]
    with ThreadPoolExecutor(8) as pool:
        assert [page for [page] in pool.map(read, images)] == serial
    assert [page.text for page in serial] == texts


@pytest.mark.parametrize("graph", [None, "paddle"])
def test_eight_threads_predict_as_one_on_paddle(learned, graph):
    run = learned("rec_crnn.yml")
    limit = {"Eval.dataset.limit": 2}
    model = taskkit.load(
        taskkit.export(run, out="out", format=graph, overrides=limit) if graph else run
    )
    crops = [cv2.resize(image[14:34, 10:56], (40 + n, 20)) for n, image in enumerate(pages(48)[0])]
    serial = [model.predict(crop) for crop in crops]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.predict, crops)) == serial
    assert len({result["text"] for [result] in serial}) > 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lang": "klingon"}, "no published recogniser.*thai"),
        ({"lang": "ru", "rec": "rec"}, "Keep one"),
        ({"rec": "rec", "engine": "openvimo"}, "openvino"),
        ({"rec": "rec", "engine": "tensorrt"}, "has no TensorrtExecutionProvider"),
        ({"rec": "det"}, "task is det"),
        ({"rec": "rec", "configs": {"detector": "a.yml"}}, "unknown role detector"),
        ({"rec": "rec", "configs": {"cls": "a.yml"}}, "describes the weights in --cls"),
    ],
)
def test_refusals(reader, options, message):
    reader()
    with pytest.raises(UserError, match=message):
        Reader("det", **options)
