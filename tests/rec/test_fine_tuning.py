"""Starting from an inference folder, and what any run from trained weights keeps of them."""

import json
import logging
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
import yaml
from safetensors.numpy import load_file

import taskkit
from taskkit import UserError, runtime
from taskkit.config.job import Job
from taskkit.config.layers import override
from taskkit.config.resolve import resolve
from taskkit.exporting.convert import simplify_layers, write_graph
from taskkit.model.checkpoint import Checkpoint
from taskkit.model.manifest import Input
from taskkit.training.assembly import plan_run

pytestmark = pytest.mark.slow
WORDS = ["a", "b", "ab", "ba", "cab", "abc", "bca", "c"]
# Between them: branches, scalar factors, 1-D convolutions, BatchNorm, LayerNorm and attention.
NETWORK = {
    "Architecture.in_channels": 3,
    "Architecture.Backbone": {"name": "PPLCNetV3", "scale": 0.1},
    "Architecture.Neck": {"name": "lightsvtr", "dims": 16},
    "Architecture.Head": {"name": "CTCHead", "mid_channels": 12, "use_guide": True},
    "Train.dataset.transforms.RecResizeImg.image_shape": [3, 16, 48],
    "Eval.dataset.transforms.RecResizeImg": {"image_shape": [3, 16, 48], "margin": 16},
}
PLAIN = {key: value for key, value in NETWORK.items() if "Resize" in key or "in_channels" in key}


class WithSoftmax(paddle.nn.Layer):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, image):
        return {"probs": paddle.nn.functional.softmax(self.model(image)["logits"])}


def publish(config, graph="paddle", folder=Path("published")):
    """Write a network with random weights as PaddleOCR's exporter would. It reads a, b and z."""
    paddle.seed(0)
    model = Job(config, derived={"characters": [*"abz "]}).build("Architecture")
    for name, tensor in model.named_parameters():
        if name.endswith(("bias", "scale")):
            tensor.set_value(tensor + paddle.randn(tensor.shape) / 5)
    for layer in model.sublayers():
        layer._momentum = 0.0
    with runtime.plain_layers():
        model(paddle.randn([4, 3, 16, 64]))  # the statistics become this batch's
    model.eval()
    simplify_layers(model)
    folder.mkdir()
    image = Input("image", "float32", [None, 3, 16, None])
    write_graph(WithSoftmax(model), [image], ["probs"], graph, folder)
    for file in list(folder.iterdir()):
        file.rename(file.with_stem("inference"))
    settings = {
        "PreProcess": {"transform_ops": [{"RecResizeImg": {"image_shape": [3, 16, 48]}}]},
        "PostProcess": {"name": "CTCLabelDecode", "character_dict": [*"abz"]},
    }
    (folder / "inference.yml").write_text(yaml.safe_dump(settings))
    return folder


@pytest.fixture
def config(tiny, caplog):
    caplog.set_level(logging.INFO, "taskkit")

    def make(changes=PLAIN, **settings):
        return override(json.loads(json.dumps(tiny(**settings))), changes)

    return make


def records(run):
    return [json.loads(line) for line in (run.folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("graph", ["paddle", "onnx"])
def test_an_imported_network_reads_as_its_graph_does(graph, config, write_data, striped):
    folder = publish(config(NETWORK), graph)
    still = config(NETWORK | {"Optimizer.lr.learning_rate": 1e-12}, pretrained_model=str(folder))
    run = taskkit.train(still, write_data(["ab", "ba"]))
    images = [striped(word) for word in WORDS]
    ours, theirs = (taskkit.load(model).predict(images) for model in (run, folder))
    assert any(result["text"] for result in theirs)
    for one, other in zip(ours, theirs, strict=True):
        assert one["text"] == other["text"]
        assert one["confidence"] == pytest.approx(other["confidence"], abs=1e-3)


def test_a_fine_tune_learns_keeps_its_dictionary_and_needs_its_start_no_more(
    config, write_data, striped, caplog
):
    folder, data = publish(config()), write_data(WORDS, ["abc", "cb"])
    tuning = config(pretrained_model=str(folder), max_steps=150, save_batch_step=100)
    stopped = Path("stopped")

    class Copier:
        def on_log(self, record):
            if record["step"] == 110:
                shutil.copytree("output", stopped)

    run = taskkit.train(tuning, data, callbacks=[Copier()])
    assert run.best == 1 and records(run)[0] | {"step": 0, "acc": 0} == records(run)[0]
    assert "which can wreck the weights" in caplog.text
    card = Checkpoint(run.folder / "latest.safetensors").card
    assert card.derived["characters"] == [*"abzc "] and card.edits == [{"kind": "merge"}]

    shutil.rmtree(folder)
    assert taskkit.export(run, out="exported", format="paddle").scores["acc"] == 1
    copy = stopped / run.folder.name
    taskkit.train(tuning, data, {"Global.save_model_dir": copy}, resume=True)
    whole, resumed = (load_file(place / "latest.safetensors") for place in (run.folder, copy))
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)

    narrow = config(pretrained_model=str(run.folder), shrink_dictionary=True)
    again = taskkit.train(narrow, data, {"Optimizer.lr.learning_rate": 10.0})
    best = Checkpoint(again.folder / "best_accuracy.safetensors")
    assert best.card.derived["characters"] == [*"abc"]
    assert (again.best, best.progress.step) == (1, 0) and records(again)[-1]["acc"] < 1
    assert taskkit.load(again).predict([striped("cab")])[0]["text"] == "cab"


def test_a_graph_of_another_network_is_refused(config, write_data):
    folder, data = publish(config()), write_data(WORDS)
    for changes, cause in [
        ({"Architecture.Neck.hidden_size": 8}, r"no weights of shape \[32, 8\] for neck"),
        ({"Architecture.Backbone.layers": [[4, 2, 2], [8, 2, 1]]}, "does not compute what its"),
    ]:
        with pytest.raises(UserError, match=f"cannot train from published: .*{cause}"):
            taskkit.train(config(PLAIN | changes, pretrained_model=str(folder)), data)
    with pytest.raises(UserError, match="a model for rec, and this config trains one for det"):
        taskkit.train("det_db.yml", overrides={"Global.pretrained_model": folder})
    assert not list(Path("output").rglob("*.safetensors"))


def test_a_graph_whose_layers_of_one_shape_mean_something_else_is_refused(config, write_data):
    def strided(*strides):
        return PLAIN | {"Architecture.Backbone.layers": [[4, 1, 1], *([4, 2, n] for n in strides)]}

    folder = publish(config(strided(1, 2)))
    with pytest.raises(UserError, match=r"they differ by 0\.\d+, where 0\.01 is allowed"):
        taskkit.train(config(strided(2, 1), pretrained_model=str(folder)), write_data(WORDS))


def test_images_of_several_widths_train_as_parts_of_one_batch(config, write_data):
    changes = {
        "Train.dataset.transforms.RecResizeImg.margin": 4,
        "Train.loader.split_by_shape": ["image"],
    }
    job = resolve(config(changes), write_data(WORDS), {}).with_derived()
    batches, _ = plan_run(job)
    parts, _ = batches(next(batches.requests(0)))
    shares = {batch["image"].shape[3]: share for batch, share in parts}
    assert shares == {16: 3 / 8, 32: 5 / 8}


def test_mixed_in_text_has_its_share_whatever_the_size_of_the_data(config, write_data):
    mix = {"Train.dataset.mix": [{"name": "SyntheticText"}], "Train.dataset.mix_share": 0.2}
    job = resolve(config(mix), write_data(WORDS), {}).with_derived()
    assert plan_run(job)[0].plan.counts == [8, 2]


@pytest.mark.parametrize("task", ["det", "rec"])
def test_the_bundled_configs_start_from_the_published_models(task, shared, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "taskkit")
    monkeypatch.setenv("TASKKIT_MODELS", str(shared / "paddleocr/published"))
    label = "Hello"
    page = np.full((64, 192, 3), 255, np.uint8)
    cv2.putText(page, label, (40, 45), cv2.FONT_HERSHEY_SIMPLEX, 1.2, (0, 0, 0), 2)
    overrides = {"Global.max_steps": 1, "Train.loader.batch_size_per_card": 1}
    overrides |= {f"{split}.loader.num_workers": 0 for split in ("Train", "Eval")}
    if task == "det":
        label = [{"transcription": label, "points": [[38, 14], [136, 14], [136, 50], [38, 50]]}]
        overrides |= {"Eval.dataset.transforms.DetResizeForTest.limit_side_len": 256}
    samples = [{"image": page, "label": label}]
    run = taskkit.train(f"{task}_ppocr.yml", {"train": samples, "val": samples}, overrides)
    assert (
        records(run)[0]["step"] == 0 and records(run)[0]["hmean" if task == "det" else "acc"] == 1
    )
    assert float(re.search(r"within (\S+) of their graph", caplog.text)[1]) < 1e-3
