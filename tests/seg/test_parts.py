"""Geometry, windows, the loss and the metric, each against a plain reference."""

import cv2
import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from taskkit import Context, UserError
from taskkit.review import Case
from taskkit_plugins.seg.metric import SegMetric
from taskkit_plugins.seg.network import SegLoss
from taskkit_plugins.seg.postprocess import SegPostProcess
from taskkit_plugins.seg.report import SegReviewer
from taskkit_plugins.seg.transforms import RandomWarp, Rescale
from taskkit_plugins.vision.geometry import Affine

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)
seeds = st.integers(0, 10**6)
NAMES = ["a", "b", "c", "d"]


@quick
@given(seeds, st.integers(20, 90), st.integers(20, 90), st.sampled_from([0, 40]))
def test_the_mask_moves_with_its_image(seed, height, width, degrees):
    y, x = np.mgrid[:height, :width].astype(np.float32)
    image, warp = np.dstack([x, y, 0 * x]), RandomWarp((32, 48), (0.5, 2), 0.5, 0.5, degrees)
    for axis, mask in enumerate((x, y)):
        sample = {"image": image, "mask": mask.astype(np.uint8)}
        warped = warp(sample, Context(np.random.default_rng(seed)))
        assert warped["image"].shape == (32, 48, 3)
        inside = warped["image"][..., 2] == 0
        assert np.abs(warped["image"][..., axis] - warped["mask"])[inside].max() < 0.55
        assert (warped["mask"][warped["image"][..., 2] > 113.9] == 255).all()


def test_crops_stay_inside_reach_every_corner_and_flip():
    mask = np.arange(240, dtype=np.uint8).reshape(12, 20)
    sample, warp = {"image": np.dstack([mask] * 3), "mask": mask}, RandomWarp((8, 8), (1, 1))
    crops = [warp(sample, Context(np.random.default_rng(n)))["mask"] for n in range(100)]
    assert set(np.ravel(crops)) == set(range(240))
    assert 30 < sum(crop[0, 0] > crop[0, -1] for crop in crops) < 70


def test_rescale_leaves_an_evaluation_mask_alone():
    sample = {"image": np.zeros((90, 150, 3), np.uint8), "mask": np.zeros((90, 150), np.uint8)}

    def sizes(mode, **keys):
        ctx = Context(np.random.default_rng(0), mode)
        result = Rescale(20, **keys)(sample | {"meta": {}}, ctx)
        return result["image"].shape[:2], result["mask"].shape, len(ctx.problems.causes)

    assert sizes("train", short_side=60) == ((60, 100), (60, 100), 1)
    assert sizes("eval", short_side=60) == ((64, 96), (90, 150), 1)
    assert sizes("eval", short_side=40, same_scale=True) == ((192, 288), (90, 150), 0)
    assert sizes("eval") == ((96, 160), (90, 150), 0)


@quick
@given(st.integers(1, 120), st.integers(1, 120), st.sampled_from([0, 0.125, 0.5]))
def test_windows_give_what_one_pass_would(rows, columns, overlap):
    image = np.random.default_rng(0).normal(size=(2, 4, 2 * rows, 2 * columns)).astype("float32")
    sides = []

    def network(batch):
        sides.extend(batch["image"].shape[2:])
        return {"logits": batch["image"][..., ::2, ::2]}

    post = SegPostProcess(NAMES, 64, overlap)
    logits = post.infer(network, {"image": image})["logits"]
    assert max(sides) <= 64 and (len(sides) > 2) == (max(rows, columns) > 32)
    np.testing.assert_allclose(logits, image[..., ::2, ::2], atol=1e-5)
    odd = image[..., 1:, 1:]
    assert np.isfinite(post.infer(network, {"image": odd})["logits"]).all()


def test_scores_are_resized_before_the_best_is_taken():
    logits = np.random.default_rng(0).normal(size=(1, 4, 5, 7)).astype("float32")
    meta = {"affine": Affine((23, 31)).resize((32, 32))}
    [found] = SegPostProcess(NAMES)({"logits": logits}, {"meta": [meta]})
    expected = np.argmax([cv2.resize(plane, (31, 23)) for plane in logits[0]], axis=0)
    assert (found["mask"] == expected).all()
    assert found["areas"]["c"] == (expected == 2).mean()


@quick
@given(seeds, st.integers(2, 4))
def test_the_metric_agrees_with_scikit_learn(seed, used):
    rng, metric = np.random.default_rng(seed), SegMetric(NAMES)
    truths = [rng.choice([*range(used), 255], rng.integers(5, 20, 2)) for _ in range(3)]
    guesses = [np.where(rng.random(t.shape) < 0.5, t % 255, rng.integers(3)) for t in truths]
    first, *rest = (
        metric.measure([{"mask": guess}], {"mask": [truth]})["matrix"]
        for guess, truth in zip(guesses, truths, strict=True)
    )
    scores = metric.summarize({"matrix": sum(rest, first)})
    truth, guess = (np.concatenate([m.ravel() for m in masks]) for masks in (truths, guesses))
    pair = truth[truth != 255], guess[truth != 255]
    assert scores["miou"] == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert scores["acc"] == pytest.approx(metrics.accuracy_score(*pair))
    assert scores["kappa"] == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert scores["iou/b"] == pytest.approx(metrics.jaccard_score(*pair, average=None)[1])
    assert np.isnan(scores["iou/d"]) == (used < 4)


def losses(mask, logits, **keys):
    loss = SegLoss(NAMES, [0.7, 0.2, 0.1, 0.0], **keys)
    return loss({"logits": logits}, {"mask": paddle.to_tensor(mask.astype("uint8"))})


def test_the_loss_is_that_of_full_size_logits():
    rng, weights = np.random.default_rng(0), np.array([1, 3, 1, 1])
    logits, mask = rng.normal(size=(2, 4, 3, 5)), rng.choice([0, 1, 2, 255], (2, 6, 10))
    tensor = paddle.to_tensor(logits, "float32")
    found = losses(mask, tensor, cross_entropy=2, dice=0.5, class_weights={"b": 3})

    powers = np.exp(logits.repeat(2, 2).repeat(2, 3).transpose(0, 2, 3, 1)[mask != 255])
    chances, truth = powers / powers.sum(1, keepdims=True), mask[mask != 255]
    entropy = metrics.log_loss(truth, chances, sample_weight=weights[truth], labels=range(4))
    hot = np.eye(4)[truth]
    dice = 1 - (2 * (chances * hot).sum(0) / (chances + hot).sum(0))[:3].mean()
    assert found["loss_ce"].item() == pytest.approx(2 * entropy, rel=1e-5)
    assert found["loss"].item() == pytest.approx(2 * entropy + 0.5 * dice, rel=1e-5)


def test_void_teaches_nothing():
    logits = paddle.randn([1, 4, 2, 2])
    logits.stop_gradient = False
    loss = losses(np.full((1, 4, 4), 255), logits, dice=1, class_weights="auto")["loss"]
    loss.backward()
    assert loss.item() == 0 and not logits.grad.numpy().any()


def test_class_weights():
    automatic = SegLoss(NAMES, [0.7, 0.2, 0.1, 0.0], class_weights="auto").weights.numpy()
    assert (np.diff(automatic) > 0).all() and automatic[-1] < 11
    for wrong, message in ([1, 2], "each of the 4 classes"), ({"e": 2}, "e is none of a, b"):
        with pytest.raises(UserError, match=message):
            SegLoss(NAMES, [0.25] * 4, class_weights=wrong)


def test_a_report_tints_only_the_pixels_that_it_counts_as_wrong():
    truth, said = np.array([[[0, 0, 255, 0]], [[0, 1, 1, 255]]], np.uint8)
    case = Case({"mask": said}, {"mask": [truth]})
    reviewer = SegReviewer(None, None, None, {"classes": NAMES})
    wrong = reviewer.show({"image": np.zeros((1, 4, 3), np.uint8)}, case)[1].pixels
    assert wrong.any(axis=2).tolist() == [[False, True, False, False]]
    assert reviewer.judge(case).facts["acc"] == 0.5
