"""Paddle's layers with faster CPU paths, the same state dicts and the same results.

Each takes and returns ordinary NCHW tensors, and uses Paddle's own operator on other devices, for
arguments it has no path for, and inside `taskkit.runtime.plain_layers()`.
"""

from taskkit_plugins.vision.fast.layers import (
    GELU,
    LSTM,
    Activation,
    BatchNorm2D,
    Conv2D,
    Conv2DTranspose,
    ConvBN,
    LayerNorm,
    Linear,
    MaxPool2D,
    activate,
    add,
    attention,
    cross_entropy,
    ctc_loss,
    global_pool,
    scale_channels,
    self_attention,
    upsample,
)

__all__ = [
    "LSTM",
    "GELU",
    "LayerNorm",
    "add",
    "attention",
    "cross_entropy",
    "ctc_loss",
    "self_attention",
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
