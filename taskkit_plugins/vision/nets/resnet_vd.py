"""ResNet-D (He et al., 2019, "Bag of Tricks") with PaddleOCR's parameter names."""

from typing import Literal

from paddle import Tensor, nn

from taskkit import UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.resnet import DEPTHS, Residual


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
    return Residual([nn.Sequential(*unit) for unit in units], nn.Sequential(*short))


class ResNetVd(nn.Layer):
    """A ResNet with a stem of three 3x3 convolutions and averaging shortcuts, which gives maps at
    strides 4 to 32. It has no deformable convolutions, so `dcn_stage` must be all false."""

    def __init__(
        self,
        in_channels: int,
        /,
        layers: Literal[18, 34, 50, 101, 152, 200] = 50,
        dcn_stage: list[bool] | None = None,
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
        self.out_channels = [(256 if bottleneck else 64) << stage for stage in range(4)]
        channels = 64
        for stage, depth in enumerate(self._depths):
            for index in range(depth):
                stride = 2 if stage > 0 and index == 0 else 1
                block = _block(channels, 64 << stage, stride, bottleneck, opens=index == 0)
                self.add_sublayer(f"bb_{stage}_{index}", block)
                channels = self.out_channels[stage]

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.pool(self.conv1_3(self.conv1_2(self.conv1_1(x))))
        maps = []
        for stage, depth in enumerate(self._depths):
            for index in range(depth):
                x = getattr(self, f"bb_{stage}_{index}")(x)
            maps.append(x)
        return maps
