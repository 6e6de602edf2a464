"""DeepLabV3+'s pyramid and decoder (Chen et al., 2018)."""

import paddle
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import last_channels


class _Pyramid(nn.Layer):
    """Atrous spatial pyramid pooling, with separable convolutions."""

    def __init__(self, channels: int, width: int, rates: tuple[int, ...]) -> None:
        super().__init__()
        self.branches = nn.LayerList([fast.ConvBN(channels, width, 1, act="relu")])
        for rate in rates:
            spread = fast.ConvBN(channels, channels, 3, groups=channels, dilation=rate)
            self.branches.append(nn.Sequential(spread, fast.ConvBN(channels, width, 1, act="relu")))
        self.pooled = fast.Conv2D(channels, width, 1)  # BatchNorm would fail on a batch of one
        self.project = fast.ConvBN((len(rates) + 2) * width, width, 1, act="relu")

    def forward(self, x: Tensor) -> Tensor:
        scene = fast.activate(self.pooled(fast.global_pool(x)), "relu")
        parts = [*(branch(x) for branch in self.branches), fast.upsample(scene, x.shape[2:])]
        return self.project(paddle.concat(parts, axis=1))


class DeepLabV3Plus(nn.Layer):
    """Looks at the coarsest map at each dilation in `rates`, then sharpens it with the finest."""

    in_strides = (None, None)  # and any finer maps; each is enlarged to the size of the next

    def __init__(
        self,
        in_channels: list[int],
        /,
        rates: tuple[PositiveInt, ...] = (6, 12, 18),
        pyramid_channels: PositiveInt = 256,
        skip_channels: PositiveInt = 48,
        out_channels: PositiveInt = 256,
    ) -> None:
        super().__init__()
        last_channels(self, in_channels)
        self.out_channels = out_channels
        self.pyramid = _Pyramid(in_channels[-1], pyramid_channels, rates)
        self.skip = fast.ConvBN(in_channels[0], skip_channels, 1, act="relu")
        self.merge = nn.Sequential(
            fast.ConvBN(pyramid_channels + skip_channels, out_channels, 3, act="relu"),
            fast.ConvBN(out_channels, out_channels, 3, act="relu"),
        )

    def forward(self, maps: list[Tensor], image: Tensor) -> Tensor:
        x = fast.upsample(self.pyramid(maps[-1]), maps[0].shape[2:], "bilinear")
        return self.merge(paddle.concat([x, self.skip(maps[0])], axis=1))
