"""MobileNetV3 (Howard et al., 2019) with PaddleOCR's strides and parameter names."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import paddle.nn.functional as F
from paddle import Tensor, nn
from pydantic import PositiveFloat, PositiveInt

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.network import Backbone, run_stages

Size = Literal["large", "small"]
Stride = int | tuple[int, int]
Strides = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]


class _Row(NamedTuple):
    kernel: int
    expanded: int
    out: int
    excite: bool
    act: fast.Activation
    stride: int


_TABLES = {
    "large": [
        _Row(3, 16, 16, False, "relu", 1),
        _Row(3, 64, 24, False, "relu", 2),
        _Row(3, 72, 24, False, "relu", 1),
        _Row(5, 72, 40, True, "relu", 2),
        _Row(5, 120, 40, True, "relu", 1),
        _Row(5, 120, 40, True, "relu", 1),
        _Row(3, 240, 80, False, "hardswish", 2),
        _Row(3, 200, 80, False, "hardswish", 1),
        _Row(3, 184, 80, False, "hardswish", 1),
        _Row(3, 184, 80, False, "hardswish", 1),
        _Row(3, 480, 112, True, "hardswish", 1),
        _Row(3, 672, 112, True, "hardswish", 1),
        _Row(5, 672, 160, True, "hardswish", 2),
        _Row(5, 960, 160, True, "hardswish", 1),
        _Row(5, 960, 160, True, "hardswish", 1),
    ],
    "small": [
        _Row(3, 16, 16, True, "relu", 2),
        _Row(3, 72, 24, False, "relu", 2),
        _Row(3, 88, 24, False, "relu", 1),
        _Row(5, 96, 40, True, "hardswish", 2),
        _Row(5, 240, 40, True, "hardswish", 1),
        _Row(5, 240, 40, True, "hardswish", 1),
        _Row(5, 120, 48, True, "hardswish", 1),
        _Row(5, 144, 48, True, "hardswish", 1),
        _Row(5, 288, 96, True, "hardswish", 2),
        _Row(5, 576, 96, True, "hardswish", 1),
        _Row(5, 576, 96, True, "hardswish", 1),
    ],
}
_STEM = 16


def round_width(channels: float, step: int = 8) -> int:
    """The nearest multiple of `step` that loses at most a tenth."""
    rounded = max(step, int(channels + step / 2) // step * step)
    return rounded + step if rounded < 0.9 * channels else rounded


class SqueezeExcite(nn.Layer):
    """Weighs each channel by a gate computed from the whole map."""

    def __init__(self, channels: int, slope: float = 0.2) -> None:
        super().__init__()
        self.slope = slope
        self.conv1 = fast.Conv2D(channels, channels // 4, 1)
        self.conv2 = fast.Conv2D(channels // 4, channels, 1)

    def gate(self, means: Tensor) -> Tensor:
        return F.hardsigmoid(self.conv2(F.relu(self.conv1(means))), slope=self.slope, offset=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return fast.excite(x, self.gate)


class _InvertedResidual(nn.Layer):
    def __init__(self, channels: int, row: _Row, stride: Stride) -> None:
        super().__init__()
        wide = row.expanded
        self.expand_conv = fast.ConvBN(channels, wide, 1, act=row.act)
        self.bottleneck_conv = fast.ConvBN(wide, wide, row.kernel, stride, wide, row.act)
        self.mid_se = SqueezeExcite(wide) if row.excite else nn.Identity()
        self.linear_conv = fast.ConvBN(wide, row.out, 1)
        # A stride of (1, 1) has no shortcut in PaddleOCR's weights; only the integer has.
        self.shortcut = stride == 1 and channels == row.out
        self.out_channels = row.out

    def forward(self, x: Tensor) -> Tensor:
        y = self.linear_conv(self.mid_se(self.bottleneck_conv(self.expand_conv(x))))
        return fast.add(x, y) if self.shortcut else y


def _blocks(
    size: Size, scale: float, strides: Sequence[Stride], disable_se: bool
) -> Iterator[_InvertedResidual]:
    channels = round_width(_STEM * scale)
    for row, stride in zip(_TABLES[size], strides, strict=True):
        scaled = row._replace(
            expanded=round_width(row.expanded * scale),
            out=round_width(row.out * scale),
            excite=row.excite and not disable_se,
        )
        yield _InvertedResidual(channels, scaled, stride)
        channels = scaled.out


class DetMobileNetV3(Backbone):
    """Feature maps at strides 4, 8, 16 and 32."""

    def __init__(
        self,
        in_channels: int,
        /,
        model_name: Size = "large",
        scale: PositiveFloat = 0.5,
        disable_se: bool = False,
    ) -> None:
        super().__init__()
        self.conv = fast.ConvBN(in_channels, round_width(_STEM * scale), 3, 2, act="hardswish")
        table = _TABLES[model_name]
        blocks = list(_blocks(model_name, scale, [row.stride for row in table], disable_se))
        starts = [index for index, row in enumerate(table) if row.stride == 2][1:]
        last = round_width(table[-1].expanded * scale)
        self.channels = [*(blocks[start - 1].out_channels for start in starts), last]
        self.strides = [4, 8, 16, 32]
        layers = [*blocks, fast.ConvBN(blocks[-1].out_channels, last, 1, act="hardswish")]
        for index, (start, end) in enumerate(zip([0, *starts], [*starts, None], strict=True)):
            self.add_sublayer(f"stage{index}", nn.Sequential(*layers[start:end]))

    def forward(self, x: Tensor) -> list[Tensor]:
        stages = [self.stage0], [self.stage1], [self.stage2], [self.stage3]
        return run_stages(self.conv(x), stages)


class RecMobileNetV3(Backbone):
    """One map of a text line. The blocks shrink only its height, so it keeps width / 4 columns."""

    def __init__(
        self,
        in_channels: int,
        /,
        model_name: Size = "small",
        scale: PositiveFloat = 0.5,
        small_stride: Strides = (2, 2, 2, 2),
        large_stride: Strides = (1, 2, 2, 2),
        disable_se: bool = False,
    ) -> None:
        super().__init__()
        table = _TABLES[model_name]
        given: dict[int, Stride]
        if model_name == "large":
            first, *rest = large_stride
            given = {0: first, 1: (rest[0], 1), 3: (rest[1], 1), 12: (rest[2], 1)}
        else:
            given = {at: (step, 1) for at, step in zip((0, 1, 3, 8), small_stride, strict=True)}
        strides = [given.get(index, 1) for index in range(len(table))]
        self.channels = [round_width(table[-1].expanded * scale)]
        self.strides = [4 * large_stride[0] if model_name == "large" else 4]
        self.conv1 = fast.ConvBN(in_channels, round_width(_STEM * scale), 3, 2, act="hardswish")
        self.blocks = nn.Sequential(*_blocks(model_name, scale, strides, disable_se))
        self.conv2 = fast.ConvBN(self.blocks[-1].out_channels, self.channels[0], 1, act="hardswish")
        self.pool = fast.MaxPool2D(2, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.pool(self.conv2(self.blocks(self.conv1(x))))


class ClsMobileNetV3(RecMobileNetV3):
    """The text-direction classifier's backbone: the recogniser's, with its default strides."""

    def __init__(
        self, in_channels: int, /, model_name: Size = "small", scale: PositiveFloat = 0.5
    ) -> None:
        super().__init__(in_channels, model_name, scale)
