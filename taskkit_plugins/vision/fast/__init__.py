"""Paddle's layers with faster CPU paths, the same state dicts and the same results.

Each takes and returns ordinary NCHW tensors, and uses Paddle's own operator on other devices, for
arguments it has no path for, and inside `taskkit.runtime.plain_layers()`.
"""

from taskkit_plugins.vision.fast.functions import (
    Activation,
    activate,
    add,
    attention,
    cross_entropy,
    ctc_loss,
    excite,
    global_pool,
    scale_channels,
    self_attention,
    upsample,
)
from taskkit_plugins.vision.fast.layers import (
    GELU,
    LSTM,
    BatchNorm2D,
    Conv2D,
    Conv2DTranspose,
    ConvBN,
    LayerNorm,
    Linear,
    MaxPool2D,
)

__all__ = [
    "GELU",
    "LSTM",
    "BatchNorm2D",
    "Conv2D",
    "Conv2DTranspose",
    "ConvBN",
    "LayerNorm",
    "Linear",
    "MaxPool2D",
    "Activation",
    "activate",
    "add",
    "attention",
    "cross_entropy",
    "ctc_loss",
    "excite",
    "global_pool",
    "scale_channels",
    "self_attention",
    "upsample",
]
