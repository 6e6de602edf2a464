"""PP-HGNetV2 with PaddleOCR's parameter names. Its blocks aggregate once, as in VoVNet (Lee et
al., 2019)."""

from typing import NamedTuple

import paddle
from paddle import Tensor, nn

from taskkit import UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.mobilenet import Stride
from taskkit_plugins.vision.nets.network import Backbone, as_row, run_stages


class _Stage(NamedTuple):
    inner: int
    out: int
    blocks: int
    separable: bool
    line_stride: Stride


_B4 = (
    _Stage(48, 128, 1, False, (2, 1)),
    _Stage(96, 512, 1, False, (1, 2)),
    _Stage(192, 1024, 3, True, (2, 1)),
    _Stage(384, 2048, 1, True, (2, 1)),
)
_STEM, _LAYERS = (32, 48), 6


def _two_by_two(channels: int, out: int) -> nn.Layer:
    conv = fast.Conv2D(channels, out, 2, padding="SAME", bias_attr=False)
    return nn.Sequential(("conv", conv), ("bn", fast.BatchNorm2D(out, "relu")))


class Stem(nn.Layer):
    """Halves the size, joins a pooled and a convolved copy, and then moves by `stride`."""

    def __init__(self, channels: int, inner: int, out: int, stride: int = 2) -> None:
        super().__init__()
        self.stem1 = fast.ConvBN(channels, inner, 3, 2, act="relu")
        self.stem2a, self.stem2b = _two_by_two(inner, inner // 2), _two_by_two(inner // 2, inner)
        self.pool = fast.MaxPool2D(2, 1, "SAME")
        self.stem3 = fast.ConvBN(2 * inner, inner, 3, stride, act="relu")
        self.stem4 = fast.ConvBN(inner, out, 1, act="relu")

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem1(x)
        both = paddle.concat([self.pool(x), self.stem2b(self.stem2a(x))], axis=1)
        return self.stem4(self.stem3(both))


def _layer(channels: int, out: int, separable: bool) -> nn.Layer:
    if not separable:
        return fast.ConvBN(channels, out, 3, act="relu")
    return nn.Sequential(
        ("conv1", fast.ConvBN(channels, out, 1)),
        ("conv2", fast.ConvBN(out, out, 5, groups=out, act="relu")),
    )


class _Block(nn.Layer):
    def __init__(self, channels: int, stage: _Stage) -> None:
        super().__init__()
        inputs = [channels] + [stage.inner] * (_LAYERS - 1)
        self.layers = nn.LayerList(_layer(width, stage.inner, stage.separable) for width in inputs)
        joined, half = channels + _LAYERS * stage.inner, stage.out // 2
        self.aggregation_squeeze_conv = fast.ConvBN(joined, half, 1, act="relu")
        self.aggregation_excitation_conv = fast.ConvBN(half, stage.out, 1, act="relu")
        self.skip = channels == stage.out

    def forward(self, x: Tensor) -> Tensor:
        joined = paddle.concat([x, *run_stages(x, [[layer] for layer in self.layers])], axis=1)
        y = self.aggregation_excitation_conv(self.aggregation_squeeze_conv(joined))
        return fast.add(x, y) if self.skip else y


class PPHGNetV2B4(Backbone):
    """The backbone of PP-OCRv5 server. With `det` it gives maps at strides 4 to 32; with
    `text_rec`, one row with a column for every 8 pixels of a text line."""

    def __init__(self, in_channels: int, /, det: bool = False, text_rec: bool = False) -> None:
        super().__init__()
        if det == text_rec:
            raise UserError("set det to true for detection, or else text_rec for recognition.")
        self.det = det
        self.stem, channels = Stem(in_channels, *_STEM, stride=2 if det else 1), _STEM[-1]
        self.stages = nn.LayerList()
        for stage in _B4:
            parts = nn.Sequential()
            if text_rec or len(self.stages):
                stride = 2 if det else stage.line_stride
                shrink = fast.ConvBN(channels, channels, 3, stride, groups=channels)
                parts.add_sublayer("downsample", shrink)
            inputs = [channels] + [stage.out] * (stage.blocks - 1)
            parts.add_sublayer("blocks", nn.Sequential(*(_Block(width, stage) for width in inputs)))
            self.stages.append(parts)
            channels = stage.out
        self.channels = [stage.out for stage in _B4] if det else [channels]
        self.strides = [4, 8, 16, 32] if det else [8]

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        maps = run_stages(self.stem(x), [[stage] for stage in self.stages])
        return maps if self.det else as_row(maps[-1])
