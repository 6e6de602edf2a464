"""The operations without weights. Like the layers, each chooses its path call by call."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.jit import not_to_static

from taskkit_plugins.vision.fast import activation, attend, excitation, planes, resample, softmax
from taskkit_plugins.vision.fast.arguments import as_pair, tunable

Activation = Literal["relu", "hardswish", "leaky_relu", "swish", "gelu"] | None


@not_to_static
def activate(x: Tensor, act: Activation) -> Tensor:
    """Apply an activation by name, in a form that exports correctly."""
    if act and act in activation.ACTIVATIONS and tunable(x, rank=None):
        return activation.apply(x.contiguous(), act)
    if act == "leaky_relu":
        return paddle.maximum(x, activation.LEAK * x)  # Paddle exports its own with the wrong slope
    return x if act is None else getattr(F, act)(x)


@not_to_static
def add(x: Tensor, y: Tensor, act: Activation = None) -> Tensor:
    """`activate(x + y, act)`, as at the end of a residual block."""
    if act in activation.Activate.AFTER_SUM and tunable(x, y, rank=None) and x.shape == y.shape:
        return activation.Activate.apply(x.contiguous(), y.contiguous(), act)
    return activate(x + y, act)


@not_to_static
def upsample(
    x: Tensor, size: Sequence[Any], mode: Literal["nearest", "bilinear"] = "nearest"
) -> Tensor:
    """Resize to (height, width), as `interpolate` does without `align_corners`."""
    if mode in ("nearest", "bilinear") and tunable(x) and (pair := as_pair(size)) and min(pair) > 1:
        return resample.Upsample.apply(x.contiguous(), pair, mode)
    return F.interpolate(x, size=size if isinstance(size, Tensor) else list(size), mode=mode)


@not_to_static
def scale_channels(x: Tensor, gate: Tensor) -> Tensor:
    """`x * gate` for a gate of shape [N, C, 1, 1]."""
    if tunable(x, gate) and list(gate.shape) == [*x.shape[:2], 1, 1]:
        return planes.ScaleChannels.apply(x.contiguous(), gate.contiguous())
    return x * gate


@not_to_static
def global_pool(x: Tensor) -> Tensor:
    """Each plane's mean, with shape [N, C, 1, 1]."""
    if tunable(x):
        return planes.GlobalPool.apply(x.contiguous())
    return F.adaptive_avg_pool2d(x, 1)


@not_to_static
def excite(x: Tensor, gate: Callable[[Tensor], Tensor]) -> Tensor:
    """`x * gate(global_pool(x))`, as in a squeeze-and-excitation block."""
    if tunable(x):
        return excitation.apply(x.contiguous(), gate)
    return x * gate(global_pool(x))


@not_to_static
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    scale: float | None = None,
    dropout: nn.Layer | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """Multi-head attention between tensors of [batch, positions, width].

    The scores are multiplied by `scale`, by default 1 / sqrt(a head's width). `bias` is then added,
    by broadcasting to [batch, heads, queries, keys]. `dropout` acts on their softmax.
    """
    size = query.shape[2] // heads
    scale = size**-0.5 if scale is None else scale
    if tunable(query, key, value, bias, rank=3) and key.shape == value.shape:
        alike = tunable(key, rank=3) and key.shape[::2] == query.shape[::2]
        if alike and size * heads == query.shape[2]:
            y = attend.fused([query, key, value], heads, scale, dropout, bias)
            if y is not None:
                return y
    query, key, value = (
        x.reshape([0, 0, heads, size]).transpose([0, 2, 1, 3]) for x in (query, key, value)
    )
    scores = paddle.matmul(query, key, transpose_y=True) * scale
    weights = F.softmax(scores if bias is None else scores + bias)
    weights = weights if dropout is None else dropout(weights)
    return paddle.matmul(weights, value).transpose([0, 2, 1, 3]).flatten(2)


@not_to_static
def self_attention(
    qkv: Tensor,
    heads: int,
    scale: float | None = None,
    dropout: nn.Layer | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    """`attention` between the thirds of the last axis, which it does not have to copy."""
    width = qkv.shape[2] // 3
    scale = (width // heads) ** -0.5 if scale is None else scale
    if tunable(qkv, bias, rank=3) and qkv.shape[2] % (3 * heads) == 0:
        y = attend.fused([qkv], heads, scale, dropout, bias)
        if y is not None:
            return y
    query, key, value = (qkv[:, :, third * width : (third + 1) * width] for third in range(3))
    return attention(query, key, value, heads, scale, dropout, bias)


def _indices(tensor: Tensor, shape: Sequence[int], end: int) -> np.ndarray | None:
    """A copy in int64, if it has this shape and holds whole numbers from 0 to before `end`."""
    array = tensor.numpy()
    if array.dtype.kind != "i" or array.shape != tuple(shape) or not array.size:
        return None
    return np.array(array, np.int64, order="C") if 0 <= array.min() <= array.max() < end else None


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    """The loss for each label, with the classes on the last axis of `logits`.

    `smoothing` is the share of the target that is spread over all the classes.
    """
    if tunable(logits, rank=None):
        indices = _indices(labels, logits.shape[:-1], logits.shape[-1])
        if indices is not None:
            return softmax.CrossEntropy.apply(logits.contiguous(), indices, smoothing)
    chances = F.log_softmax(logits)
    losses = -chances.take_along_axis(labels.unsqueeze(-1), -1).squeeze(-1)
    return (1 - smoothing) * losses - smoothing * chances.mean(axis=-1) if smoothing else losses


def ctc_loss(logits: Tensor, labels: Tensor, lengths: Tensor) -> Tensor:
    """The loss for each line of `logits` [lines, steps, classes], where class 0 is the blank.

    `labels` [lines, longest] are padded beyond their `lengths`. As in Paddle, a label that does
    not fit the steps has a loss of 0.
    """
    lines, steps, classes = logits.shape
    if tunable(logits, rank=3):
        indices = _indices(labels, [lines, labels.shape[-1]], classes)
        counts = _indices(lengths, [lines], labels.shape[-1] + 1)
        if indices is not None and counts is not None:
            return softmax.CTC.apply(logits.contiguous(), indices, counts)
    sizes = paddle.full([lines], steps, "int64"), lengths.astype("int64")
    return F.ctc_loss(logits.transpose([1, 0, 2]), labels.astype("int32"), *sizes, reduction="none")
