"""Batch normalisation fused with its activation, and layer normalisation.

A task takes a few channels, or rows, through both passes while they are in cache. Only the input
is kept for the backward pass, which works the activation out again.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from typing import Any

import numpy as np
from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast import remake
from taskkit_plugins.vision.fast.activation import ACTIVATIONS, activated, passed_back
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.native import Kernel, Space, ceil_div, empty, gradients, wanted
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import (
    as_doubles,
    as_float,
    clear,
    float_bits,
    prefetch,
    put,
    splat,
    take,
    total,
)

_STRETCH = 1024  # floats summed in float32 before the sum moves to float64
_STORED, _BATCH, _USED = range(3)  # whose statistics: `_USED` repeats an earlier call


@Kernel
def _forward(
    task, scratch: Floats, x: Floats, y: Floats, weight: Floats, bias: Floats, used: Floats,
    means: Floats, variances: Floats, momentum, epsilon, images, channels, size, run, act, source,
):  # fmt: skip
    first, end, pitch = task * run, min(channels, (task + 1) * run), channels * size
    sums, ahead = as_doubles(scratch) + -2 * first, pitch if run * size <= _STRETCH else _STRETCH
    clear(scratch, 4 * run)
    learning = source == _BATCH
    # First a rough mean to measure from, lest a large one swamp the variance.
    for c in range(first, end if learning else 0):
        p = x + c * size
        used[2 * c] = (p[0] + p[size // 2] + p[(images - 1) * pitch + size // 3]) / 3
    for image in range(images * learning):
        for c in range(first, end):
            at, origin = image * pitch + c * size, splat(used[2 * c])
            for start in range(0, size, _STRETCH):
                a = b = splat(0)
                for i in range(start, min(size, start + _STRETCH), LANES):
                    prefetch(x + (at + i + ahead))
                    v = take(x + (at + i), size - i, origin) - origin
                    a += v
                    b += v * v
                sums[2 * c] += total(a)
                sums[2 * c + 1] += total(b)
    for c in range(first, 0 if source == _USED else end):
        mean, variance, keep = float(means[c]), float(variances[c]), as_float(momentum)
        if learning:
            offset = sums[2 * c] / (images * size)
            mean = used[2 * c] + offset
            variance = abs(sums[2 * c + 1] / (images * size) - offset**2)
            means[c] = keep * means[c] + (1 - keep) * mean
            variances[c] = keep * variances[c] + (1 - keep) * variance
        used[2 * c], used[2 * c + 1] = mean, 1 / math.sqrt(variance + as_float(epsilon))
    for image in range(images):
        for c in range(first, end):
            centre, scale, shift = used[2 * c], weight[c] * used[2 * c + 1], bias[c]
            at = image * pitch + c * size
            for i in range(0, size, LANES):
                j, rest = at + i, size - i
                prefetch(y + (j + ahead))
                put(y + j, rest, activated((take(x + j, rest, 0) - centre) * scale + shift, act))


@Kernel
def _backward(
    task, scratch: Floats, x: Floats, dy: Floats, dx: Floats, weight: Floats, bias: Floats,
    used: Floats, d_weight: Floats, d_bias: Floats, images, channels, size, run, act, learning,
):  # fmt: skip
    first, end, pitch = task * run, min(channels, (task + 1) * run), channels * size
    sums, ahead = as_doubles(scratch) + -2 * first, pitch if run * size <= _STRETCH else _STRETCH
    clear(scratch, 4 * run)
    for image in range(images):
        for c in range(first, end):
            centre, scale, shift = used[2 * c], weight[c] * used[2 * c + 1], bias[c]
            at = image * pitch + c * size
            for start in range(0, size, _STRETCH):
                a = b = splat(0)
                for i in range(start, min(size, start + _STRETCH), LANES):
                    prefetch(x + (at + i + ahead)), prefetch(dy + (at + i + ahead))
                    v = take(x + (at + i), size - i, 0) - centre
                    dz = passed_back(take(dy + (at + i), size - i, 0), v * scale + shift, act)
                    a += dz
                    b += dz * v
                sums[2 * c] += total(a)
                sums[2 * c + 1] += total(b)
    for c in range(first, end):
        d_bias[c], d_weight[c] = sums[2 * c], sums[2 * c + 1] * used[2 * c + 1]
    share = np.float32(learning / (images * size))  # stored statistics pass no gradient on
    for image in range(images):
        for c in range(first, end):
            centre, scale, shift = used[2 * c], weight[c] * used[2 * c + 1], bias[c]
            offset, slope = d_bias[c] * share, d_weight[c] * used[2 * c + 1] * share
            at = image * pitch + c * size
            for i in range(0, size, LANES):
                prefetch(dx + (at + i + ahead))
                v = take(x + (at + i), size - i, 0) - centre
                dz = passed_back(take(dy + (at + i), size - i, 0), v * scale + shift, act)
                put(dx + (at + i), size - i, (dz - offset - v * slope) * scale)


def batch_norm(x: Tensor, weight: Tensor, bias: Tensor, layer: Any, learning: bool) -> Tensor:
    images, channels, height, width = x.shape
    # Small planes are taken several at a time, as memory is read fastest in long runs.
    run = max(1, min(_STRETCH // (height * width), channels // 8))
    sizes = images, channels, height * width, run, ACTIVATIONS.index(layer.act)
    used = Space([channels, 2])  # the mean and 1 / deviation
    settings = layer._mean, layer._variance, float_bits(layer._momentum), float_bits(layer._epsilon)

    def normalise(x: Tensor, weight: Tensor, bias: Tensor, source: int = _USED) -> Tensor:
        y, tasks = empty(x.shape), ceil_div(channels, run)
        _forward(tasks, x, y, weight, bias, used, *settings, *sizes, source, scratch=4 * run)
        return y

    y = BatchNorm.apply(x, weight, bias, normalise, used, (*sizes, learning))
    return remake.offer(y, normalise, x, weight, bias) if layer.act else y


class BatchNorm(PyLayer):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, normalise: Any, used: Space, sizes: Any
    ) -> Tensor:
        ctx.used, ctx.sizes, ctx.wanted = used, sizes, wanted(x, weight, bias)
        ctx.save_for_backward(x, weight, bias)
        return normalise(x, weight, bias, _BATCH if sizes[-1] else _STORED)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight, bias), (_, channels, _, run, _, _) = ctx.saved_tensor(), ctx.sizes
        dx, d_weight, d_bias = empty(x.shape), empty([channels]), empty([channels])
        tensors = x, dy.contiguous(), dx, weight, bias, ctx.used, d_weight, d_bias
        _backward(ceil_div(channels, run), *tensors, *ctx.sizes, scratch=4 * run)
        return gradients(ctx.wanted, dx, d_weight, d_bias)


@Kernel
def _rows_forward(
    task, _: Floats, x: Floats, y: Floats, weight: Floats, bias: Floats, used: Floats, epsilon,
    rows, size, run,
):  # fmt: skip
    for row in range(task * run, min(rows, (task + 1) * run)):
        source, a, b = x + row * size, splat(0), splat(0)
        for i in range(0, size, LANES):
            a += take(source + i, size - i, 0)
        mean = np.float32(total(a) / size)
        for i in range(0, size, LANES):
            v = take(source + i, size - i, mean) - mean
            b += v * v
        inverse = np.float32(1 / math.sqrt(total(b) / size + as_float(epsilon)))
        used[2 * row], used[2 * row + 1] = mean, inverse
        for i in range(0, size, LANES):
            v = (take(source + i, size - i, 0) - mean) * inverse
            v = v * take(weight + i, size - i, 0) + take(bias + i, size - i, 0)
            put(y + (row * size + i), size - i, v)


@Kernel
def _rows_backward(
    task, _: Floats, x: Floats, dy: Floats, dx: Floats, weight: Floats, used: Floats,
    d_weight: Floats, d_bias: Floats, rows, size, run,
):  # fmt: skip
    d_weight, d_bias = d_weight + task * size, d_bias + task * size
    clear(d_weight, size), clear(d_bias, size)
    for row in range(task * run, min(rows, (task + 1) * run)):
        mean, inverse, at = used[2 * row], used[2 * row + 1], row * size
        a = b = splat(0)
        for i in range(0, size, LANES):
            rest = size - i
            v, g = (take(x + (at + i), rest, 0) - mean) * inverse, take(dy + (at + i), rest, 0)
            put(d_weight + i, rest, take(d_weight + i, rest, 0) + g * v)
            put(d_bias + i, rest, take(d_bias + i, rest, 0) + g)
            g = g * take(weight + i, rest, 0)
            a, b = a + g, b + g * v
        offset, slope = splat(total(a) / size), splat(total(b) / size)
        for i in range(0, size, LANES):
            v = (take(x + (at + i), size - i, 0) - mean) * inverse
            g = take(dy + (at + i), size - i, 0) * take(weight + i, size - i, 0)
            put(dx + (at + i), size - i, (g - offset - v * slope) * inverse)


class LayerNorm(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        size = weight.shape[0]
        rows, run = math.prod(x.shape) // size, max(16, (1 << 15) // size)
        y, ctx.used = empty(x.shape), Space([rows, 2])
        ctx.tasks, ctx.sizes = ceil_div(rows, run), (rows, size, run)
        ctx.wanted = wanted(x, weight, bias)
        ctx.save_for_backward(x, weight)
        _rows_forward(ctx.tasks, x, y, weight, bias, ctx.used, float_bits(epsilon), *ctx.sizes)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensor()
        dx, parts = empty(x.shape), [Space([ctx.tasks, *weight.shape]) for _ in range(2)]
        _rows_backward(ctx.tasks, x, dy.contiguous(), dx, weight, ctx.used, *parts, *ctx.sizes)
        return gradients(ctx.wanted, dx, *map(add_up, parts))
