"""Feature pyramids with large kernels, under PaddleOCR's parameter names. The depthwise ones train
beside dilated kernels, as in UniRepLKNet (Ding et al., 2024)."""

from typing import Literal

import numpy as np
import paddle
from paddle import Tensor, nn

from taskkit_plugins.vision import fast
from taskkit_plugins.vision.nets import merging
from taskkit_plugins.vision.nets.fpn import Excitable, ExcitedConv, Pyramid
from taskkit_plugins.vision.nets.mobilenet import SqueezeExcite
from taskkit_plugins.vision.nets.network import last_channels

# By a large kernel's size, the size and dilation of those beside it.
_BESIDE = {
    5: [(3, 1), (3, 2)],
    7: [(5, 1), (3, 2), (3, 3)],
    9: [(5, 1), (5, 2), (3, 3), (3, 4)],
}
_PATH_KERNEL = 9


class _LargeDepthwise(nn.Layer):
    lk_origin: nn.Layer

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.branches: list[tuple[str, str, int]] = []
        self._add("lk_origin", "origin_bn", channels, size, 1)
        for kernel, dilation in _BESIDE[size]:
            name = f"k{kernel}_{dilation}"
            self._add(f"dil_conv_{name}", f"dil_bn_{name}", channels, kernel, dilation)

    def _add(self, conv: str, norm: str, channels: int, kernel: int, dilation: int) -> None:
        pair = fast.ConvBN(channels, channels, kernel, groups=channels, dilation=dilation)
        self.add_sublayer(conv, pair.conv)
        self.add_sublayer(norm, pair.bn)
        self.branches.append((conv, norm, dilation))

    def forward(self, x: Tensor) -> Tensor:
        if not self.branches:
            return self.lk_origin(x)
        return paddle.add_n([getattr(self, n)(getattr(self, c)(x)) for c, n, _ in self.branches])

    def simplify(self) -> None:
        """Replace the branches by the one convolution that they amount to in evaluation."""
        if not self.branches:
            return
        main, kernels = self.lk_origin, []
        for conv, norm, dilation in self.branches:
            kernel = merging.kernel_of(getattr(self, conv))
            weight, bias = merging.normalised(kernel, getattr(self, norm))
            side = dilation * (weight.shape[-1] - 1) + 1
            spread = np.zeros((*weight.shape[:2], side, side))
            spread[..., ::dilation, ::dilation] = weight
            kernels.append((spread, bias))
            delattr(self, conv)
            delattr(self, norm)
        self.lk_origin = merging.with_kernel(main, merging.summed(kernels, self.size))
        self.branches = []


class RepLKFPN(Pyramid):
    """`RSEFPN` with a large depthwise kernel and a 1x1 in place of each 3x3 convolution."""

    def __init__(
        self,
        in_channels: list[int],
        /,
        out_channels: Excitable = 96,
        shortcut: bool = True,
        dilated_kernel_size: Literal[5, 7, 9] = 7,
    ) -> None:
        super().__init__()
        inputs, quarter = last_channels(self, in_channels), out_channels // 4
        self.out_channels, self.shortcut = out_channels, shortcut
        self.ins_conv = nn.LayerList(ExcitedConv(n, out_channels, 1, shortcut) for n in inputs)
        self.inp_conv_dw = nn.LayerList(
            _LargeDepthwise(out_channels, dilated_kernel_size) for _ in inputs
        )
        self.inp_conv_pw = nn.LayerList(
            fast.Conv2D(out_channels, quarter, 1, bias_attr=False) for _ in inputs
        )
        self.inp_conv_se = nn.LayerList(SqueezeExcite(quarter) for _ in inputs)

    def _smooth(self, level: int, x: Tensor) -> Tensor:
        x = self.inp_conv_pw[level](self.inp_conv_dw[level](x))
        excited = self.inp_conv_se[level](x)
        return fast.add(x, excited) if self.shortcut else excited


class _IntraCL(nn.Layer):
    """Adds what square, column and row kernels of three sizes in turn make of a map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.conv1x1_reduce_channel = fast.Conv2D(channels, half, 1)
        self.steps = []
        for n in (7, 5, 3):
            shapes = {"c": (n, n), "v": (n, 1), "q": (1, n)}
            names = [f"{kind}_layer_{rows}x{columns}" for kind, (rows, columns) in shapes.items()]
            for name, shape in zip(names, shapes.values(), strict=True):
                padding = [side // 2 for side in shape]
                self.add_sublayer(name, fast.Conv2D(half, half, shape, padding=padding))
            self.steps.append(names)
        self.conv1x1_return_channel = fast.Conv2D(half, channels, 1)
        self.bn = fast.BatchNorm2D(channels, "relu")

    def forward(self, x: Tensor) -> Tensor:
        y = self.conv1x1_reduce_channel(x)
        for names in self.steps:
            square, column, row = (getattr(self, name)(y) for name in names)
            y = fast.add(fast.add(square, column), row)
        return fast.add(x, self.bn(self.conv1x1_return_channel(y)))


class LKPAN(Pyramid):
    """A pyramid of 9x9 convolutions with a second path, from the bottom up, as in PANet (Liu et
    al., 2018). `intracl` adds a block of square, column and row kernels to each level."""

    in_strides = (4, 8, 16, 32)

    def __init__(
        self, in_channels: list[int], /, out_channels: Excitable = 256, intracl: bool = False
    ) -> None:
        super().__init__()
        inputs, quarter = last_channels(self, in_channels), out_channels // 4
        self.out_channels = out_channels
        self.ins_conv = nn.LayerList(
            fast.Conv2D(channels, out_channels, 1, bias_attr=False) for channels in inputs
        )
        self.inp_conv = nn.LayerList(self._large(out_channels, quarter) for _ in inputs)
        self.pan_head_conv = nn.LayerList(
            fast.Conv2D(quarter, quarter, 3, 2, 1, bias_attr=False) for _ in inputs[1:]
        )
        self.pan_lat_conv = nn.LayerList(self._large(quarter, quarter) for _ in inputs)
        for level in range(4):
            self.add_sublayer(f"incl{level + 1}", _IntraCL(quarter) if intracl else nn.Identity())

    def _large(self, channels: int, out: int) -> nn.Layer:
        return fast.Conv2D(channels, out, _PATH_KERNEL, padding=_PATH_KERNEL // 2, bias_attr=False)

    def _parts(self, merged: list[Tensor]) -> list[Tensor]:
        path = super()._parts(merged)
        for level in (1, 2, 3):
            path[level] = fast.add(path[level], self.pan_head_conv[level - 1](path[level - 1]))
        path = [self.pan_lat_conv[level](path[level]) for level in range(4)]
        return [getattr(self, f"incl{level + 1}")(path[level]) for level in (3, 2, 1, 0)][::-1]


class RepLKPAN(LKPAN):
    """`LKPAN` with a depthwise kernel and a 1x1 in place of each 9x9 convolution."""

    def _large(self, channels: int, out: int) -> nn.Layer:
        return nn.Sequential(
            ("dw", _LargeDepthwise(channels, _PATH_KERNEL)),
            ("pw", fast.Conv2D(channels, out, 1, bias_attr=False)),
            ("bn", fast.BatchNorm2D(out)),
        )
