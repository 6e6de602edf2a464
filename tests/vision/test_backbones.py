import json
import runpy

import numpy as np
import paddle
import pytest

from taskkit import UserError, runtime
from taskkit_plugins.vision.nets import PPLCNetV3, ResNet, ResNetVd
from taskkit_plugins.vision.nets.mobilenet import (
    ClsMobileNetV3,
    DetMobileNetV3,
    RecMobileNetV3,
)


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
        (lambda: ResNet(3, stages=2), [16, 8]),
        (lambda: ResNetVd(3, 18), [16, 8, 4, 2]),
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


def test_resnet_vd_takes_odd_sizes_and_refuses_deformable_stages():
    maps = ResNetVd(3, 18, [False] * 4)(paddle.randn([1, 3, 50, 70]))
    assert [list(y.shape[2:]) for y in maps] == [[13, 18], [7, 9], [4, 5], [2, 3]]
    with pytest.raises(UserError, match="dcn_stage: deformable"):
        ResNetVd(3, 18, [False, True, True, True])


@pytest.mark.parametrize("det", [True, False])
def test_merged_branches_give_the_same_maps(det):
    paddle.seed(0)
    model, x = PPLCNetV3(3, 0.25, det), paddle.randn([4, 3, 48, 72]) * 2 + 1
    for name, tensor in model.named_parameters():
        if name.endswith(("bias", "scale", "bn.weight", "identity.weight")):
            tensor.set_value(tensor + paddle.randn(tensor.shape) / 5)
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer._momentum = 0.0
    model(x)  # the statistics become this batch's
    model.eval()
    before = model(x)
    for _ in range(2):
        for layer in model.sublayers():
            getattr(layer, "simplify", int)()
    assert sum(name.endswith("_variance") for name in model.state_dict()) == 1  # the stem's
    for merged, expected in zip(model(x), before, strict=True):
        assert (merged - expected).abs().max() < 1e-3 * expected.std()
