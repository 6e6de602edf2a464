"""Residual backbones of dense convolutions, whose stages each open by halving the size."""

from collections.abc import Sequence
from typing import Annotated

from paddle import Tensor, nn
from pydantic import Field, NonNegativeInt, PositiveInt

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.network import Backbone, run_stages

_Five = Annotated[tuple[NonNegativeInt, ...], Field(min_length=5, max_length=5)]
_Four = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]


class _Residual(nn.Layer):
    def __init__(self, channels: int, act: fast.Activation, narrows: bool) -> None:
        super().__init__()
        inner, kernel = (channels // 2, 1) if narrows else (channels, 3)
        self.conv1 = fast.ConvBN(channels, inner, kernel, act=act)
        self.conv2 = fast.ConvBN(inner, channels, 3, act=act)

    def forward(self, x: Tensor) -> Tensor:
        return fast.add(x, self.conv2(self.conv1(x)))


class _Plain(Backbone):
    _act: fast.Activation
    _narrows: bool

    def __init__(self, stem: nn.Layer, widths: Sequence[int], blocks: Sequence[int]) -> None:
        """`widths` starts with the stem's."""
        super().__init__()
        self.stem, self.channels, self.strides = stem, list(widths[-4:]), [4, 8, 16, 32]
        self.stages = nn.LayerList(
            nn.Sequential(
                fast.ConvBN(before, width, 3, 2, act=self._act),
                *(_Residual(width, self._act, self._narrows) for _ in range(count)),
            )
            for before, width, count in zip(widths[:-1], widths[1:], blocks, strict=True)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        return run_stages(self.stem(x), [[stage] for stage in self.stages])[-4:]


class DarkNet(_Plain):
    """Maps at strides 4 to 32. Five stages each halve the size and double the stem's `width`,
    and have as many residual blocks as `blocks` says.

    The defaults give DarkNet53 (Redmon and Farhadi, 2018).
    """

    _act, _narrows = "leaky_relu", True

    def __init__(
        self, in_channels: int, /, width: PositiveInt = 32, blocks: _Five = (1, 2, 8, 8, 4)
    ) -> None:
        stem = fast.ConvBN(in_channels, width, 3, act=self._act)
        super().__init__(stem, [width << stage for stage in range(6)], blocks)


class CompactNet(_Plain):
    """A narrow residual network, with maps of `widths` channels at strides 4, 8, 16 and 32.

    A few dense 3x3 convolutions keep a CPU's arithmetic busy, where the many thin layers of a
    mobile network wait for memory. Nothing pools over the image, so what it learns on small
    windows holds on whole pages.
    """

    _act, _narrows = "relu", False

    def __init__(
        self,
        in_channels: int,
        /,
        stem: PositiveInt = 16,
        widths: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (32, 48, 64, 64),
        blocks: _Four = (1, 1, 1, 0),
    ) -> None:
        first = fast.ConvBN(in_channels, stem, 3, 2, act=self._act)
        super().__init__(first, [stem, *widths], blocks)
