"""U-Net's decoder (Ronneberger et al., 2015), for any backbone."""

import paddle
from paddle import Tensor, nn
from pydantic import PositiveInt

from taskkit import UserError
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
    Backbones give no map at stride 2, so that one comes from a convolution of the image.
    """

    in_strides = (None, None)  # and any finer maps; each is enlarged to the size of the next

    def __init__(
        self,
        in_channels: list[int],
        /,
        widths: tuple[PositiveInt, ...] = (32, 64, 128, 256),
        convs: PositiveInt = 2,
    ) -> None:
        super().__init__()
        last_channels(self, in_channels)
        if len(widths) < len(in_channels):
            raise UserError(f"widths needs {len(in_channels)} entries, one for each backbone map.")
        widths = widths[: len(in_channels)]
        self.out_channels = widths[0]
        self.detail = fast.ConvBN(3, widths[0], 3, 2, act="relu")
        levels = zip(
            [*widths[1:], in_channels[-1]], [widths[0], *in_channels[:-1]], widths, strict=True
        )
        self.ups = nn.LayerList([_Up(*level, convs) for level in levels][::-1])

    def forward(self, maps: list[Tensor], image: Tensor) -> Tensor:
        x, skips = maps[-1], [self.detail(image), *maps[:-1]]
        for up in self.ups:
            x = up(x, skips.pop())
        return x
