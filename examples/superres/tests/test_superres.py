from base64 import b64decode
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from taskkit_superres.data import GeneratedPairs
from taskkit_superres.scoring import luma, psnr, ssim
from taskkit_superres.transforms import RandomPatch

import taskkit
from taskkit.testing import check_task


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(steps, data=None, scale=2):
    short = [f"Global.max_steps={steps}", f"Global.scale={scale}", "Global.use_visualdl=false"]
    return taskkit.train("superres.yml", data, [*short, "Train.loader.num_workers=0"])


def write(folder, key, scale=2):
    Path(folder).mkdir(parents=True)
    for index in range(3):
        cv2.imwrite(f"{folder}/{index}.png", GeneratedPairs(size=97, scale=scale)[index][key])


@pytest.mark.slow
def test_it_keeps_the_contract():
    check_task("superres")


@pytest.mark.slow
def test_it_beats_bicubic():
    assert train(80).scores["psnr_gain"] > 0.5


def test_it_trains_on_images_scores_pairs_and_enlarges():
    write("data/train", "target")
    write("data/val/hr", "target", 3)
    write("data/val/lr_x3", "image", 3)
    run = train(2, "data", scale=3)
    assert taskkit.evaluate(run, data="data/val/hr") == run.scores  # the same pairs, made anew
    model = taskkit.load(run)
    ((sample, result),) = model.stream(np.zeros((5, 7), np.uint8))
    model.task.draw(sample, result, Path("large"))
    assert cv2.imread("large.png").shape == (15, 21, 3)
    assert b64decode(model.task.to_json(result)["png"]) == Path("large.png").read_bytes()


def test_wrong_folders_are_refused():
    write("sets/a/hr", "target")
    write("sets/a/lr", "image", 3)
    with pytest.raises(taskkit.UserError, match="Name one set's own folder"):
        train(1, "sets")
    with pytest.raises(taskkit.UserError, match="sizes are not 1 to 2.*32x32 and 96x96"):
        train(1, "sets/a")
    Path("sets/a/lr/1.png").unlink()
    with pytest.raises(taskkit.UserError, match="no partner.*hr.1.png"):
        train(1, "sets/a")


def test_patches_stay_aligned():
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(9, 13, 3))
    sample = {"image": image, "target": image.repeat(3, 0).repeat(3, 1)}
    for _ in range(30):
        patch = RandomPatch(size=5, scale=3)(sample, taskkit.Context(rng))
        np.testing.assert_array_equal(patch["target"], patch["image"].repeat(3, 0).repeat(3, 1))


def test_scores_follow_their_definitions():
    assert luma(np.array([[0, 0, 0], [255, 255, 255], [0, 0, 255]])).round().tolist() == [
        16,
        235,
        81,
    ]
    rng = np.random.default_rng(0)
    a = rng.uniform(0, 255, (13, 15))
    b = 0.8 * a + rng.normal(0, 20, a.shape)
    assert psnr(a, a + 2.55) == pytest.approx(40)

    bell = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    windows = (sliding_window_view(x, (11, 11)).reshape(-1, 121) for x in (a, b))
    weights, values = np.outer(bell, bell).ravel(), []
    for pair in zip(*windows, strict=True):
        (m, n), cov = np.average(pair, 1, weights), np.cov(pair, aweights=weights, bias=True)
        top = (2 * m * n + 2.55**2) * (2 * cov[0, 1] + 7.65**2)
        values.append(top / (m**2 + n**2 + 2.55**2) / (np.trace(cov) + 7.65**2))
    assert ssim(a, b) == pytest.approx(np.mean(values))
