"""Feature pyramids that give one map at stride 4, with PaddleOCR's parameter names."""

from typing import Annotated

import paddle
from paddle import Tensor, nn
from pydantic import Field

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.mobilenet import SqueezeExcite
from taskkit_plugins.vision.nets.network import last_channels

_InQuarters = Annotated[int, Field(gt=0, multiple_of=4)]
Excitable = Annotated[int, Field(ge=16, multiple_of=4)]


class Pyramid(nn.Layer):
    """Merges four maps from the top down, and joins them at the finest, which is level 0.

    Layers run in the order that PaddleOCR's graphs have.
    """

    in_strides: tuple[int | None, ...] = (4, None, None, None)  # coarser maps are enlarged to fit

    def _lateral(self, level: int, x: Tensor) -> Tensor:
        """A level before it is merged with those above."""
        return self.ins_conv[level](x)

    def _smooth(self, level: int, x: Tensor) -> Tensor:
        """A level after it is merged, with a quarter of the channels."""
        return self.inp_conv[level](x)

    def top_down(self, maps: list[Tensor]) -> list[Tensor]:
        """Each level, with all those above it added."""
        merged = [self._lateral(3, maps[-1])]
        for level in (2, 1, 0):
            x = self._lateral(level, maps[level - 4])
            merged.insert(0, fast.add(x, fast.upsample(merged[0], x.shape[2:])))
        return merged

    def _parts(self, merged: list[Tensor]) -> list[Tensor]:
        return [self._smooth(level, merged[level]) for level in (3, 2, 1, 0)][::-1]

    def join(self, merged: list[Tensor]) -> Tensor:
        """The neck's output, from what `top_down` gave."""
        parts = self._parts(merged)
        coarse = [fast.upsample(parts[level], parts[0].shape[2:]) for level in (3, 2, 1)]
        return paddle.concat([*coarse, parts[0]], axis=1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        return self.join(self.top_down(maps))


class DBFPN(Pyramid):
    """Merges four maps from the top down, and joins them at the finest one's stride."""

    def __init__(self, in_channels: list[int], /, out_channels: _InQuarters = 256) -> None:
        super().__init__()
        in_channels, self.out_channels = last_channels(self, in_channels), out_channels
        for number, channels in enumerate(in_channels, 2):
            lateral = fast.Conv2D(channels, out_channels, 1, bias_attr=False)
            smooth = fast.Conv2D(out_channels, out_channels // 4, 3, padding=1, bias_attr=False)
            self.add_sublayer(f"in{number}_conv", lateral)
            self.add_sublayer(f"p{number}_conv", smooth)

    def _lateral(self, level: int, x: Tensor) -> Tensor:
        return getattr(self, f"in{level + 2}_conv")(x)

    def _smooth(self, level: int, x: Tensor) -> Tensor:
        return getattr(self, f"p{level + 2}_conv")(x)


class ExcitedConv(nn.Layer):
    def __init__(self, channels: int, out: int, kernel: int, shortcut: bool) -> None:
        super().__init__()
        self.in_conv = fast.Conv2D(channels, out, kernel, padding=kernel // 2, bias_attr=False)
        self.se_block = SqueezeExcite(out)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        x = self.in_conv(x)
        return fast.add(x, self.se_block(x)) if self.shortcut else self.se_block(x)


class RSEFPN(Pyramid):
    """`DBFPN` with squeeze-and-excitation after each convolution, and a `shortcut` round it."""

    def __init__(
        self, in_channels: list[int], /, out_channels: Excitable = 96, shortcut: bool = True
    ) -> None:
        super().__init__()
        in_channels, self.out_channels = last_channels(self, in_channels), out_channels
        self.ins_conv = nn.LayerList(
            ExcitedConv(channels, out_channels, 1, shortcut) for channels in in_channels
        )
        self.inp_conv = nn.LayerList(
            ExcitedConv(out_channels, out_channels // 4, 3, shortcut) for _ in in_channels
        )
