"""PaddleOCR's ResNets, with its parameter names: ResNet-D (He et al., 2019), and SRN's."""

from typing import Literal

import paddle
from paddle import Tensor, nn

from taskkit import UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.network import Backbone, run_stages
from taskkit_plugins.vision.nets.resnet import DEPTHS, Residual


def _residual(convs: list[nn.Layer], short: nn.Layer) -> Residual:
    return Residual({f"conv{index}": conv for index, conv in enumerate(convs)} | {"short": short})


def _unit(
    channels: int, out: int, kernel: int, stride: int = 1, act: fast.Activation = None
) -> list[tuple[str, nn.Layer]]:
    unit = fast.ConvBN(channels, out, kernel, stride, act=act)
    return [("_conv", unit.conv), ("_batch_norm", unit.bn)]


def _block(channels: int, width: int, stride: int, bottleneck: bool, opens: bool) -> Residual:
    out = 4 * width if bottleneck else width
    if bottleneck:
        units = [_unit(channels, width, 1, 1, "relu"), _unit(width, width, 3, stride, "relu")]
    else:
        units = [_unit(channels, width, 3, stride, "relu")]
    units.append(_unit(width, out, 1 if bottleneck else 3))
    # Averaging lets the shortcut see every pixel, where a strided 1x1 kernel sees one in four.
    short = [("_pool", nn.AvgPool2D(2, 2, ceil_mode=True))] if stride > 1 else []
    short += _unit(channels, out, 1) if opens else []
    return _residual([nn.Sequential(*unit) for unit in units], nn.Sequential(*short))


class ResNetVd(Backbone):
    """A ResNet with a stem of three 3x3 convolutions and averaging shortcuts, which gives maps at
    strides 4 to 32. It has no deformable convolutions, so `dcn_stage` must be all false.
    As in PaddleOCR, `disable_se` has no effect."""

    def __init__(
        self,
        in_channels: int,
        /,
        layers: Literal[18, 34, 50, 101, 152, 200] = 50,
        dcn_stage: list[bool] | None = None,
        disable_se: bool = False,
    ) -> None:
        super().__init__()
        if any(dcn_stage or ()):
            raise UserError(
                "dcn_stage: deformable convolutions are not offered, as they do not export. Remove "
                "the key; weights that were trained with them then need training again."
            )
        self.conv1_1 = nn.Sequential(*_unit(in_channels, 32, 3, 2, "relu"))
        self.conv1_2 = nn.Sequential(*_unit(32, 32, 3, 1, "relu"))
        self.conv1_3 = nn.Sequential(*_unit(32, 64, 3, 1, "relu"))
        self.pool = fast.MaxPool2D(3, 2, 1)
        self._depths, bottleneck = DEPTHS[layers], layers >= 50
        self.channels = [(256 if bottleneck else 64) << stage for stage in range(4)]
        self.strides, channels = [4, 8, 16, 32], 64
        for stage, depth in enumerate(self._depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                block = _block(channels, 64 << stage, stride, bottleneck, opens=index == 0)
                self.add_sublayer(f"bb_{stage}_{index}", block)
                channels = self.channels[stage]

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.pool(self.conv1_3(self.conv1_2(self.conv1_1(x))))
        return run_stages(x, _stages(self, "bb"))


def _stages(net: nn.Layer, prefix: str) -> list[list[nn.Layer]]:
    return [
        [getattr(net, f"{prefix}_{stage}_{index}") for index in range(depth)]
        for stage, depth in enumerate(net._depths)
    ]


def _bottleneck(channels: int, width: int, stride: int, dilated: bool) -> Residual:
    # A stage that does not stride opens with a dilated 2x2 kernel.
    kernel, dilation = (2, 2) if dilated else (3, 1)
    convs: list[nn.Layer] = [
        fast.ConvBN(channels, width, 1, act="relu"),
        fast.ConvBN(width, width, kernel, stride, act="relu", dilation=dilation),
        fast.ConvBN(width, 4 * width, 1),
    ]
    short = nn.Sequential()
    if channels != 4 * width:
        short.add_sublayer("conv", fast.ConvBN(channels, 4 * width, 1, stride))
    return _residual(convs, short)


class ResNetFPN(Backbone):
    """One map at stride 8. The last three stages all have that stride, and are merged in turn."""

    channels, strides = [512], [8]

    def __init__(self, in_channels: int, /, layers: Literal[50, 101, 152] = 50) -> None:
        super().__init__()
        self.conv = fast.ConvBN(in_channels, 64, 7, 2, act="relu")
        self._depths, channels = DEPTHS[layers], 64
        for stage, depth in enumerate(self._depths):
            width = 64 << stage
            for index in range(depth):
                stride = 2 if index == 0 and stage < 2 else 1
                block = _bottleneck(channels, width, stride, dilated=index == 0 and stage >= 2)
                self.add_sublayer(f"bottleneckBlock_{stage}_{index}", block)
                channels = 4 * width
        for level, width in ((-2, 1024), (-3, 512)):
            merge = (
                fast.Conv2D(3 * width, width, 1),
                fast.Conv2D(width, width, 3, padding=1),
                fast.BatchNorm2D(width, "relu"),
            )
            for index, layer in enumerate(merge):
                self.add_sublayer(f"F_{level}_base_block_{index}", layer)
        self.add_sublayer("F_-3_base_block_3", fast.Conv2D(512, self.out_channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        maps = run_stages(self.conv(x), _stages(self, "bottleneckBlock"))
        x = maps[-1]
        for level in (-2, -3):
            x = paddle.concat([x, maps[level]], axis=1)
            for index in range(3):
                x = getattr(self, f"F_{level}_base_block_{index}")(x)
        return getattr(self, "F_-3_base_block_3")(x)
