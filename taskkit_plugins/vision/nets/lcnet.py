"""PP-LCNetV3 with PaddleOCR's parameter names: PP-LCNet (Cui et al., 2021) whose convolutions
train as parallel branches, as in MobileOne (Vasu et al., 2023)."""

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveFloat

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import merging
from taskkit_plugins.vision.nets.mobilenet import SqueezeExcite, Stride, round_width
from taskkit_plugins.vision.nets.network import Backbone, as_row, run_stages

# Each stage's channels, and its blocks' kernels.
_STAGES = {
    2: (32, [3]),
    3: (64, [3, 3]),
    4: (128, [3, 3]),
    5: (256, [3, 5, 5, 5, 5]),
    6: (512, [5, 5, 5, 5]),
}
# By stage and block.
_Strides = dict[tuple[int, int], Stride]
_PAGE_STRIDES: _Strides = {(3, 0): 2, (4, 0): 2, (5, 0): 2, (6, 0): 2}
_LINE_STRIDES: _Strides = {(4, 0): (2, 1), (5, 0): (1, 2), (6, 0): (2, 1), (6, 2): (2, 1)}
_EXCITED = {(6, 0), (6, 1)}
_PAGE_CHANNELS = (16, 24, 56, 480)
_STEM, _MULTIPLE, _BRANCHES = 16, 16, 4


class _Affine(nn.Layer):
    """One scale and one bias for a whole map. Each moves a lot, so they learn ten times slower."""

    def __init__(self, trainable: bool = True) -> None:
        super().__init__()
        starts = nn.initializer.Constant(1.0), nn.initializer.Constant(0.0)
        slow = (paddle.ParamAttr(None, start, 0.1, None, trainable) for start in starts)
        self.scale, self.bias = (self.create_parameter([1], attr) for attr in slow)

    def forward(self, x: Tensor) -> Tensor:
        if paddle.in_dynamic_mode():  # several times quicker than broadcasting
            return fast.scale_channels(x, self.scale.expand([*x.shape[:2], 1, 1])) + self.bias
        return x * self.scale + self.bias


class _Activation(nn.Layer):
    def __init__(self, used: bool) -> None:
        super().__init__()
        self.used, self.lab = used, _Affine(used)

    def forward(self, x: Tensor) -> Tensor:
        return self.lab(F.hardswish(x)) if self.used else x


class _Branches(nn.Layer):
    """A sum of normalised convolutions of one input, which is itself a convolution."""

    def __init__(self, channels: int, out: int, kernel: int, stride: Stride, groups: int) -> None:
        super().__init__()
        self.identity = fast.BatchNorm2D(out) if channels == out and stride == 1 else None
        self.conv_kxk = nn.LayerList(
            fast.ConvBN(channels, out, kernel, stride, groups) for _ in range(_BRANCHES)
        )
        self.conv_1x1 = fast.ConvBN(channels, out, 1, stride, groups) if kernel > 1 else None
        self.lab = _Affine()
        # PaddleOCR's weights hold an activation where both sides are halved, but never apply it.
        self.act = _Activation(used=stride != 2)
        self.merged: nn.Layer | None = None

    def forward(self, x: Tensor) -> Tensor:
        if self.merged is not None:
            return self.act(self.merged(x))
        branches = [self.identity, self.conv_1x1, *self.conv_kxk]
        return self.act(self.lab(paddle.add_n([way(x) for way in branches if way is not None])))

    def simplify(self) -> None:
        """Replace the branches by the one convolution that they amount to in evaluation."""
        if self.merged is not None:
            return
        conv = self.conv_kxk[0].conv
        ways = [way for way in (self.conv_1x1, *self.conv_kxk) if way is not None]
        parts = [merging.normalised(merging.kernel_of(way.conv), way.bn) for way in ways]
        if self.identity is not None:
            parts.append(merging.normalised(merging.identity(conv), self.identity))
        weight, bias = merging.summed(parts, conv.weight.shape[-1])
        scale, shift = merging.values(self.lab.scale), merging.values(self.lab.bias)
        self.merged = merging.with_kernel(conv, (weight * scale, bias * scale + shift))
        del self.identity, self.conv_kxk, self.conv_1x1, self.lab


def _block(channels: int, out: int, kernel: int, stride: Stride, excite: bool) -> nn.Layer:
    return nn.Sequential(
        ("dw_conv", _Branches(channels, channels, kernel, stride, groups=channels)),
        ("se", SqueezeExcite(channels, slope=1 / 6) if excite else nn.Identity()),
        ("pw_conv", _Branches(channels, out, 1, 1, groups=1)),
    )


class PPLCNetV3(Backbone):
    """The backbone of PP-OCRv4 and PP-OCRv5 mobile. With `det` it gives maps at strides 4 to 32;
    without, one row with a column for every 8 pixels of a text line."""

    def __init__(self, in_channels: int, /, scale: PositiveFloat = 1.0, det: bool = False) -> None:
        super().__init__()
        self.det = det
        strides = _PAGE_STRIDES if det else _LINE_STRIDES
        channels = round_width(_STEM * scale, _MULTIPLE)
        self.conv1 = fast.ConvBN(in_channels, channels, 3, 2)
        widths = []
        for stage, (width, kernels) in _STAGES.items():
            widths.append(round_width(width * scale, _MULTIPLE))
            blocks = []
            for index, kernel in enumerate(kernels):
                stride, excite = strides.get((stage, index), 1), (stage, index) in _EXCITED
                blocks.append(_block(channels, widths[-1], kernel, stride, excite))
                channels = widths[-1]
            self.add_sublayer(f"blocks{stage}", nn.Sequential(*blocks))
        self.channels, self.strides = [channels], [4, 8, 16, 32] if det else [8]
        if det:
            self.channels = [max(1, int(width * scale)) for width in _PAGE_CHANNELS]
            self.layer_list = nn.LayerList(
                fast.Conv2D(*pair, 1) for pair in zip(widths[1:], self.channels, strict=True)
            )

    def forward(self, x: Tensor) -> Tensor | list[Tensor]:
        stages = [self.blocks3], [self.blocks4], [self.blocks5], [self.blocks6]
        maps = run_stages(self.blocks2(self.conv1(x)), stages)
        if self.det:
            return [conv(maps[index]) for index, conv in enumerate(self.layer_list)]
        return as_row(maps[-1])
