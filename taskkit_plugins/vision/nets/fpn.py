"""Feature pyramids that give one map at stride 4, with PaddleOCR's parameter names."""

from typing import Annotated

import paddle
from paddle import Tensor, nn
from pydantic import Field

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets.mobilenet import SqueezeExcite
from taskkit_plugins.vision.nets.network import last_channels

_InQuarters = Annotated[int, Field(gt=0, multiple_of=4)]
_Excitable = Annotated[int, Field(ge=16, multiple_of=4)]


class _Pyramid(nn.Layer):
    in_strides = (4, None, None, None)  # a coarser map is enlarged to whatever size the next has

    def convs(self, level: int) -> tuple[nn.Layer, nn.Layer]:
        """The layers before and after a level is merged with those above. 0 is the finest."""
        raise NotImplementedError

    def forward(self, maps: list[Tensor]) -> Tensor:
        maps, merged, parts = maps[-4:], None, []
        for level in (3, 2, 1, 0):
            lateral, smooth = self.convs(level)
            x = lateral(maps[level])
            merged = x if merged is None else fast.add(x, fast.upsample(merged, x.shape[2:]))
            part = smooth(merged)
            parts.append(part if level == 0 else fast.upsample(part, maps[0].shape[2:]))
        return paddle.concat(parts, axis=1)


class DBFPN(_Pyramid):
    """Merges four maps from the top down, and joins them at the finest one's stride."""

    def __init__(self, in_channels: list[int], /, out_channels: _InQuarters = 256) -> None:
        super().__init__()
        in_channels, self.out_channels = last_channels(self, in_channels), out_channels
        for number, channels in enumerate(in_channels, 2):
            lateral = fast.Conv2D(channels, out_channels, 1, bias_attr=False)
            smooth = fast.Conv2D(out_channels, out_channels // 4, 3, padding=1, bias_attr=False)
            self.add_sublayer(f"in{number}_conv", lateral)
            self.add_sublayer(f"p{number}_conv", smooth)

    def convs(self, level: int) -> tuple[nn.Layer, nn.Layer]:
        return getattr(self, f"in{level + 2}_conv"), getattr(self, f"p{level + 2}_conv")


class _ExcitedConv(nn.Layer):
    def __init__(self, channels: int, out: int, kernel: int, shortcut: bool) -> None:
        super().__init__()
        self.in_conv = fast.Conv2D(channels, out, kernel, padding=kernel // 2, bias_attr=False)
        self.se_block = SqueezeExcite(out)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        x = self.in_conv(x)
        return fast.add(x, self.se_block(x)) if self.shortcut else self.se_block(x)


class RSEFPN(_Pyramid):
    """`DBFPN` with squeeze-and-excitation after each convolution, and a `shortcut` round it."""

    def __init__(
        self, in_channels: list[int], /, out_channels: _Excitable = 96, shortcut: bool = True
    ) -> None:
        super().__init__()
        in_channels, self.out_channels = last_channels(self, in_channels), out_channels
        self.ins_conv = nn.LayerList(
            _ExcitedConv(channels, out_channels, 1, shortcut) for channels in in_channels
        )
        self.inp_conv = nn.LayerList(
            _ExcitedConv(out_channels, out_channels // 4, 3, shortcut) for _ in in_channels
        )

    def convs(self, level: int) -> tuple[nn.Layer, nn.Layer]:
        return self.ins_conv[level], self.inp_conv[level]
