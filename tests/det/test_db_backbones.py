"""The networks of PaddleOCR's other DB configs learn and export."""

from collections import Counter

import onnx
import pytest

import taskkit

pytestmark = pytest.mark.slow
TINY = {
    "Train.dataset.size": 64,
    "Train.dataset.font_size": [14, 20],
    "Train.dataset.density": 3,
    "Train.dataset.max_angle": 3,
    "Train.dataset.degrade": 0,
    "Train.dataset.colour": False,
    "Train.dataset.transforms.RandomWindow.size": [64, 64],
    "Train.loader": {"batch_size_per_card": 4, "num_workers": 0},
    "Eval.dataset.size": 64,
    "Eval.dataset.font_size": [14, 20],
    "Eval.dataset.density": 3,
    "Eval.dataset.max_angle": 3,
    "Eval.dataset.degrade": 0,
    "Eval.dataset.colour": False,
    "Eval.dataset.count": 12,
    "Eval.loader.num_workers": 0,
    "Averaging": None,
}


def test_pp_ocr_mobile_learns_and_exports_one_convolution_for_each_sum_of_branches():
    network = {
        "Architecture.Backbone": {"name": "PPLCNetV3", "scale": 0.35, "det": True},
        "Architecture.Neck": {"name": "RSEFPN", "out_channels": 48},
    }
    run = taskkit.train("det_db.yml", overrides=TINY | network | {"Global.max_steps": 100})
    assert run.scores["hmean"] > 0.5
    exported = taskkit.export(run, out="onnx")
    assert exported.scores == pytest.approx(run.scores) and exported.difference < 1e-3
    operators = Counter(node.op_type for node in onnx.load("onnx/model.onnx").graph.node)
    backbone = 1 + 14 * 2 + 2 * 2 + 4  # stem, blocks, their gates, projections
    assert (
        operators["Conv"] == backbone + 8 * 3 + 3
    )  # the neck's, and the head's with its upsampling
    assert not operators["BatchNormalization"]


def test_resnet_vd_learns_and_exports():
    network = {"Architecture.Backbone": {"name": "ResNet_vd", "layers": 18}}
    run = taskkit.train("det_db.yml", overrides=TINY | network | {"Global.max_steps": 60})
    assert run.scores["hmean"] > 0.5
    assert taskkit.export(run, out="onnx").scores == pytest.approx(run.scores)


def test_pp_ocr_v6_learns_with_its_loss():
    network = {
        "Architecture.Backbone": {"name": "PPLCNetV4", "model_size": "tiny", "det": True},
        "Architecture.Neck": {"name": "RepLKFPN", "out_channels": 32, "dilated_kernel_size": 5},
        "Loss.main_loss_type": "DiceFocalLoss",
    }
    run = taskkit.train("det_db.yml", overrides=TINY | network | {"Global.max_steps": 90})
    assert run.scores["hmean"] > 0.5
