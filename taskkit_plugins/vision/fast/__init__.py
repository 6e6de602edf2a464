"""Paddle's layers with faster CPU paths, the same state dicts and the same results.

Each takes and returns ordinary NCHW tensors, and uses Paddle's own operator on other devices, for
arguments it has no path for, and inside `taskkit.runtime.plain_layers()`.
"""

from taskkit_plugins.vision.fast.layers import (
    LSTM,
    Activation,
    BatchNorm2D,
    Conv2D,
    Conv2DTranspose,
    ConvBN,
    Linear,
    MaxPool2D,
    activate,
    global_pool,
    scale_channels,
    upsample,
)

__all__ = [
    "LSTM",
    "Activation",
    "BatchNorm2D",
    "Conv2D",
    "Conv2DTranspose",
    "ConvBN",
    "Linear",
    "MaxPool2D",
    "activate",
    "global_pool",
    "scale_channels",
    "upsample",
]
