"""EAST: its network, targets, loss and NMS, and training it."""

import json
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import taskkit
from taskkit import Context, UserError
from taskkit.cli import main
from taskkit_plugins.det.db.network import DBLoss
from taskkit_plugins.det.db.postprocess import DBPostProcess
from taskkit_plugins.det.east.network import EASTFPN, EASTHead, EASTLoss
from taskkit_plugins.det.east.postprocess import EASTPostProcess, locality_aware_nms
from taskkit_plugins.det.east.targets import EASTProcessTrain, MakeQuadMaps
from taskkit_plugins.vision.geometry import order_quads, stack_polygons
from taskkit_plugins.vision.nets import CompactNet, DetMobileNetV3, Network

seeded = settings(derandomize=True, deadline=None, max_examples=40)
SEEDS = st.integers(0, 10**6)


def word(x, y, width=40, height=16, angle=0):
    return order_quads(cv2.boxPoints(((x, y), (width, height), angle))[None])[0]


def page(polygons, ignored=(), size=(96, 128)):
    return {
        "image": np.zeros((*size, 3), np.uint8),
        "polys": stack_polygons(polygons),
        "texts": ["word"] * len(polygons),
        "ignore_tags": np.isin(np.arange(len(polygons)), ignored),
    }


def targets(sample, min_text_size=0):
    """The sample with its maps, and what was noted about it."""
    notes = []
    ctx = Context(np.random.default_rng(0))
    ctx.note = lambda cause, count=1: notes.extend([cause] * count)
    return MakeQuadMaps(min_text_size)(sample, ctx), notes


def detect(maps, shape=None, **options):
    outputs = {"f_score": maps["score_map"][None], "f_geo": maps["geo_map"][None, :8]}
    batch = {"meta": [{}], "shape": [shape or (*maps["image"].shape[:2], 1, 1)]}
    return EASTPostProcess(**options)(outputs, batch)[0]


def test_the_stock_network_matches_its_record(matches_record):
    model = Network(partial(DetMobileNetV3, model_name="large", scale=0.5), EASTHead, EASTFPN)
    matches_record(model, "det_mv3_east")


def test_the_neck_names_the_sizes_it_takes():
    with pytest.raises(UserError, match="multiples of 32: set such a size in Train"):
        Network(CompactNet, EASTHead, EASTFPN)(paddle.zeros([2, 3, 64, 80]))


@seeded
@given(SEEDS)
def test_targets_give_their_quads_back(seed):
    rng = np.random.default_rng(seed)
    quads = []
    for centre in [(50, 50), (150, 50), (50, 150), (150, 150)]:
        sides = rng.uniform(16, 70), rng.uniform(8, 30)
        quad = word(*(centre + rng.uniform(-4, 4, 2)), *sides, rng.uniform(-90, 90))
        quads.append(quad + rng.uniform(-1, 1, (4, 2)))
    # A label may start at any corner, and run either way.
    labels = [np.roll(quad, rng.integers(4), axis=0)[:: rng.choice([1, -1])] for quad in quads]
    maps, notes = targets(page(labels, size=(200, 202)))
    found = detect(maps, (100, 404, 2, 0.5))
    assert not notes and found["scores"] == [1] * 4
    for quad in order_quads(np.array(quads)) * (2, 0.5):
        assert np.abs(found["boxes"] - quad).max(axis=(1, 2)).min() <= 0.501


@pytest.mark.parametrize("height", [4, 5, 7, 10])
def test_small_words_that_touch_stay_apart(height):
    grid = [(x, row) for row in range(8) for x in (20, 41, 62)]
    quads = [word(x + 0.5, 3 + height * (row + 0.5), 21, height) for x, row in grid]
    maps, notes = targets(page(quads))
    assert not notes and sorted(detect(maps)["boxes"]) == sorted(np.array(quads).tolist())


def test_only_the_middle_of_a_word_is_text():
    maps, _ = targets(page([word(64, 48, 80, 30)]))
    rows, columns = np.nonzero(maps["score_map"][0])
    assert [4 * columns.min(), 4 * columns.max(), 4 * rows.min(), 4 * rows.max()] == [
        36,
        92,
        44,
        52,
    ]
    assert maps["geo_map"][:8, 12, 16].tolist() == [40, 15, -40, 15, -40, -15, 40, -15]


def test_dont_care_and_tiny_regions_are_masked():
    maps, _ = targets(page([word(32, 20), word(32, 60, height=6), word(96, 20)], [0]), 8)
    assert maps["ignore_tags"].tolist() == [True, True, False]
    assert maps["training_mask"][0, [5, 15, 5, 20], [8, 8, 24, 24]].tolist() == [0, 0, 1, 1]
    assert detect(maps)["boxes"] == [word(96, 20).tolist()]


@pytest.mark.parametrize(
    ("polygons", "phrase", "boxes"),
    [
        ([[[8, 8], [40, 12], [72, 8], [72, 30], [40, 26], [8, 30]]], "smallest rectangle", 1),
        ([[[8, 8], [72, 8], [8, 40]]], "smallest rectangle", 1),
        ([[[8, 8], [72, 8], [30, 20], [8, 60]]], "smallest rectangle", 1),
        ([word(40, 40), word(40, 40)], "under another", 1),
        ([word(42, 42, 2, 2, 45)], "too thin", 0),
        ([word(64, 40, width=200)], "longer than the training image", 1),
    ],
)
def test_what_east_cannot_learn_as_labelled_is_noted(polygons, phrase, boxes):
    maps, [note] = targets(page(polygons))
    assert phrase in note
    assert len(detect(maps)["boxes"]) == (~maps["ignore_tags"]).sum() == boxes


def test_corners_that_a_crop_cut_off_are_not_learned():
    maps, notes = targets(page([word(120, 40, 60), word(40, 98.5, height=9)]))
    assert not notes
    assert (maps["geo_map"][8:, 10, 28] * 16).tolist() == [1, 1, 0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("background_ratio", [0, 1])
def test_the_stock_transform_crops_text_or_background(background_ratio):
    transform = EASTProcessTrain((64, 96), background_ratio, min_text_size=0)
    sample = page([word(40, 30)])
    sample["image"][22:38, 20:60] = 255
    for seed in range(10):
        maps = transform(sample, Context(np.random.default_rng(seed)))
        text = maps["score_map"][0] > 0
        assert maps["image"].shape == (3, 64, 96) and text.any() != background_ratio
        assert maps["image"][0, ::4, ::4][text] == pytest.approx((1 - 0.485) / 0.229, abs=0.01)


def loss_of(maps, score, geometry):
    outputs = {"f_score": score, "f_geo": geometry}
    batch = {key: maps[key] for key in ("score_map", "geo_map", "training_mask")}
    tensors = [{k: paddle.to_tensor(v[None]) for k, v in part.items()} for part in (outputs, batch)]
    return {key: value.item() for key, value in EASTLoss()(*tensors).items()}


def test_the_loss_measures_corners_by_the_short_side_and_passes_over_masks():
    maps, _ = targets(page([word(40, 30), word(80, 70)], [1]))
    text, geometry = maps["score_map"], maps["geo_map"][:8]
    right = loss_of(maps, text + 1 - maps["training_mask"], geometry + 9 * (1 - text))
    assert right["loss"] == pytest.approx(0, abs=1e-5)
    expected = {"dice_loss": 1 / 3, "smooth_l1_loss": 2.5 / 16, "loss": 1 / 3 + 2.5 / 16}
    assert loss_of(maps, text / 2, geometry + 3) == pytest.approx(expected, rel=1e-4)


def test_a_blank_page_has_a_finite_loss_and_no_boxes():
    maps, _ = targets(page([]))
    assert np.isfinite(loss_of(maps, maps["score_map"], maps["geo_map"][:8])["loss"])
    assert detect(maps) == {"boxes": [], "scores": []}


@seeded
@given(SEEDS, st.floats(0.05, 0.9), st.booleans())
def test_nms_leaves_no_overlap_and_loses_no_loner(seed, threshold, aligned):
    rng = np.random.default_rng(seed)
    if aligned:  # edges that coincide are the hard case for clipping
        quads = [
            word(*rng.integers(100, 106, 2) * 8.0, *rng.integers(1, 4, 2) * 16.0) for _ in range(40)
        ]
    else:
        quads = [word(*rng.uniform(0, 90, 2), *rng.uniform(5, 50, 3)) for _ in range(40)]
    loner = word(400, 400)
    quads.insert(rng.integers(40), loner)
    kept, scores = locality_aware_nms(np.array(quads), rng.uniform(0.5, 1, 41), threshold)
    shapes = shapely.polygons(kept)
    one, other = (shapes[side] for side in np.triu_indices(len(kept), 1))
    shared = shapely.area(shapely.intersection(one, other))
    assert (shared <= (threshold + 1e-6) * shapely.area(shapely.union(one, other))).all()
    assert loner.tolist() in kept.tolist() and ((scores >= 0.5) & (scores <= 1)).all()


def test_nms_averages_a_run_by_score_and_ranks_it_by_the_sum():
    twisted = word(40, 30)[[0, 1, 3, 2]]
    quads = [word(40, 30), twisted, word(43, 31), word(200, 30), word(40, 34), word(90, 90)[::-1]]
    kept, scores = locality_aware_nms(np.array(quads), np.array([0.4, 1, 0.8, 0.7, 1, 1]), 0.2)
    assert kept == pytest.approx(np.array([word(42, 30 + 2 / 3), word(200, 30)]), abs=1e-4)
    assert scores == pytest.approx([0.6, 0.7])


def test_boxes_need_text_inside_them():
    maps, _ = targets(page([word(40, 30)]))
    assert detect(maps, cover_thresh=0.1)["boxes"] and not detect(maps, cover_thresh=0.6)["boxes"]
    for away in (-500, 500):
        assert not detect(maps | {"geo_map": maps["geo_map"] + away}, cover_thresh=0)["boxes"]


def test_east_learns_and_reports(learned):
    run = learned("det_east.yml")
    assert run.scores["hmean"] > 0.5
    assert main(["eval", str(run.folder), "--report", "report.html"]) == 0
    assert "PostProcess.score_thresh" in Path("report.html").read_text("utf-8")


@pytest.fixture
def data():
    Path("data").mkdir()
    regions = [word(40, 30).tolist(), [[8, 50], [60, 50], [60, 50.5], [8, 50.5]]]
    label = json.dumps([{"transcription": "word", "points": points} for points in regions])
    for shade in (200, 250):
        cv2.imwrite(f"data/{shade}.png", np.full((64, 96, 3), shade, np.uint8))
    Path("data/train.txt").write_text(f"200.png\t{label}\n250.png\t{label}\n")
    return "data"


def test_the_stock_transform_reports_small_text_and_predicts_without_eval(data, capsys):
    keep = {"keep_keys": ["image", "score_map", "geo_map", "training_mask"]}
    steps = {"DecodeImage": {}, "DetLabelEncode": {}, "EASTProcessTrain": {"image_shape": [64, 96]}}
    overrides = {
        "Global.max_steps": 1,
        "Architecture.Neck": {"name": "EASTFPN"},
        "Train.dataset.transforms": [{name: steps[name]} for name in steps] + [{"KeepKeys": keep}],
        "Train.loader": {"batch_size_per_card": 2, "num_workers": 0},
        "Eval": None,
    }
    arguments = [f"{key}={json.dumps(value)}" for key, value in overrides.items()]
    assert main(["train", "-c", "det_east.yml", "--data", data, "-o", *arguments]) == 0
    assert "under min_text_size (10 px)" in " ".join(capsys.readouterr().err.split())
    everything = ["PostProcess.score_thresh=0", "PostProcess.cover_thresh=0"]
    [found] = taskkit.load("output/det_east", overrides=everything).predict(["data/200.png"])
    assert found["boxes"]


def test_the_loss_names_the_targets_it_lacks():
    with pytest.raises(UserError, match="MakeQuadMaps"):
        EASTLoss()({"f_score": paddle.zeros([1, 1, 4, 4])}, {})


@pytest.mark.parametrize(
    ("part", "head"),
    [
        (EASTLoss, "an EASTHead"),
        (EASTPostProcess, "an EASTHead"),
        (DBLoss, "a DBHead"),
        (DBPostProcess, "a DBHead"),
    ],
)
def test_a_loss_or_post_processor_names_the_head_that_it_reads(part, head):
    other = "maps" if "EAST" in head else "f_score"
    with pytest.raises(UserError, match=f"{part.__name__} needs Architecture.Head to be {head}"):
        part()({other: paddle.zeros([1, 1, 4, 4])}, {})
