"""A backbone for training from scratch on a CPU."""

from paddle import Tensor, nn
from pydantic import NonNegativeInt, PositiveInt

from taskkit_plugins.vision import fast


class _Residual(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = fast.ConvBN(channels, channels, 3, act="relu")
        self.conv2 = fast.ConvBN(channels, channels, 3, act="relu")

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(self.conv1(x))


class CompactNet(nn.Layer):
    """A narrow residual network, with maps of `widths` channels at strides 4, 8, 16 and 32.

    A few dense 3x3 convolutions keep a CPU's arithmetic busy, where the many thin layers of a
    mobile network wait for memory. Nothing pools over the image, so what it learns on small
    windows holds on whole pages.
    """

    def __init__(
        self,
        in_channels: int,
        /,
        stem: PositiveInt = 16,
        widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (32, 48, 64, 64),
        blocks: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt] = (
            1,
            1,
            1,
            0,
        ),
    ) -> None:
        super().__init__()
        self.stem = fast.ConvBN(in_channels, stem, 3, 2, act="relu")
        self.stages = nn.LayerList(
            nn.Sequential(
                fast.ConvBN(before, width, 3, 2, act="relu"),
                *(_Residual(width) for _ in range(count)),
            )
            for before, width, count in zip((stem, *widths[:-1]), widths, blocks, strict=True)
        )
        self.out_channels = list(widths)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x)
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return maps
