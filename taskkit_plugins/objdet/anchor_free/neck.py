"""A feature pyramid for any backbone."""

import math
from itertools import pairwise
from typing import Annotated

import paddle
from paddle import Tensor, nn
from pydantic import Field, PositiveInt

from taskkit import UserError
from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import Channels


def conv(channels: int, out: int, kernel: int = 3, stride: int = 1) -> nn.Layer:
    return fast.ConvBN(channels, out, kernel, stride, act="relu")


class _Level(nn.Layer):
    """Makes one level from the backbone's maps whose stride is nearest, by halving or doubling."""

    def __init__(self, given: Channels, wanted: int, width: int) -> None:
        super().__init__()
        nearest = min(given.strides, key=lambda stride: abs(math.log2(stride / wanted)))
        self.sources = [at for at, stride in enumerate(given.strides) if stride == nearest]
        halvings = round(math.log2(wanted / nearest))
        self.stride = nearest * 2.0**halvings
        self.reduce = conv(sum(given[at] for at in self.sources), width, 1)
        self.down = nn.LayerList([conv(width, width, stride=2) for _ in range(halvings)])
        self.up = nn.LayerList([conv(width, width) for _ in range(-halvings)])

    def forward(self, maps: list[Tensor]) -> Tensor:
        own = [maps[at] for at in self.sources]
        x = self.reduce(paddle.concat(own, axis=1) if len(own) > 1 else own[0])
        for layer in self.down:
            x = layer(x)
        for layer in self.up:
            x = layer(fast.upsample(x, [2 * x.shape[2], 2 * x.shape[3]], "bilinear"))
        return x


class PAN(nn.Layer):
    """Gives a map of `width` channels near each of `strides`, merged downwards and then upwards.

    A stride that the backbone lacks is made from its nearest, so a ViT's 14 gives 7, 14 and 28.
    """

    in_strides = (None, None)

    def __init__(
        self,
        in_channels: list[int],
        /,
        width: PositiveInt = 64,
        strides: Annotated[list[PositiveInt], Field(min_length=1)] = [8, 16, 32],  # noqa: B006
    ) -> None:
        super().__init__()
        if any(coarse != 2 * fine for fine, coarse in pairwise(strides)):
            raise UserError(f"strides: got {strides}; each must be twice the one before.")
        self.levels = nn.LayerList([_Level(Channels.of(in_channels), s, width) for s in strides])
        self.downwards, self.upwards = (
            nn.LayerList([conv(2 * width, width) for _ in strides[1:]]) for _ in range(2)
        )
        self.shrink = nn.LayerList([conv(width, width, stride=2) for _ in strides[1:]])
        self.out_channels = Channels([width] * len(strides), [one.stride for one in self.levels])

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        levels = [level(maps) for level in self.levels]
        for at in range(len(levels) - 2, -1, -1):
            above = fast.upsample(levels[at + 1], levels[at].shape[2:])
            levels[at] = self.downwards[at](paddle.concat([above, levels[at]], axis=1))
        for at in range(len(levels) - 1):
            below = self.shrink[at](levels[at])
            levels[at + 1] = self.upwards[at](paddle.concat([below, levels[at + 1]], axis=1))
        return levels
