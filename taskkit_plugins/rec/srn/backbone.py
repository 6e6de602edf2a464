"""SRN's ResNet-50 with a feature pyramid, under PaddleOCR's parameter names."""

from typing import Literal

import paddle
from paddle import Tensor, nn

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import DEPTHS, Residual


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
    return Residual(convs, short)


class ResNetFPN(nn.Layer):
    """One map at stride 8. The last three stages all have that stride, and are merged in turn."""

    out_channels = 512

    def __init__(self, in_channels: int, /, layers: Literal[50, 101, 152] = 50) -> None:
        super().__init__()
        self.conv = fast.ConvBN(in_channels, 64, 7, 2, act="relu")
        self._stages: list[list[str]] = []
        channels = 64
        for stage, depth in enumerate(DEPTHS[layers]):
            width = 64 << stage
            self._stages.append([f"bottleneckBlock_{stage}_{index}" for index in range(depth)])
            for index, name in enumerate(self._stages[-1]):
                stride = 2 if index == 0 and stage < 2 else 1
                block = _bottleneck(channels, width, stride, dilated=index == 0 and stage >= 2)
                self.add_sublayer(name, block)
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
        x = self.conv(x)
        maps = []
        for names in self._stages:
            for name in names:
                x = getattr(self, name)(x)
            maps.append(x)
        for level in (-2, -3):
            x = paddle.concat([x, maps[level]], axis=1)
            for index in range(3):
                x = getattr(self, f"F_{level}_base_block_{index}")(x)
        return getattr(self, "F_-3_base_block_3")(x)
