import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import taskkit
from taskkit.exporting.rewrite import rewrite
from taskkit_plugins.vision import decode
from taskkit_plugins.vision.labels import Patch
from tests.models import MODELS, eval_samples

WITHOUT_PADDLE = """
import sys
sys.modules["paddle"] = sys.modules["numba"] = None
from taskkit.cli import main
assert main(["predict", "onnx", "pictures", "--json", "--draw", "drawn"]) == 0
assert main(["eval", "onnx", "--json"]) == 0
assert main(["eval", "paddle"]) == 2
"""


def assert_close(ours, theirs, key=""):
    """Every part of a prediction: classes and texts exactly, and numbers but for rounding."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for name in theirs:
            assert_close(ours[name], theirs[name], name)
    elif key == "mask":
        assert ours.shape == theirs.shape and (ours != theirs).mean() < 0.002
    elif isinstance(theirs, Patch):
        both = Patch.union([ours, theirs]).inside.sum()
        assert both - min(ours.inside.sum(), theirs.inside.sum()) <= 1
    elif isinstance(theirs, list | np.ndarray):
        for pair in zip(ours, theirs, strict=True):
            assert_close(*pair, key)
    else:
        assert ours == pytest.approx(theirs, abs=1 if key == "boxes" else 0.002), key


def says_something(prediction):
    if "mask" in prediction:
        return len(np.unique(prediction["mask"])) > 1
    keys = "boxes", "text", "label", "tags"
    return len(next(prediction[key] for key in keys if key in prediction)) > 0


def test_every_bundled_config_has_a_model_to_test_with():
    bundled = {path.name for path in Path(__file__).parents[1].glob("configs/*.yml")}
    elsewhere = {"cls_mv3.yml", "det_ppocr.yml", "rec_ppocr.yml"}  # which have tests of their own
    assert bundled - set(MODELS) == elsewhere


@pytest.mark.parametrize("config", MODELS)
def test_an_export_predicts_as_its_run_does_and_onnx_needs_no_paddle(config, learned):
    run = learned(config)
    Path("pictures").mkdir()
    for at, sample in enumerate(eval_samples(run, 4)):
        resized = cv2.resize(decode(sample["image"]), None, fx=1 + at / 9, fy=1 + at / 14)
        cv2.imwrite(f"pictures/{at}.png", resized)
    expected = taskkit.load(run).predict("pictures")
    assert sum(map(says_something, expected)) >= 2

    scored = taskkit.export(run, out="onnx")
    scores = taskkit.evaluate(run)  # with what the run calibrated at its end
    assert scored.scores == pytest.approx(scores, abs=0.002, nan_ok=True)
    nodes = onnx.load("onnx/model.onnx").graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    unfolded = {makers[node.input[0]] for node in nodes if node.op_type == "BatchNormalization"}
    assert unfolded <= {"Relu", "LeakyRelu"}
    unscored = taskkit.export(run, out="paddle", format="paddle", data="pictures")
    assert unscored.verified_on == "4 inputs from pictures"
    assert scored.inputs == unscored.inputs
    assert scored.inputs[0].shape[0] is scored.inputs[0].shape[3] is None
    assert_close(taskkit.load("paddle").predict("pictures"), expected)
    exported = taskkit.load("onnx")
    predictions = exported.predict("pictures")
    assert_close(predictions, expected)

    done = subprocess.run([sys.executable, "-c", WITHOUT_PADDLE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "PaddlePaddle is not installed" in done.stderr
    *printed, last = done.stdout.splitlines()
    assert json.loads(last)[run.indicator] == pytest.approx(scores[run.indicator], abs=0.002)
    shown = [{"input": found["input"]} | exported.task.to_json(found) for found in predictions]
    assert_close(
        json.loads("".join(printed)), json.loads(json.dumps(shown, default=np.ndarray.tolist))
    )
    assert len(list(Path("drawn").iterdir())) >= 4


@pytest.mark.parametrize("config", ["det_db.yml", "rec_crnn.yml"])
def test_int8_changes_the_numbers_but_keeps_the_score(config, learned):
    run = learned(config)
    made = taskkit.export(run, out="int8", int8=True)
    assert made.int8["layers"] and made.int8["bytes"]["int8"] < made.int8["bytes"]["float"]
    assert taskkit.evaluate(made)[run.indicator] >= run.scores[run.indicator] - 0.02
    image = eval_samples(run, 1)[0]["image"]
    [ours], [theirs] = (taskkit.load(model).predict([image]) for model in (made, run))
    key = "scores" if "scores" in theirs else "confidence"
    assert 0 < abs(np.mean(ours[key]) - np.mean(theirs[key])) < 0.05


def test_the_average_of_a_whole_page_keeps_its_digits():
    text = """<ir_version: 8, opset_import: ["": 17]>
        excite (float[1, 16, h, w] image) => (float[1, 16, h, w] map) {
            mean = GlobalAveragePool(image)
            map = Sub(image, mean)
        }"""
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    rewrite(Path("model.onnx"))
    paper = np.full((1, 16, 640, 480), 0.7, np.float32)
    [left] = onnxruntime.InferenceSession("model.onnx").run(None, {"image": paper})
    assert np.abs(left).max() < 2e-5
