"""Merging parallel convolutions, and the BatchNorms after them, into single convolutions."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
from paddle import Tensor, nn

from taskkit_plugins.vision import fast

Kernel = tuple[np.ndarray, np.ndarray]
"""A convolution's weight and bias."""
_CONVOLUTIONS = nn.Conv1D | nn.Conv2D | nn.Conv2DTranspose
_NORMS = nn.BatchNorm1D | nn.BatchNorm2D


def values(tensor: Any) -> np.ndarray:
    return tensor.numpy().astype("float64")


def kernel_of(conv: Any) -> Kernel:
    return values(conv.weight), np.zeros(1) if conv.bias is None else values(conv.bias)


def identity(conv: Any) -> Kernel:
    """The 1x1 kernel, in the groups of `conv`, that passes its input on."""
    out, inputs = conv.weight.shape[:2]
    return np.eye(inputs)[np.arange(out) % inputs, :, None, None], np.zeros(out)


def normalised(kernel: Kernel, norm: Any, axis: int = 0) -> Kernel:
    """The kernel that also does what `norm` does in evaluation. `axis` has the outputs."""
    weight, bias = kernel
    gain = values(norm.weight) / np.sqrt(values(norm._variance) + norm._epsilon)
    across = gain.reshape(-1, *[1] * (weight.ndim - 1 - axis))
    return weight * across, values(norm.bias) + (bias - values(norm._mean)) * gain


def summed(kernels: Iterable[Kernel], size: int) -> Kernel:
    """The sum of square kernels about their common centre."""
    weights, biases = zip(*kernels, strict=True)
    margins = ((size - weight.shape[-1]) // 2 for weight in weights)
    padded = [
        np.pad(weight, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
        for weight, margin in zip(weights, margins, strict=True)
    ]
    return np.sum(padded, axis=0), np.sum(np.broadcast_arrays(*biases), axis=0)


def with_kernel(conv: Any, kernel: Kernel) -> Any:
    """Set the convolution's weight, and give it the bias."""
    weight, bias = (part.astype("float32") for part in kernel)
    conv.weight.set_value(weight)
    conv.bias = conv.create_parameter(bias.shape, is_bias=True)
    conv.bias.set_value(bias)
    return conv


class _Activation(nn.Layer):
    def __init__(self, act: fast.Activation) -> None:
        super().__init__()
        self.act = act

    def forward(self, x: Tensor) -> Tensor:
        return fast.activate(x, self.act)


def merge(model: nn.Layer) -> None:
    """Merge all branches, and fold each BatchNorm into the convolution that is listed before it.

    What is left computes the same in evaluation, and trains quicker on batches of any size.
    """
    for layer in model.sublayers(include_self=True):
        if hasattr(layer, "simplify"):
            layer.simplify()
    for layer in model.sublayers(include_self=True):
        for (_, conv), (name, norm) in pairwise(list(layer.named_children())):
            if isinstance(conv, _CONVOLUTIONS) and isinstance(norm, _NORMS):
                axis = int(isinstance(conv, nn.Conv2DTranspose))
                with_kernel(conv, normalised(kernel_of(conv), norm, axis))
                layer.add_sublayer(name, _Activation(getattr(norm, "act", None)))
