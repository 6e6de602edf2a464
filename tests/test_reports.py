"""`eval --report` and `predict --labels` on the five tasks. The pages open in Chromium."""

import json
import shutil
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import taskkit
from taskkit.cli import main
from taskkit.config.layers import read_config
from taskkit.config.resolve import resolve
from taskkit.review import Case
from taskkit_plugins.det.db.postprocess import DBPostProcess
from taskkit_plugins.det.metric import DetMetric
from taskkit_plugins.det.report import DetReviewer
from taskkit_plugins.objdet.labels import Objects
from taskkit_plugins.objdet.postprocess import NMS
from taskkit_plugins.objdet.report import BoxReviewer
from taskkit_plugins.rec import TextRecognition
from taskkit_plugins.rec.metric import RecMetric
from taskkit_plugins.rec.report import RecReviewer
from taskkit_plugins.seg import Segmentation
from taskkit_plugins.seg.masks import DecodeMask
from taskkit_plugins.vision.formats import SimpleDataSet
from taskkit_plugins.vision.images import decode
from taskkit_plugins.vision.labels import read_mask
from tests.models import MARKUP, eval_samples

TASKS = {
    "cls": "cls_resnet.yml",
    "det": "det_db.yml",
    "objdet": "objdet_yolov3.yml",
    "rec": "rec_crnn.yml",
    "seg": "seg_unet.yml",
}
each_task = pytest.mark.parametrize("task", TASKS)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, learned):
    """A task's model, scored on eight samples. The first three have wrong labels."""

    @cache
    def trained(task):
        folder, run = tmp_path_factory.mktemp(task), learned(TASKS[task])
        *samples, other = eval_samples(run, 9)
        for index, sample in enumerate(samples):
            sample["meta"] = {"source": f"{MARKUP} no. {index}"}
            sample["label"] = other["label"] if index < 3 else sample["label"]
        if task == "rec":
            samples[0]["label"] = MARKUP
        if task == "objdet":
            samples[0]["label"] = {"boxes": [[1, 1, 30, 30]], "names": [MARKUP]}
        page = folder / "report.html"
        scores = taskkit.evaluate(run, data=samples, report=page, details=folder / "d.jsonl")
        details = [json.loads(line) for line in (folder / "d.jsonl").read_text().splitlines()]
        return SimpleNamespace(run=run, samples=samples, page=page, scores=scores, details=details)

    return trained


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser, trained, task):
    with browsing(browser, trained(task).page) as page:
        yield page


@contextmanager
def browsing(browser, file):
    """A page, offline. It must ask for nothing and complain of nothing."""
    context, faults = browser.new_context(offline=True), []
    page, address = context.new_page(), file.resolve().as_uri()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append("an alert"), dialog.dismiss()))
    page.on("request", lambda sent: sent.url == address or faults.append(sent.url))
    page.goto(address)
    yield page
    context.close()
    assert faults == []


def cards(page, field="rank"):
    script = f"cards => cards.map(card => JSON.parse(card.dataset.{field}))"
    return page.locator(".card:visible").evaluate_all(script)


@each_task
def test_the_comparison_page(browser, trained, task):
    run, samples = trained(task).run, trained(task).samples
    config = Path(run) / "config.yml"
    short = {"Global.max_steps": 2, "Global.save_model_dir": "<b>raw"}
    raw = taskkit.train(config, overrides=short)
    found = taskkit.compare(raw, run, data=samples, report="page.html")
    indicator = found.indicator
    assert found.scores[1][indicator] == pytest.approx(trained(task).scores[indicator])
    assert found.difference > 0 and found.better > found.worse
    with browsing(browser, Path("page.html")) as page:
        assert page.locator("h1").inner_text().startswith("<b>raw against")
        assert found.verdict in page.locator("#verdict").inner_text()
        assert "Global.max_steps" in page.locator("#tables").inner_text()
        for name, count in ("better", found.better), ("worse", found.worse):
            sources = page.locator(f"#{name} .source").all_inner_texts()
            assert len(sources) == 2 * count and sources[::2] == sources[1::2]
            assert all(source.startswith(MARKUP) for source in sources)
        losses = page.locator(".chart").first
        assert losses.locator("g.line:visible").count() == 2
        losses.get_by_role("button", name="A").click()
        assert losses.locator("g.line.off").count() == 1
        page.locator(".zoom").first.click()
        assert page.locator("#zoomed svg").is_visible()

    same = taskkit.compare(run, run, data=samples, report="same.html")
    assert (same.difference, same.winner) == (0, None)
    with browsing(browser, Path("same.html")) as page:
        assert "no difference" in page.locator("#verdict").inner_text()
        assert page.locator(".card").count() == 0


@each_task
def test_the_page_works_offline(page, trained, task):
    scores = trained(task).scores
    for tile in page.locator("#scores div").all_inner_texts():
        name, value = tile.split()[:2]
        assert float(value) == pytest.approx(scores[name], abs=1e-4)
    assert page.locator("#training .chart").count() == 3
    assert page.locator(".best").count() == {"det": 2, "objdet": 1}.get(task, 0)
    decoded = """images => Promise.all(images.map(async image => {
        const copy = Object.assign(new Image(), {src: image.href.baseVal});
        await copy.decode();
        return copy.naturalWidth;
    }))"""
    widths = page.locator(".card image").evaluate_all(decoded)
    assert len(widths) >= 8 and min(widths) > 0
    assert MARKUP in page.inner_text(".source") and not page.locator("img").count()
    if task in ("rec", "objdet", "seg"):
        assert MARKUP in page.text_content("#cards :is(dd, text, .key):has-text('onerror')")

    assert cards(page) == list(range(1, 9))
    page.check("#reverse")
    assert cards(page) == list(range(8, 0, -1))
    key = page.select_option("#sort", index=page.locator("#sort option").count() - 1)[0]
    values = [numbers[key] for numbers in cards(page, "numbers")]
    assert values == sorted(values)
    page.uncheck("#reverse")
    assert [numbers[key] for numbers in cards(page, "numbers")] == values[::-1]

    page.fill("#search", "NO. 3")
    assert page.locator(".card:visible .source").all_inner_texts() == [f"{MARKUP} no. 3"]
    assert page.inner_text("#count") == "1 of 8 shown"
    page.fill("#search", "")

    every = cards(page, "pairs")
    cells = page.locator("#matrix [data-pair]")
    offered = cells.evaluate_all("cells => cells.map(cell => cell.dataset.pair)")
    rarest = min(offered, key=lambda pair: sum(pair in pairs for pairs in every))
    cells.nth(offered.index(rarest)).click()
    assert cards(page, "pairs") == [pairs for pairs in every if rarest in pairs] != []
    page.click("#pair")
    assert cards(page, "pairs") == every

    page.locator(".zoom").first.click()
    assert page.locator("#zoomed image").is_visible()
    page.keyboard.press("Escape")
    assert not page.locator("#zoomed").is_visible()

    table = page.locator("#mistakes .sortable").first
    heading, column = table.locator("th").nth(1), table.locator("td:nth-child(2)")
    for descending in (False, True):
        heading.click()
        values = column.evaluate_all("cells => cells.map(cell => Number(cell.dataset.value))")
        assert values == sorted(values, reverse=descending) != []

    page.locator("[data-line=c0]").first.click()
    assert page.locator("#training .off").count() == 1


@pytest.mark.parametrize("task", ["objdet"])
def test_boxes_and_classes_can_be_hidden(page):
    assert page.locator(".mark.missed:visible").count() >= 3
    page.uncheck("[data-layer=missed]")
    assert page.locator(".mark.missed:visible").count() == 0
    assert page.locator(".mark.false:visible").count() > 0
    page.select_option("#class", MARKUP)
    assert page.locator(".card:visible .source").all_inner_texts() == [f"{MARKUP} no. 0"]


@each_task
def test_scores_are_those_of_a_plain_evaluation(trained, task):
    model = trained(task)
    assert 0.2 < model.scores[model.run.indicator] < 0.95
    np.testing.assert_equal(model.scores, taskkit.evaluate(model.run, data=model.samples))
    assert sorted(line["index"] for line in model.details) == list(range(8))
    if task in ("cls", "rec"):
        assert np.mean([line["right"] for line in model.details]) == model.scores["acc"]


def test_a_threshold_is_not_to_be_chosen_on_test_data(trained):
    model = trained("det")
    data = dict.fromkeys(("train", "val", "test"), model.samples[:1])
    for split in ("val", "test"):
        taskkit.evaluate(model.run, data=data, split=split, report="r.html")
        assert ("This is the test split" in Path("r.html").read_text()) == (split == "test")


def test_text_thresholds_score_as_the_metric_does():
    maps = np.zeros((1, 1, 64, 64), np.float32)
    maps[..., 10:20, 10:50], maps[..., 40:50, 10:50] = 0.92, 0.52  # a word, and a false alarm
    batch = {
        "shape": np.array([[64, 64, 1, 1]]),
        "polys": np.float32([[[[8, 8], [52, 8], [52, 22], [8, 22]]]]),
        "ignore_tags": np.array([[False]]),
        "meta": [{}],
    }
    postprocess = DBPostProcess(box_thresh=0.33, unclip_ratio=0.5)
    reviewer = DetReviewer(None, postprocess, DetMetric(), {})
    case = Case(postprocess({"maps": maps}, batch)[0], batch, {"maps": maps})
    assert reviewer.judge(case).facts == {"found": 1, "missed": 0, "false": 1, "hmean": 2 / 3}
    sweep, _, sizes = reviewer.sections(reviewer.count(case))
    assert (sweep.key, sweep.current) == ("PostProcess.box_thresh", 0.33)
    assert [sweep.scores[value]["hmean"] for value in (0.33, 0.5, 0.55)] == [2 / 3, 2 / 3, 1]
    assert sizes.rows == [["12 to 15", 1, 0, 1.0]]


def test_objects_are_matched_once_by_class_and_crowds_count_for_nothing():
    cat, dog, crowd, lone = np.array([[x, 0, x + 40, 40] for x in (0, 50, 100, 150)], float)
    flags = np.array([False, False, True, False])
    truth = Objects(np.array([cat, dog, crowd, lone]), ["cat", "dog"] * 2, flags, flags & False)
    found = {
        "boxes": np.array([cat, [105, 5, 115, 15], cat + 1, dog, lone]),
        "labels": ["cat", "cat", "cat", "cat", "dog"],
        "scores": [0.92, 0.82, 0.62, 0.42, 0.12],
    }
    reviewer = BoxReviewer(None, NMS(["cat", "dog"]), None, {})
    case = Case(found, {"meta": [{"objects": truth}]})
    pairs = [("cat", "cat"), (None, "cat"), ("dog", "cat"), ("dog", None)]
    assert reviewer.judge(case).confusions == Counter(pairs)
    (sweep,) = reviewer.sections(reviewer.count(case))
    assert sweep.scores[0.1] == {"f1": 4 / 7, "precision": 2 / 4, "recall": 2 / 3}
    assert sweep.scores[0.7] == {"f1": 2 / 4, "precision": 1, "recall": 1 / 3}


@pytest.mark.parametrize(
    ("lowercase", "mistakes"),
    [(False, {("A", "a"), ("0", "o"), ("!", None)}), (True, {("0", "o")})],
)
def test_characters_are_confused_as_the_main_score_sees_them(lowercase, mistakes):
    reviewer = RecReviewer(None, None, RecMetric(lowercase=lowercase), {})
    case = Case({"text": "abocd", "confidence": 0.5}, {"meta": [{"text": "Ab0cd!"}]})
    assert {pair for pair in reviewer.judge(case).confusions if len(set(pair)) > 1} == mistakes


def opened(config, folder):
    return resolve(read_config(config)[0], folder, {"Eval": None}).train.samples.whole


@each_task
def test_predictions_come_back_as_training_labels(trained, task):
    model, config = trained(task), TASKS[task]
    names = ["a/x.png", "b/X.jpg", "b/x.png", "b/mön ch.png", *(f"c/{n}.png" for n in range(4))]
    for name, sample in zip(names, model.samples, strict=True):
        Path("new", name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(name[-4:], decode(sample["image"]))[1].tofile(f"new/{name}")
    assert main(["predict", str(model.run.folder), "new", "--labels", "labelled"]) == 0
    expected = {
        Path(result["input"]).read_bytes(): result
        for result in taskkit.load(model.run).predict("new")
    }
    assert task != "objdet" or sum(len(said["labels"]) for said in expected.values()) >= 4
    shutil.rmtree("new")

    dataset = opened(config, Path("labelled").rename("moved"))
    assert len(dataset) == 8
    for index in range(8):
        label, said = dataset[index]["label"], expected.pop(dataset[index]["image"].read_bytes())
        if task == "det":
            assert [region["points"] for region in json.loads(label)] == said["boxes"] != []
        elif task == "objdet":
            assert label["names"] == said["labels"]
            np.testing.assert_allclose(np.ravel(label["boxes"]), np.ravel(said["boxes"]))
        elif task == "seg":
            np.testing.assert_array_equal(read_mask(dataset[index]).pixels, said["mask"])
            assert dataset.legend.names == list(said["areas"])
        else:
            assert label == said["text" if task == "rec" else "label"] != ""

    own = {
        key: value
        for key, value in model.run.overrides.items()
        if ".dataset" not in key or ".transforms" in key
    }
    again = own | {"Global.max_steps": 1, "Global.max_bad_ratio": 0, "Eval": None}
    again = {key: value for key, value in again.items() if not key.startswith("Eval.")}
    plain = {key: value for key, value in read_config(config)[0].items() if key != "WithData"}
    assert taskkit.train(plain, "moved", again).step == 1


def test_labels_are_never_overwritten_and_a_failure_leaves_none(trained, capsys):
    command = ["predict", str(trained("cls").run.folder), "a.png"]
    cv2.imwrite("a.png", np.zeros((8, 8), np.uint8))
    assert main([*command, "missing.png", "--labels", "out"]) == 2
    assert not Path("out").exists()
    Path("broken.png").write_text("no image")
    assert main([*command, "broken.png", "--labels", "out"]) == 2
    assert len(Path("out/train.txt").read_text().splitlines()) == 1
    Path("out/train.txt").write_text("corrected")
    for folder in ("out", "out/train.txt"):
        assert main([*command, "--labels", folder]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert Path("out/train.txt").read_text() == "corrected"


def test_awkward_text_survives_the_label_list(tmp_path):
    texts = ['"SALE"', '"a""b"', '""', "a\tb", "", " two words", "نص"]
    for index, text in enumerate(texts):
        sample = {"image": np.zeros((4, 4), np.uint8)}
        TextRecognition().write_label(sample, {"text": text}, tmp_path, f"a {index}", {})
    dataset = SimpleDataSet(str(tmp_path), "train.txt")
    assert [sample["label"] for sample in dataset] == texts
    assert all(sample["image"].is_file() for sample in dataset)


@pytest.mark.parametrize(
    "values", [[1, 5, 9], [0, 255], [0, 1000], ["#000000", "#ff0080"], ["background", "cat"]]
)
def test_masks_keep_the_values_of_the_training_masks(tmp_path, values):
    mask = (np.arange(64).reshape(8, 8) % len(values)).astype(np.uint8)
    derived = {"classes": ["sky", "road 2", "3"][: len(values)], "mask_values": values}
    task = Segmentation()
    task.write_label({"image": np.zeros((8, 8), np.uint8)}, {"mask": mask}, tmp_path, "a", derived)
    dataset = opened("seg_unet.yml", tmp_path)
    found = task.derive(lambda: dataset)
    assert found["classes"] == derived["classes"]
    assert found["mask_values"] == ([0, 1] if "cat" in values else values)
    sample = dataset[0] | {"image": decode(dataset[0]["image"])}
    decoded = DecodeMask(found["mask_values"], [], [])(sample, taskkit.Context(None))
    np.testing.assert_array_equal(decoded["mask"], mask)
