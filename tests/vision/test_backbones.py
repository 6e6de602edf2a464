import json
import runpy
from functools import partial

import numpy as np
import paddle
import pytest

from taskkit import UserError, runtime
from taskkit.cli import main
from taskkit_plugins.objdet.yolo.network import YOLOv3Head
from taskkit_plugins.rec.network import PlainNet
from taskkit_plugins.seg.decoders import UNet
from taskkit_plugins.seg.network import SegHead, Segmenter
from taskkit_plugins.vision.nets import (
    ClsMobileNetV3,
    CompactNet,
    DarkNet,
    DetMobileNetV3,
    Network,
    PPLCNetV3,
    PPLCNetV4,
    RecMobileNetV3,
    ResNet,
    ResNetFPN,
    ResNetVd,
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize(
    "build",
    [
        *(partial(kind, 3) for kind in (CompactNet, DetMobileNetV3, ClsMobileNetV3, ResNetFPN)),
        partial(DarkNet, 3, 4, (0, 1, 0, 0, 0)),
        partial(RecMobileNetV3, 3, "large", large_stride=(2, 2, 2, 2)),
        partial(PPLCNetV3, 3, 0.25, det=True),
        partial(PPLCNetV3, 3, 0.25),
        partial(PPLCNetV4, 3, "tiny", det=True),
        partial(PPLCNetV4, 3, "tiny"),
        partial(ResNet, 3, output_stride=8, stages=3),
        partial(ResNetVd, 3, 18),
        partial(PlainNet, 3, [(8, 2, 2), (8, 2, 1)], 64),
    ],
    ids=lambda build: build.func.__name__,
)
def test_backbones_give_the_channels_and_strides_that_they_state(build):
    model = build()
    maps = model(paddle.randn([1, 3, 64, 96]))
    maps = maps if isinstance(maps, list) else [maps]
    assert [x.shape[1] for x in maps] == model.channels
    assert [96 / x.shape[3] for x in maps] == model.strides


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "keys", "refusal"),
    [
        ("objdet_yolov3", "stages: 3", "8, 16, 32, but the backbone's are at 4, 8, 16"),
        ("objdet_yolov3", "output_stride: 16", "the backbone's are at 4, 8, 16, 16"),
        ("objdet_yolov3", "stages: 2", "YOLOv3FPN needs maps"),
        ("det_east", "output_stride: 16", "EASTFPN needs maps"),
        ("det_db", "stages: 3", "DBFPN needs maps"),
        ("det_db", "output_stride: 8", None),
        ("seg_deeplab", "output_stride: 8", None),
    ],
)
def test_strides_that_do_not_fit_are_refused(config, keys, refusal, tmp_path, capsys):
    options = [f"Architecture.Backbone={{name: ResNet, {keys}}}", "Global.max_steps=1", "Eval=null"]
    options += [f"Global.save_model_dir={tmp_path}/run", "Train.loader.batch_size_per_card=2"]
    options += ["Architecture.Neck={name: EASTFPN}"] * (config == "det_east")
    assert main(["train", "-c", f"{config}.yml", "-o", *options]) == (2 if refusal else 0)
    if refusal:
        message = " ".join(capsys.readouterr().err.split())
        assert refusal in message and "stages: 4 and output_stride: 32" in message


class Unstated(paddle.nn.Layer):
    """A backbone of the first release's kind, whose `strides` mean something else."""

    out_channels, strides = [64, 128, 256, 512], [1, 2, 2, 2]

    def __init__(self, in_channels):
        super().__init__()
        self.body = ResNet(in_channels)

    def forward(self, x):
        return self.body(x)


def test_strides_bind_only_a_backbone_that_states_them_and_only_in_training():
    head, image = (
        partial(YOLOv3Head, classes=["a"], anchors=[(9, 9)] * 3),
        paddle.ones([2, 3, 64, 64]),
    )
    assert Network(Unstated, head)(image)["grids"] == [(8, 8), (4, 4), (2, 2)]
    stored = Network(partial(ResNet, stages=3), head)
    with pytest.raises(UserError, match="YOLOv3Head needs"):
        stored(image)
    stored.eval()
    assert stored(image)["scores"].shape == [2, 16**2 + 8**2 + 4**2, 1]


def test_maps_from_coarse_to_fine_are_refused():
    network = Segmenter(ResNet, UNet, partial(SegHead, classes=["a", "b"]))
    network.backbone.strides.reverse()
    with pytest.raises(UserError, match="UNet needs maps from fine to coarse"):
        network(paddle.ones([2, 3, 64, 64]))
