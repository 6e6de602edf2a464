"""The layers. Each decides, call by call, between its tuned path and Paddle's operator.

Export must run that decision as plain Python: Paddle's source rewriting breaks the nested returns.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import paddle
from paddle import Tensor, nn
from paddle.jit import not_to_static

from taskkit_plugins.vision.fast import (
    activation,
    conv,
    linear,
    native,
    norm,
    recurrent,
    resample,
)
from taskkit_plugins.vision.fast.arguments import as_pair, tunable
from taskkit_plugins.vision.fast.functions import Activation, activate
from taskkit_plugins.vision.fast.onednn import Geometry, Shape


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
        elif pair := as_pair(padding):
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
        if usual and tunable(x, weight, bias):
            settings = tuple(self._stride), padding, tuple(self._dilation), self._groups
            if g := _geometry(tuple(x.shape), tuple(weight.shape), *settings, native.in_bfloat16()):
                return conv.Convolution.apply(x.contiguous(), weight.contiguous(), bias, g)
        return super().forward(x)


class Conv2DTranspose(nn.Conv2DTranspose):
    """`paddle.nn.Conv2DTranspose`."""

    @not_to_static
    def forward(self, x: Tensor, output_size: Any = None) -> Tensor:
        weight, bias, padding = self.weight, self.bias, as_pair(self._padding)
        usual = self._data_format == "NCHW" and output_size is None and not self.output_padding
        if usual and padding and tunable(x, weight, bias):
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
        kernel, stride = as_pair(self.ksize), as_pair(self.stride or self.ksize)
        if self.data_format == "NCHW" and not self.return_mask and kernel and stride and tunable(x):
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
        if weight is not None and bias is not None and tunable(x, weight, bias):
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
        if tunable(input, weight, bias, rank=None) and input.shape[-1] == weight.shape[0]:
            return linear.Linear.apply(input.contiguous(), weight.contiguous(), bias)
        return super().forward(input)


class LayerNorm(nn.LayerNorm):
    """`paddle.nn.LayerNorm`."""

    @not_to_static
    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        usual = weight is not None and bias is not None and len(self._normalized_shape) == 1
        if usual and tunable(input, weight, bias, rank=None) and input.shape[-1] == weight.shape[0]:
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
        if not (usual and tunable(inputs, self.weight_hh_l0, rank=3)):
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
