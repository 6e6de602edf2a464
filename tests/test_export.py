import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

import taskkit
from taskkit.cli import main

CONFIGS = sorted(path.name for path in (Path(__file__).parents[1] / "configs").glob("*.yml"))
SHORT = {
    "Global.max_steps": 1,
    "Global.use_visualdl": False,
    "Train.dataset.limit": 2,
    "Train.loader": {"batch_size_per_card": 2, "num_workers": 0},
    "Eval.dataset.count": 2,
    "Eval.loader.num_workers": 0,
}
WITHOUT_PADDLE = """
import sys
sys.modules["paddle"] = sys.modules["numba"] = None
from taskkit.cli import main
assert main(["predict", "onnx", "pictures", "--json", "--draw", "drawn"]) == 0
assert main(["eval", "onnx", "--json"]) == 0
assert main(["eval", "paddle"]) == 2
"""


@pytest.mark.parametrize("config", CONFIGS)
def test_every_bundled_config_exports_and_its_onnx_runs_without_paddle(config, capsys):
    run = taskkit.train(config, overrides=SHORT)
    Path("pictures").mkdir()
    for height, width in [(40, 150), (97, 70)]:
        noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), "uint8")
        cv2.imwrite(f"pictures/{height}.png", noise)

    scored = taskkit.export(run, out="onnx")
    assert scored.scores == pytest.approx(run.scores, abs=0.002, nan_ok=True)
    assert "BatchNormalization" not in {n.op_type for n in onnx.load("onnx/model.onnx").graph.node}
    unscored = taskkit.export(run, out="paddle", format="paddle", data="pictures")
    assert unscored.verified_on == "2 inputs from pictures"
    assert scored.inputs == unscored.inputs
    assert scored.inputs[0].shape[0] is scored.inputs[0].shape[3] is None

    done = subprocess.run([sys.executable, "-c", WITHOUT_PADDLE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "PaddlePaddle is not installed" in done.stderr
    *predictions, scores = done.stdout.splitlines()
    assert json.loads(scores)["samples"] == 2
    capsys.readouterr()
    assert main(["predict", str(run.folder), "pictures", "--json"]) == 0
    expected = json.loads(capsys.readouterr().out)
    for ours, theirs in zip(json.loads("".join(predictions)), expected, strict=True):
        assert ours.keys() == theirs.keys()
        for key in ours.keys() & {"input", "text", "label", "labels", "confidence", "areas"}:
            assert ours[key] == pytest.approx(theirs[key], abs=0.002)
    assert len(list(Path("drawn").iterdir())) >= 2
