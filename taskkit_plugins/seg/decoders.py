"""The decoders of U-Net (Ronneberger et al., 2015) and DeepLabV3+ (Chen et al., 2018)."""

from itertools import pairwise

import paddle
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit import Shared, UserError, counted
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import last_channels


class _Up(nn.Layer):
    def __init__(self, below: int, skip: int, width: int, convs: int) -> None:
        super().__init__()
        self.reduce = fast.ConvBN(below, width, 1, act="relu")
        widths = [width + skip, *[width] * (convs - 1)]
        self.merge = nn.Sequential(*(fast.ConvBN(n, width, 3, act="relu") for n in widths))

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = fast.upsample(self.reduce(x), skip.shape[2:], "bilinear")
        return self.merge(paddle.concat([x, skip], axis=1))


class UNet(nn.Layer):
    """Doubles the size again and again, each time joining the encoder's map of that size.

    `widths` are the channels at strides 2, 4, 8 and 16, each made by `convs` convolutions.
    Backbones give no map at stride 2, and a ViT none finer than its patches, so the first
    `image_levels` come from convolutions of the image.
    """

    in_strides = (None, None)  # and any finer maps; each is enlarged to the size of the next

    def __init__(
        self,
        in_channels: list[int],
        /,
        widths: tuple[PositiveInt, ...] = (32, 64, 128, 256),
        convs: PositiveInt = 2,
        image_levels: PositiveInt = 1,
        bands: Shared[PositiveInt | None] = None,
    ) -> None:
        super().__init__()
        last_channels(self, in_channels)
        if len(widths) < (count := image_levels + len(in_channels) - 1):
            raise UserError(
                f"widths needs {counted(count, 'entry')}: one for each of image_levels, "
                "and for each backbone map but the last."
            )
        widths, fine = widths[:count], widths[:image_levels]
        self.out_channels = widths[0]
        self.detail = fast.ConvBN(bands or 3, widths[0], 3, 2, act="relu")
        self.coarser = nn.LayerList([fast.ConvBN(*two, 3, 2, act="relu") for two in pairwise(fine)])
        below, skips = [*widths[1:], in_channels[-1]], [*fine, *in_channels[:-1]]
        levels = zip(below, skips, widths, strict=True)
        self.ups = nn.LayerList([_Up(*level, convs) for level in levels][::-1])

    def forward(self, maps: list[Tensor], image: Tensor) -> Tensor:
        skips = [self.detail(image)]
        for layer in self.coarser:
            skips.append(layer(skips[-1]))
        x, skips = maps[-1], [*skips, *maps[:-1]]
        for up in self.ups:
            x = up(x, skips.pop())
        return x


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
