"""DarkNet (Redmon and Farhadi, 2018). The defaults give DarkNet53."""

from typing import Annotated

from paddle import Tensor, nn
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit_plugins.vision import fast

_PerStage = Annotated[tuple[NonNegativeInt, ...], Field(min_length=5, max_length=5)]


class _Residual(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = fast.ConvBN(channels, channels // 2, 1, act="leaky_relu")
        self.conv2 = fast.ConvBN(channels // 2, channels, 3, act="leaky_relu")

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(x))


class DarkNet(nn.Layer):
    """Maps at strides 4 to 32. Five stages each halve the size and double the stem's `width`,
    and have as many residual blocks as `blocks` says."""

    def __init__(
        self,
        in_channels: int,
        /,
        width: PositiveInt = 32,
        blocks: _PerStage = (1, 2, 8, 8, 4),
    ) -> None:
        super().__init__()
        widths = [width * 2 ** (index + 1) for index in range(len(blocks))]
        self.stem = fast.ConvBN(in_channels, width, 3, act="leaky_relu")
        self.stages = nn.LayerList(
            nn.Sequential(
                fast.ConvBN(channels // 2, channels, 3, 2, act="leaky_relu"),
                *(_Residual(channels) for _ in range(count)),
            )
            for channels, count in zip(widths, blocks, strict=True)
        )
        self.out_channels = widths[1:]

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x)
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return maps[1:]
