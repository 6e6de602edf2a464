"""Multi-head attention. A task takes one head of one sequence, and reads it where it lies.

The weights exist only in scratch space, some queries at a time; the backward pass makes them again.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast.compiler import Floats, routine
from taskkit_plugins.vision.fast.matrix import product
from taskkit_plugins.vision.fast.native import (
    Kernel,
    ceil_div,
    empty,
    gradients,
    in_bfloat16,
    wanted,
)
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import (
    above,
    as_float,
    exp,
    float_bits,
    inline,
    largest,
    load,
    splat,
    store,
    take,
    total,
)

_WEIGHTS = 1 << 17  # floats at a time


@routine
def _softmax(row: Floats, keys, scale, bias: Floats, biased):
    """Of `row` x `scale` + `bias`, in place. The scale is positive, and the row has spare room."""
    factor, top, sums = np.float32(as_float(scale)), splat(-math.inf), splat(0)
    for i in range(0, keys, LANES):
        v = take(row + i, keys - i, -math.inf) * factor
        if biased:
            v += take(bias + i, keys - i, 0)
        store(row + i, v)
        top = above(v, top, v, top)
    peak = largest(top)
    for i in range(0, keys, LANES):
        v = exp(load(row + i) - peak)
        store(row + i, v)
        sums += v
    inverse = splat(1 / total(sums))
    for i in range(0, keys, LANES):
        store(row + i, load(row + i) * inverse)


@inline
def _pitch(keys):
    return (-(-keys // 16) | 1) * 16  # an odd number of cache lines, so that rows share no set


@Kernel
def _forward(
    task, p: Floats, q: Floats, k: Floats, v: Floats, y: Floats, kept: Floats, bias: Floats,
    dropping, biased, bias_image, bias_head, bias_row, heads, size, queries, keys, stride, block,
    scale, half,
):  # fmt: skip
    image, head, pitch, width = task // heads, task % heads, _pitch(keys), heads * size
    k, v = k + (image * keys * stride + head * size), v + (image * keys * stride + head * size)
    for start in range(0, queries, block):
        rows, first = min(block, queries - start), image * queries + start
        query, result = q + (first * stride + head * size), y + (first * width + head * size)
        product(half, rows, keys, size, query, stride, 0, k, stride, 1, p, pitch, 0)
        for row in range(rows):
            own = p + row * pitch
            at = image * bias_image + head * bias_head + (start + row) * bias_row
            _softmax(own, keys, scale, bias + at, biased)
            mask = kept + (task * queries + start + row) * keys
            for i in range(0, keys * dropping, LANES):
                store(own + i, load(own + i) * take(mask + i, keys - i, 0))
        product(half, rows, size, keys, p, pitch, 0, v, stride, 0, result, width, 0)


@Kernel
def _backward(
    task, p: Floats, q: Floats, k: Floats, v: Floats, dq: Floats, dk: Floats, dv: Floats,
    dy: Floats, kept: Floats, bias: Floats, dropping, biased, bias_image, bias_head, bias_row,
    heads, size, queries, keys, stride, block, scale, half,
):  # fmt: skip
    image, head, pitch, width = task // heads, task % heads, _pitch(keys), heads * size
    at, dp, factor = image * keys * stride + head * size, p + block * pitch, splat(as_float(scale))
    k, v, dk, dv = k + at, v + at, dk + at, dv + at
    for start in range(0, queries, block):
        rows, first = min(block, queries - start), image * queries + start
        query, gradient = first * stride + head * size, dy + (first * width + head * size)
        product(half, rows, keys, size, q + query, stride, 0, k, stride, 1, p, pitch, 0)
        product(half, rows, keys, size, gradient, width, 0, v, stride, 1, dp, pitch, 0)
        for row in range(rows):
            own, d_own, sums = p + row * pitch, dp + row * pitch, splat(0)
            at = image * bias_image + head * bias_head + (start + row) * bias_row
            _softmax(own, keys, scale, bias + at, biased)
            mask = kept + (task * queries + start + row) * keys
            for i in range(0, keys * dropping, LANES):
                store(d_own + i, load(d_own + i) * take(mask + i, keys - i, 0))
            for i in range(0, keys, LANES):
                sums += load(own + i) * take(d_own + i, keys - i, 0)
            mean = total(sums)
            for i in range(0, keys, LANES):
                store(d_own + i, load(own + i) * (take(d_own + i, keys - i, 0) - mean) * factor)
            for i in range(0, keys * dropping, LANES):
                store(own + i, load(own + i) * take(mask + i, keys - i, 0))
        product(half, keys, size, rows, p, pitch, 1, gradient, width, 0, dv, stride, start)
        product(half, keys, size, rows, dp, pitch, 1, q + query, stride, 0, dk, stride, start)
        product(half, rows, size, keys, dp, pitch, 0, k, stride, 0, dq + query, stride, 0)


def _addresses(tensors: list[Tensor]) -> list[int]:
    """Those of the queries, keys and values: three tensors, or the thirds of one's last axis."""
    if len(tensors) == 3:
        return [tensor.data_ptr() for tensor in tensors]
    return [tensors[0].data_ptr() + third * 4 * tensors[0].shape[2] // 3 for third in range(3)]


class _Attention(PyLayer):
    """`constants` are the factors of dropout and a bias of four axes, either of them None."""

    @staticmethod
    def forward(
        ctx: Any, heads: int, scale: float, constants: dict[str, Any], *sources: Tensor
    ) -> Tensor:
        (images, queries, stride), keys = sources[0].shape, sources[-1].shape[1]
        width, kept, bias = stride * len(sources) // 3, constants["kept"], constants["bias"]
        shape = [1] * 4 if bias is None else bias.shape
        strides = [math.prod(shape[axis + 1 :]) * (shape[axis] > 1) for axis in range(3)]
        block = ceil_div(queries, ceil_div(queries, max(96, _WEIGHTS // keys)))
        half = in_bfloat16() and min(queries, keys, width // heads) >= 32
        ctx.settings = (
            *(0 if tensor is None else tensor for tensor in (kept, bias)),
            *(kept is not None, bias is not None, *strides),
            *(heads, width // heads, queries, keys, stride, block, float_bits(scale), half),
        )
        ctx.tasks, ctx.scratch, ctx.wanted = images * heads, block * (keys + 32), wanted(*sources)
        ctx.save_for_backward(*sources)
        y = empty([images, queries, width])
        _forward(ctx.tasks, *_addresses([*sources]), y, *ctx.settings, scratch=ctx.scratch)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        sources = list(ctx.saved_tensor())
        results = [empty(tensor.shape) for tensor in sources]
        tensors = *_addresses(sources), *_addresses(results), dy.contiguous()
        _backward(ctx.tasks, *tensors, *ctx.settings, scratch=2 * ctx.scratch)
        return gradients(ctx.wanted, *results)


def fused(
    sources: list[Tensor], heads: int, scale: float, dropout: nn.Layer | None, bias: Tensor | None
) -> Tensor | None:
    """The result, or None for what the kernels do not take, such as a bias that is learned."""
    shape = [sources[0].shape[0], heads, sources[0].shape[1], sources[-1].shape[1]]
    dropout = None if type(dropout) is nn.Identity else dropout
    if scale <= 0 or not (dropout is None or type(dropout) is nn.Dropout):
        return None
    if bias is not None:
        own = [1] * (4 - bias.ndim) + list(bias.shape)
        fits = own[3:] == shape[3:] and all(n in (1, m) for n, m in zip(own, shape, strict=True))
        if not (fits and bias.stop_gradient):
            return None
        bias = bias.contiguous().reshape(own)
    kept = None
    if (
        dropout is not None
        and dropout.p
        and (dropout.training or dropout.mode != "upscale_in_train")
    ):
        kept = dropout(paddle.ones(shape, "float32"))
    constants = {"kept": kept, "bias": bias}
    return _Attention.apply(heads, scale, constants, *(tensor.contiguous() for tensor in sources))
