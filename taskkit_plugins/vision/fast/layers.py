"""The layers. Each decides, call by call, between its tuned path and Paddle's operator.

Export must run that decision as plain Python: Paddle's source rewriting breaks the nested returns.
"""

from collections.abc import Sequence
from typing import Any, Literal

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.jit import not_to_static

from taskkit import runtime
from taskkit_plugins.vision.fast import conv, native, norm, planes, recurrent, resample
from taskkit_plugins.vision.fast.onednn import Geometry
from taskkit_plugins.vision.fast.simd import LANES

Activation = Literal["relu", "hardswish", "leaky_relu", "swish"] | None
Linear = nn.Linear  # which is BLAS already


def _tuned(x: Tensor, *others: Tensor | None, rank: int = 4) -> bool:
    """Whether the kernels can take these tensors. They trust the shapes, so callers check them."""
    if not (runtime.tuned_layers() and paddle.in_dynamic_mode() and native.available()):
        return False
    for tensor in (x, *others):
        if tensor is not None and (
            tensor.dtype != paddle.float32 or not tensor.place.is_cpu_place()
        ):
            return False
    return x.ndim == rank and 0 not in x.shape


def _pair(value: Any) -> tuple[int, ...] | None:
    """A setting for each axis, or None for Paddle's other forms, such as "SAME"."""
    values = tuple(value) if isinstance(value, list | tuple) else (value, value)
    return values if len(values) == 2 and all(isinstance(v, int) for v in values) else None


def _windows(*axes: Sequence[int]) -> tuple[int, ...]:
    """How many windows fit each axis, given its size, kernel, stride, padding and dilation."""
    return tuple(
        (n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in zip(*axes, strict=True)
    )


class Conv2D(nn.Conv2D):
    """`paddle.nn.Conv2D`."""

    @not_to_static
    def forward(self, x: Tensor) -> Tensor:
        weight, bias, padding = self.weight, self.bias, _pair(self._padding)
        usual = self._data_format == "NCHW" and self._padding_mode == "zeros"
        if usual and padding and _tuned(x, weight, bias):
            shape, filters = tuple(x.shape), tuple(weight.shape)
            settings = tuple(self._stride), padding, tuple(self._dilation)
            size = _windows(shape[2:], filters[2:], *settings)
            if shape[1] == filters[1] * self._groups and min(size) > 0:
                g = Geometry(shape, filters, (shape[0], filters[0], *size), *settings, self._groups)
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
                g = Geometry(result, filters, shape, *settings, self._groups)
                return conv.TransposedConvolution.apply(
                    x.contiguous(), weight.contiguous(), bias, g
                )
        return super().forward(x, output_size)


class MaxPool2D(nn.MaxPool2D):
    """`paddle.nn.MaxPool2D`."""

    @not_to_static
    def forward(self, x: Tensor) -> Tensor:
        kernel, padding = _pair(self.ksize), _pair(self.padding)
        stride = _pair(self.stride or self.ksize)
        usual = self.data_format == "NCHW" and not self.return_mask and not self.ceil_mode
        if usual and kernel and stride and padding and _tuned(x):
            images, channels, height, width = x.shape
            size = _windows((height, width), kernel, stride, padding, (1, 1))
            filled = padding[0] < kernel[0] and padding[1] < kernel[1] and min(size) > 0
            if filled and height * width <= resample.MaxPool.MAX_PIXELS:
                window = *kernel, *stride, *padding
                return resample.MaxPool.apply(x.contiguous(), (images, channels, *size), window)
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
        if act not in norm.ACTIVATIONS:
            raise ValueError(f"Unknown activation {act!r}; choose from {norm.ACTIVATIONS}.")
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
                return norm.BatchNorm.apply(x.contiguous(), weight, bias, self, learning)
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


class LSTM(nn.LSTM):
    """`paddle.nn.LSTM`."""

    @not_to_static
    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Any = None
    ) -> Any:
        usual = self.could_use_cudnn and not (self.time_major or self.dropout or self.proj_size)
        usual = usual and initial_states is None and sequence_length is None
        size = self.hidden_size
        if not (usual and size % LANES == 0 and _tuned(inputs, self.weight_hh_l0, rank=3)):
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


def activate(x: Tensor, act: Activation) -> Tensor:
    """Apply an activation by name, in a form that exports correctly."""
    if act == "leaky_relu":
        return paddle.maximum(x, norm.LEAK * x)  # Paddle exports its own with the wrong slope
    return x if act is None else getattr(F, act)(x)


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
