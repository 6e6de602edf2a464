"""The layers."""

from typing import Literal

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

Activation = Literal["relu", "hardswish", "leaky_relu", "swish"] | None
Conv2D, Conv2DTranspose, MaxPool2D = nn.Conv2D, nn.Conv2DTranspose, nn.MaxPool2D
Linear, LSTM = nn.Linear, nn.LSTM


def activate(x, act):
    if act == "leaky_relu":
        return paddle.maximum(x, 0.1 * x)
    return x if act is None else getattr(F, act)(x)


class BatchNorm2D(nn.BatchNorm2D):
    def __init__(
        self,
        channels,
        act=None,
        momentum=0.9,
        epsilon=1e-5,
        weight_attr=None,
        bias_attr=None,
        use_global_stats=None,
    ):
        super().__init__(
            channels, momentum, epsilon, weight_attr, bias_attr, use_global_stats=use_global_stats
        )
        self.act = act

    def forward(self, x):
        return activate(super().forward(x), self.act)


class ConvBN(nn.Layer):
    def __init__(self, in_channels, out_channels, kernel, stride=1, groups=1, act=None, dilation=1):
        super().__init__()
        self.conv = Conv2D(
            in_channels,
            out_channels,
            kernel,
            stride,
            dilation * (kernel - 1) // 2,
            dilation,
            groups,
            bias_attr=False,
        )
        self.bn = BatchNorm2D(out_channels, act)

    def forward(self, x):
        return self.bn(self.conv(x))


def upsample(x, size, mode="nearest"):
    return F.interpolate(x, size=list(size), mode=mode)


def scale_channels(x: Tensor, gate):
    return x * gate


def global_pool(x):
    return F.adaptive_avg_pool2d(x, 1)
