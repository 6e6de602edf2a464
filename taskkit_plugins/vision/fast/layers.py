"""The layers. Each decides, call by call, between its tuned path and Paddle's operator.

Export must run that decision as plain Python: Paddle's source rewriting breaks the nested returns.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.jit import not_to_static

from taskkit import runtime
from taskkit_plugins.vision.fast import (
    activation,
    attend,
    conv,
    health,
    linear,
    native,
    norm,
    planes,
    recurrent,
    resample,
    softmax,
)
from taskkit_plugins.vision.fast.onednn import Geometry, Shape

Activation = Literal["relu", "hardswish", "leaky_relu", "swish", "gelu"] | None


def _tuned(x: Tensor, *others: Tensor | None, rank: int | None = 4) -> bool:
    """Whether the kernels can take these tensors. They trust the shapes, so callers check them."""
    if not (runtime.tuned_layers() and paddle.in_dynamic_mode()):
        return False
    for tensor in (x, *others):
        if tensor is not None and (
            tensor.dtype != paddle.float32 or not tensor.place.is_cpu_place()
        ):
            return False
    shape = x.shape
    return (len(shape) == rank if rank else bool(shape)) and 0 not in shape and health.usable()


def _pair(value: Any) -> tuple[int, ...] | None:
    """A setting for each axis, or None for Paddle's other forms, such as "SAME"."""
    values = tuple(value) if isinstance(value, list | tuple) else (value, value)
    return values if len(values) == 2 and all(isinstance(v, int) for v in values) else None


def _windows(
    padding: Any, *axes: Sequence[int], ceil: bool = False
) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
    """The padding above and to the left, and how many windows fit each axis, if any do.

    `axes` are the size, kernel, stride and dilation.
    """
    results = []
    for axis, (n, k, s, d) in enumerate(zip(*axes, strict=True)):
        if padding == "SAME" and d == 1:
            both = max(0, (native.ceil_div(n, s) - 1) * s + k - n)
            before, after = both // 2, both - both // 2
        elif pair := _pair(padding):
            before = after = pair[axis]
        elif len(padding) == 4 and all(isinstance(side, int) for side in padding):
            before, after = padding[2 * axis : 2 * axis + 2]
        else:
            return None
        room = n + before + after - d * (k - 1) - 1
        if min(room, before, after) < 0:
            return None
        results.append((before, (room + (s - 1) * ceil) // s + 1))
    starts, counts = zip(*results, strict=True)
    return starts, counts


@lru_cache(maxsize=1024)
def _geometry(
    x: Shape, weight: Shape, stride: Shape, padding: Any, dilation: Shape, groups: int, half: bool
) -> Geometry | None:
    fit = _windows(padding, x[2:], weight[2:], stride, dilation)
    if fit and x[1] == weight[1] * groups:
        y = x[0], weight[0], *fit[1]
        return Geometry(x, weight, y, stride, fit[0], dilation, groups, half)
    return None


class Conv2D(nn.Conv2D):
    """`paddle.nn.Conv2D`."""

    @not_to_static
    def forward(self, x: Tensor) -> Tensor:
        weight, bias, padding = self.weight, self.bias, self._padding
        usual = self._data_format == "NCHW" and self._padding_mode == "zeros"
        if isinstance(padding, list | tuple):
            padding, usual = tuple(padding), usual and isinstance(padding[0], int)
        if usual and _tuned(x, weight, bias):
            settings = tuple(self._stride), padding, tuple(self._dilation), self._groups
            if g := _geometry(tuple(x.shape), tuple(weight.shape), *settings, native.in_bfloat16()):
                return conv.Convolution.apply(x.contiguous(), weight.contiguous(), bias, g)
        return super().forward(x)


class Conv2DTranspose(nn.Conv2DTranspose):
    """`paddle.nn.Conv2DTranspose`."""

    @not_to_static
    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        weight, bias, padding = self.weight, self.bias, _pair(self._padding)
        usual = self._data_format == "NCHW" and output_size is None and not self.output_padding
        if usual and padding and _tuned(x, weight, bias):
            shape, filters = tuple(x.shape), tuple(weight.shape)
            settings = tuple(self._stride), padding, tuple(self._dilation)
            axes = zip(shape[2:], filters[2:], *settings, strict=True)
            size = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes]
            if shape[1] == filters[0] and min(size) > 0:
                result = shape[0], filters[1] * self._groups, *size
                g = Geometry(result, filters, shape, *settings, self._groups, native.in_bfloat16())
                return conv.TransposedConvolution.apply(
                    x.contiguous(), weight.contiguous(), bias, g
                )
        return super().forward(x, output_size)


class MaxPool2D(nn.MaxPool2D):
    """`paddle.nn.MaxPool2D`."""

    @not_to_static
    def forward(self, x: Tensor) -> Tensor:
        kernel, stride = _pair(self.ksize), _pair(self.stride or self.ksize)
        if self.data_format == "NCHW" and not self.return_mask and kernel and stride and _tuned(x):
            images, channels, *size = x.shape
            fit = _windows(self.padding, size, kernel, stride, (1, 1), ceil=self.ceil_mode)
            if fit and size[0] * size[1] <= resample.MaxPool.MAX_PIXELS:
                axes = zip(size, kernel, stride, *fit, strict=True)
                if all(p < k and (m - 1) * s - p < n for n, k, s, p, m in axes):  # none is empty
                    shape, window = (images, channels, *fit[1]), (*kernel, *stride, *fit[0])
                    return resample.MaxPool.apply(x.contiguous(), shape, window)
        return super().forward(x)


class BatchNorm2D(nn.BatchNorm2D):
    """`paddle.nn.BatchNorm2D` followed by an activation. Leaky ReLU's slope is 0.1."""

    def __init__(
        self,
        channels: int,
        act: Activation = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        use_global_stats: bool | None = None,
    ) -> None:
        if act not in activation.ACTIVATIONS:
            raise ValueError(f"Unknown activation {act!r}; choose from {activation.ACTIVATIONS}.")
        super().__init__(
            channels, momentum, epsilon, weight_attr, bias_attr, use_global_stats=use_global_stats
        )
        self.act = act

    @not_to_static
    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if weight is not None and bias is not None and _tuned(x, weight, bias):
            images, channels, height, width = x.shape
            usual = self.training or self._use_global_stats is not False
            if usual and channels == weight.shape[0] and images * height * width > 1:
                learning = self.training and not self._use_global_stats
                return norm.batch_norm(x.contiguous(), weight, bias, self, learning)
        return activate(super().forward(x), self.act)


class ConvBN(nn.Layer):
    """A convolution without bias, padded to keep the size, then BatchNorm and an activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int,
        stride: int | tuple[int, int] = 1,
        groups: int = 1,
        act: Activation = None,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        self.conv = Conv2D(
            in_channels,
            out_channels,
            kernel,
            stride=stride,
            padding=dilation * (kernel - 1) // 2,
            dilation=dilation,
            groups=groups,
            bias_attr=False,
        )
        self.bn = BatchNorm2D(out_channels, act)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x))


class Linear(nn.Linear):
    """`paddle.nn.Linear`."""

    @not_to_static
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if _tuned(input, weight, bias, rank=None) and input.shape[-1] == weight.shape[0]:
            return linear.Linear.apply(input.contiguous(), weight.contiguous(), bias)
        return super().forward(input)


class LayerNorm(nn.LayerNorm):
    """`paddle.nn.LayerNorm`."""

    @not_to_static
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        usual = weight is not None and bias is not None and len(self._normalized_shape) == 1
        if usual and _tuned(input, weight, bias, rank=None) and input.shape[-1] == weight.shape[0]:
            return norm.LayerNorm.apply(input.contiguous(), weight, bias, self._epsilon)
        return super().forward(input)


class GELU(nn.Layer):
    """`paddle.nn.GELU`, in its exact form."""

    def forward(self, x: Tensor) -> Tensor:
        return activate(x, "gelu")


class LSTM(nn.LSTM):
    """`paddle.nn.LSTM`."""

    @not_to_static
    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Any = None
    ) -> Any:
        usual = self.could_use_cudnn and not (self.time_major or self.dropout or self.proj_size)
        usual = usual and initial_states is None and sequence_length is None
        size = self.hidden_size
        if not (usual and _tuned(inputs, self.weight_hh_l0, rank=3)):
            return super().forward(inputs, initial_states, sequence_length)
        ways = ("", "_reverse")[: self.num_directions]
        x, hidden, cells = inputs, [], []
        for layer in range(self.num_layers):
            w_input, w_hidden, b_input, b_hidden = (
                paddle.concat([getattr(self, f"{name}_l{layer}{way}") for way in ways])
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            projected = paddle.matmul(x, w_input, transpose_y=True)
            x, last = recurrent.Recurrence.apply(projected, w_hidden, b_input + b_hidden)
            hidden += [x[:, -1, :size], x[:, 0, -size:]][: len(ways)]
            cells.append(last)
        return x, (paddle.stack(hidden), paddle.concat(cells))


@not_to_static
def activate(x: Tensor, act: Activation) -> Tensor:
    """Apply an activation by name, in a form that exports correctly."""
    if act and act in activation.ACTIVATIONS and _tuned(x, rank=None):
        return activation.apply(x.contiguous(), act)
    if act == "leaky_relu":
        return paddle.maximum(x, activation.LEAK * x)  # Paddle exports its own with the wrong slope
    return x if act is None else getattr(F, act)(x)


@not_to_static
def add(x: Tensor, y: Tensor, act: Activation = None) -> Tensor:
    """`activate(x + y, act)`, as at the end of a residual block."""
    if act in activation.Activate.AFTER_SUM and _tuned(x, y, rank=None) and x.shape == y.shape:
        return activation.Activate.apply(x.contiguous(), y.contiguous(), act)
    return activate(x + y, act)


@not_to_static
def upsample(
    x: Tensor, size: Sequence[Any], mode: Literal["nearest", "bilinear"] = "nearest"
) -> Tensor:
    """Resize to (height, width), as `interpolate` does without `align_corners`."""
    if mode in ("nearest", "bilinear") and _tuned(x) and (pair := _pair(size)) and min(pair) > 1:
        return resample.Upsample.apply(x.contiguous(), pair, mode)
    return F.interpolate(x, size=size if isinstance(size, Tensor) else list(size), mode=mode)


@not_to_static
def scale_channels(x: Tensor, gate: Tensor) -> Tensor:
    """`x * gate` for a gate of shape [N, C, 1, 1]."""
    if _tuned(x, gate) and list(gate.shape) == [*x.shape[:2], 1, 1]:
        return planes.ScaleChannels.apply(x.contiguous(), gate.contiguous())
    return x * gate


@not_to_static
def global_pool(x: Tensor) -> Tensor:
    """Each plane's mean, with shape [N, C, 1, 1]."""
    if _tuned(x):
        return planes.GlobalPool.apply(x.contiguous())
    return F.adaptive_avg_pool2d(x, 1)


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
    if _tuned(query, key, value, bias, rank=3) and key.shape == value.shape:
        alike = _tuned(key, rank=3) and key.shape[::2] == query.shape[::2]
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
    if _tuned(qkv, bias, rank=3) and qkv.shape[2] % (3 * heads) == 0:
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
    if _tuned(logits, rank=None):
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
    if _tuned(logits, rank=3):
        indices = _indices(labels, [lines, labels.shape[-1]], classes)
        counts = _indices(lengths, [lines], labels.shape[-1] + 1)
        if indices is not None and counts is not None:
            return softmax.CTC.apply(logits.contiguous(), indices, counts)
    sizes = paddle.full([lines], steps, "int64"), lengths.astype("int64")
    return F.ctc_loss(logits.transpose([1, 0, 2]), labels.astype("int32"), *sizes, reduction="none")
