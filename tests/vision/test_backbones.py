import json
import runpy

import numpy as np
import paddle
import pytest

from taskkit import runtime
from taskkit_plugins.vision.backbones.lcnet import PPLCNetV3
from taskkit_plugins.vision.backbones.mobilenet import (
    ClsMobileNetV3,
    DetMobileNetV3,
    RecMobileNetV3,
)
from taskkit_plugins.vision.backbones.resnet import ResNet


@pytest.mark.parametrize(
    ("record", "build", "last"),
    [
        ("det_mv3_db", lambda: DetMobileNetV3(3), "backbone.stage3.3"),
        ("rec_icdar15_train", lambda: RecMobileNetV3(3, "large"), "backbone.pool"),
        ("cls_mv3", lambda: ClsMobileNetV3(3, scale=0.35), "backbone.pool"),
        ("PP-OCRv5_mobile_det", lambda: PPLCNetV3(3, 0.75, det=True), "backbone.layer_list.3"),
        ("PP-OCRv5_mobile_rec", lambda: PPLCNetV3(3, 0.95), "backbone"),
    ],
)
def test_backbones_match_paddleocrs(shared, record, build, last):
    seeded = runpy.run_path(str(shared / "paddleocr/seeded.py"))
    facts = json.loads((shared / f"paddleocr/networks/{record}.json").read_text("utf-8"))
    model = paddle.nn.LayerDict({"backbone": build()})
    weights = {k: v for k, v in seeded["weights"](record).items() if k.startswith("backbone.")}
    assert {k: tuple(v.shape) for k, v in model.state_dict().items()} == {
        k: v.shape for k, v in weights.items()
    }
    model.set_state_dict(weights)
    model.eval()
    y = model["backbone"](paddle.to_tensor(seeded["image"](facts["input"])))
    y = (y[-1] if isinstance(y, list) else y).numpy()
    row = next(row for row in facts["trace"] if row["layer"] == last)
    assert list(y.shape) == row["shape"]
    assert (y.mean(), y.std()) == pytest.approx((row["mean"], row["std"]), rel=1e-3)


@pytest.mark.parametrize(
    ("build", "sides"),
    [
        (lambda: DetMobileNetV3(3, "small"), [16, 8, 4, 2]),
        (lambda: ResNet(3), [16, 8, 4, 2]),
        (lambda: ResNet(3, 18, 8), [16, 8, 8, 8]),
        (lambda: ResNet(3, 50, 16), [16, 8, 4, 4]),
    ],
)
def test_stages_have_their_strides_and_agree_with_paddles_operators(build, sides):
    paddle.seed(0)
    model, x = build(), paddle.randn([2, 3, 64, 64])
    maps = model(x)
    with runtime.plain_layers():
        expected = model(x)
    for ours, theirs, channels, side in zip(maps, expected, model.out_channels, sides, strict=True):
        assert list(ours.shape) == [2, channels, side, side]
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=0.02)
