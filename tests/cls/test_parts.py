import numpy as np
import paddle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from taskkit import Context
from taskkit_plugins.cls.metric import ClsMetric
from taskkit_plugins.cls.network import ClsLoss
from taskkit_plugins.cls.postprocess import ClsPostProcess
from taskkit_plugins.cls.transforms import (
    OPERATIONS,
    Cutmix,
    Mixup,
    RandAugment,
)
from taskkit_plugins.vision.scoring import confusion, confusion_lines
from taskkit_plugins.vision.transforms import RandomFlip, RandomResizedCrop, ResizeImage

quick = settings(derandomize=True, max_examples=25, deadline=None)
seeds = st.integers(0, 10**6)


def scored(logits, truth, topk=5):
    """The sums over two uneven batches, and their summary."""
    names = [f"c{index}" for index in range(logits.shape[1])]
    postprocess, metric = ClsPostProcess(names, topk), ClsMetric(names)
    first, second = (
        metric.measure(
            postprocess({"logits": logits[part], "probs": logits[part]}, {}), {"label": truth[part]}
        )
        for part in (slice(1), slice(1, None))
    )
    sums = {key: first[key] + second[key] for key in first}
    return sums, metric.summarize(sums)


@pytest.mark.filterwarnings("ignore::UserWarning")
@quick
@given(seeds, st.integers(4, 9), st.integers(2, 40))
def test_scores_agree_with_scikit_learn(seed, classes, count):
    rng, labels = np.random.default_rng(seed), list(range(classes))
    truth = rng.integers(classes, size=count)
    logits = rng.normal(size=(count, classes)) + np.eye(classes)[truth]
    sums, scores = scored(logits, truth, topk=3)
    said = logits.argmax(1)
    assert (
        sums["confusion"].to_array() == metrics.confusion_matrix(truth, said, labels=labels)
    ).all()
    expected = {
        "acc": metrics.accuracy_score(truth, said),
        "top3": metrics.top_k_accuracy_score(truth, logits, k=3, labels=labels),
        "balanced_acc": metrics.balanced_accuracy_score(truth, said),
        "macro_f1": metrics.f1_score(truth, said, average="macro"),
    }
    each = metrics.precision_recall_fscore_support(truth, said, labels=labels, zero_division=np.nan)
    for kind, values in zip(("precision", "recall", "f1"), each[:3], strict=True):
        expected |= {f"{kind}/c{index}": value for index, value in enumerate(values)}
    assert scores == pytest.approx(expected, nan_ok=True)


def test_k_is_clamped_to_the_classes():
    _, scores = scored(np.eye(4), np.array([3, 2, 1, 0]))
    assert (scores["acc"], scores["top4"]) == (0, 1) and "top5" not in scores


def test_the_report_shows_the_matrix_or_else_the_worst():
    lines = confusion_lines(
        confusion([0, 0, 0, 1], [0, 1, 1, 1], 3), ["cat", "dog", "cow"], ["recall"]
    )
    assert [" ".join(line.split()) for line in lines[1:]] == [
        "recall count #0 #1 #2",
        "0 cat 0.333 3 1 2 .",
        "1 dog 1.000 1 . 1 .",
        "2 cow - 0 . . .",
        "Not scored, as this data has none to find: cow",
    ]
    many = confusion([*range(100), 70, 70, 70], [*range(100), 5, 5, 5], 100)
    lines = confusion_lines(many, [f"c{index}" for index in range(100)], ["recall"])
    assert len(lines) < 50 and "c70 0.250 4" in " ".join(lines[-2].split())
    assert lines[-1].endswith("c70 as c5 (3)")
    assert confusion_lines(confusion([0, 1], [0, 0], 2), "ab", ["recall"])[-1] == "Never found: b"


def test_the_loss_smooths_hard_and_mixed_targets():
    outputs = {"logits": paddle.to_tensor([[0.5, 0.25, 0.25]]).log()}
    hard = {"label": paddle.to_tensor([0])}
    mixed = hard | {"target": paddle.to_tensor([[0.5, 0.5, 0]])}
    bits = [
        ClsLoss(smoothing)(outputs, batch)["loss"].item() / np.log(2)
        for smoothing, batch in [(0, hard), (0.3, hard), (0, mixed), (0.3, mixed)]
    ]
    assert bits == pytest.approx([1, 1.2, 1.5, 1.55])


@pytest.mark.parametrize("kinds", [[Mixup], [Cutmix], [Cutmix, Mixup]])
def test_targets_follow_the_pixels(kinds):
    planes = np.eye(3, dtype=np.float32)[..., None, None] * np.ones((9, 14), np.float32)
    samples = [{"image": planes[index % 3], "label": index % 3} for index in range(12)]
    for kind in kinds:
        samples = kind(["a", "b", "c"], alpha=1)(samples, Context(np.random.default_rng(0)))
    for sample in samples:
        assert sample["target"].dtype == sample["image"].dtype == np.float32
        assert sample["target"] == pytest.approx(sample["image"].mean((1, 2)), abs=1e-5)
        assert sample["target"][sample["label"]] == sample["target"].max()
    assert any(sample["target"].max() < 0.9 for sample in samples)
    assert planes.sum() == 3 * 9 * 14 and (planes[0, 0] == 1).all()


@quick
@given(seeds, st.integers(1, 70), st.integers(1, 70))
def test_any_image_comes_out_at_the_size(seed, height, width):
    ctx = Context(np.random.default_rng(seed))
    sample = {"image": ctx.rng.integers(0, 256, (height, width, 3), np.uint8)}
    sample["image"].flags.writeable = False
    for transform in (RandomFlip(), RandAugment(1, 4, 10), RandomResizedCrop((8, 12), 0.1)):
        sample = transform(sample, ctx)
    assert sample["image"].shape == (8, 12, 3) and sample["image"].dtype == np.uint8


def test_evaluation_sees_the_whole_image_or_its_centre():
    image = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    ctx = Context(np.random.default_rng(0), "eval")
    assert (RandomResizedCrop(4)({"image": image}, ctx)["image"] == image).all()
    assert (ResizeImage(2, crop=0.5)({"image": image}, ctx)["image"] == image[1:3, 1:3]).all()


def test_each_operation_of_randaugment_has_its_own_effect():
    ctx = Context(np.random.default_rng(0))
    sample = {"image": ctx.rng.integers(40, 200, (32, 32, 3), np.uint8)}
    results = {RandAugment(1, 1)(sample, ctx)["image"].tobytes() for _ in range(400)}
    unsigned = 5  # identity, autocontrast, equalize, posterize and solarize
    assert len(results) == 2 * len(OPERATIONS) - unsigned


def test_a_confusion_matrix_of_very_many_classes_holds_only_what_occurs():
    classes = 200_000  # whose square no memory holds
    matrix = confusion([0, 7], [0, classes - 1], classes) + confusion([7], [7], classes)
    assert matrix.cells == {(0, 0): 1, (7, classes - 1): 1, (7, 7): 1}
    assert [counts[7] for counts in matrix.totals()] == [1, 2, 1]


def test_a_top_k_of_all_classes_is_shown_only_as_the_main_score():
    from taskkit.training.callbacks import describe

    _, scores = scored(np.eye(4), np.arange(4))
    assert scores["top4"] == 1 and "top4" not in describe(scores)
    assert "top4: 1" in describe(scores | {"top4_low": 0.5, "top4_high": 1.0})
    assert "top5: 1" in describe(scored(np.eye(6), np.arange(6))[1])
