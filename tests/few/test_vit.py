"""The ViT backbone, and the cache of what its frozen part gives."""

import os
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
from safetensors.numpy import load_file

import taskkit
from taskkit import Cache, UserError
from taskkit_plugins.vision.nets import ViT, pretrained

TRANSFORMERS = [1.1384, 2.573, -0.1338, -1.8012, 0.8891, 2.4861, 0.5111, 3.6354]


@pytest.mark.slow
def test_dinov2_gives_what_transformers_does():
    model = ViT(3, pretrained="hf://facebook/dinov2-small")
    try:
        pretrained.read(model.pretrained)
    except UserError as error:
        pytest.skip(f"the model hub is out of reach: {error}")
    model.load_pretrained()
    image = np.sin(np.arange(3 * 42 * 70.0).reshape(1, 3, 42, 70) ** 1.1 / 50)
    vector = model(paddle.to_tensor(image, "float32")).numpy().ravel()
    np.testing.assert_allclose(vector[::96], TRANSFORMERS, atol=1e-3, rtol=0)


@pytest.mark.parametrize("maps", [None, [1, 2]])
def test_the_split_does_not_change_the_result(vit_file, maps):
    image, results = paddle.randn([2, 3, 45, 30]), []
    for trained in (0, 1, 2):
        model = ViT(3, "tiny", vit_file(), trained, maps)
        model.load_pretrained()
        assert len(model.run_frozen(image)) == model.frozen_outputs
        learning = {name for name, p in model.named_parameters() if not p.stop_gradient}
        assert {name.split(".")[1] for name in learning if "blocks" in name} == set("10"[:trained])
        results.append(np.array(model(image)))
    assert results[0].shape == ((2, 2, 48, 3, 2) if maps else (2, 96, 1, 1))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-5)


def test_the_weights_of_another_model_are_refused(vit_file):
    with pytest.raises(UserError, match="does not hold .*dinov2-small.*Backbone.model"):
        ViT(3, pretrained=vit_file()).load_pretrained()


@pytest.fixture
def passes(monkeypatch):
    """Counts the images that go through the frozen part."""
    seen, run_frozen = [], ViT.run_frozen
    monkeypatch.setattr(ViT, "run_frozen", lambda s, x: seen.append(len(x)) or run_frozen(s, x))

    def count():
        total = sum(seen)
        seen.clear()
        return total

    return count


@pytest.fixture
def train(small, photos):
    photos("data/train", red=4, blue=4)
    photos("data/val", red=1, blue=1)
    return lambda **more: taskkit.train("cls_vit.yml", "data", small | more)


def tensors(run):
    return load_file(run.folder / "latest.safetensors")


def test_each_view_passes_the_frozen_part_once_and_never_in_a_second_run(train, passes, features):
    flip = {"Train.dataset.transforms.2": {"RandomResizedCrop": None}, "Global.cached_views": 3}
    first = train(**flip)
    assert passes() == 3 * 8 + 2 + 1  # and the probe
    second = train(**flip)
    assert passes() == 1 and first.best == 1
    np.testing.assert_equal(tensors(second), tensors(first))
    assert taskkit.evaluate(first) == first.scores


def test_it_trains_as_it_would_without_the_cache(train):
    last = {"Architecture.Backbone.trained_blocks": 1, "Global.max_steps": 3}
    last |= {"Optimizer.epsilon": 1e-3}  # or Adam magnifies the rounding of a gradient of 0
    cached, plain = (tensors(train(**last, **{"Global.cached_views": n})) for n in (1, None))
    assert "optimizer/backbone.blocks.1.fc1.weight/moment1" in cached
    for name in cached:
        np.testing.assert_allclose(cached[name], plain[name], atol=1e-5, err_msg=name)


def test_nothing_stale_is_used(train, passes, vit_file, features, monkeypatch):
    train()
    assert passes() == 11
    file = Path("data/train/red/0.png")
    status = file.stat()
    cv2.imwrite(str(file), cv2.imread(str(file))[::-1])
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    train()
    assert passes() == 2
    train(**{"Train.dataset.transforms.ResizeImage.crop": 0.9})
    assert passes() == 9
    vit_file(seed=1)
    whole = train()
    assert passes() == 11
    for file in features.iterdir():
        file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    np.testing.assert_equal(tensors(train()), tensors(whole))
    assert passes() == 11
    results = ViT._results  # as if the code had changed
    monkeypatch.setattr(ViT, "_results", lambda s, state: [2 * x for x in results(s, state)])
    train()
    assert passes() == 11


@pytest.mark.parametrize("budget", [4096, 0])
def test_a_resume_is_exact_with_whatever_the_cache_holds(train, features, budget):
    keys = {"Train.dataset.transforms.2": {"RandomResizedCrop": None}, "Global.cached_views": 2}
    whole = train(**keys, **{"Global.save_epoch_step": 7})
    for file in sorted(features.iterdir())[::2]:
        file.unlink()
    middle = {"Global.checkpoints": whole.folder / "iter_epoch_7", "Global.cache_disk_mb": budget}
    np.testing.assert_equal(tensors(train(**keys, **middle)), tensors(whole))


def test_the_store_keeps_its_budget_and_gives_up_the_oldest_first(features, caplog):
    tenth = {"x": np.zeros(25_000, np.float32)}
    for name in "ab":
        Cache(1).put(name, tenth)
        os.utime(features / name, (0, 0))
    store = Cache(1)
    assert store.get("a") is not None
    for number in range(20):
        store.put(str(number), tenth)
    assert {path.name for path in features.iterdir()} == {"a", *map(str, range(9))}
    assert caplog.text.count("Raise Global.cache_disk_mb") == 1


def test_a_cache_that_cannot_be_written_only_slows_the_run(train, features, caplog):
    features.parent.mkdir(parents=True)
    features.touch()
    assert train().best == 1 and "Nothing more is cached" in caplog.text


def test_it_says_why_it_cannot_cache(train, caplog):
    train(**{"Train.loader.batch_transforms": ["Mixup"], "Global.max_steps": 1})
    assert "cached_views has no effect, as Train.loader.batch_transforms" in caplog.text


@pytest.mark.slow
def test_a_frozen_vit_exports_at_any_size_and_in_int8(train):
    run = train()
    made = taskkit.export(run, out="int8", int8=True)
    assert made.scores["acc"] == 1 and made.int8["bytes"]["int8"] < made.int8["bytes"]["float"]
    larger = {"Global.image_size": [42, 70]}
    [ours], [theirs] = (
        taskkit.load(model, overrides=larger).predict("data/val/red") for model in (made, run)
    )
    assert ours["confidence"] == pytest.approx(theirs["confidence"], abs=0.03)
