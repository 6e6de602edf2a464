"""Batch normalisation fused with its activation.

A task takes one channel through both passes while it is in cache. Only the input is kept for the
backward pass, which works the activation out again.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from typing import Any

import numpy as np
from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast.native import Floats, Kernel, empty
from taskkit_plugins.vision.fast.simd import LANES, above, inline, put, sigmoid, splat, take, total

ACTIVATIONS = (None, "relu", "hardswish", "leaky_relu", "swish")
LEAK = 0.1
_RELU, _HARDSWISH, _LEAKY_RELU, _SWISH = range(1, 5)
_STRETCH = 1024  # floats summed in float32 before the sum moves to float64


@inline
def _activate(z, act):
    if act == _RELU:
        return above(0, z, 0, z)  # this way round, NaN stays NaN
    if act == _HARDSWISH:
        return z * above(z, 3, 1, above(z, -3, z * (1 / 6) + 0.5, 0))
    if act == _LEAKY_RELU:
        return above(z, 0, z, z * LEAK)
    if act == _SWISH:
        return z * sigmoid(z)
    return z


@inline
def _pass_back(dy, z, act):
    if act == _RELU:
        return above(z, 0, dy, 0)
    if act == _HARDSWISH:
        return dy * above(z, 3, 1, above(z, -3, z * (1 / 3) + 0.5, 0))
    if act == _LEAKY_RELU:
        return above(z, 0, dy, dy * LEAK)
    if act == _SWISH:
        s = sigmoid(z)
        return dy * s * (1 + z * (1 - s))
    return dy


@inline
def _moments(x, images, pitch, size):
    # Measured from a rough mean, so that a large one does not swamp the variance.
    origin = np.float32((x[0] + x[size // 2] + x[(images - 1) * pitch + size // 3]) / 3)
    first = second = 0.0
    for image in range(images):
        for start in range(0, size, _STRETCH):
            a = b = splat(0)
            for i in range(start, min(size, start + _STRETCH), LANES):
                v = take(x + (image * pitch + i), size - i, origin) - origin
                a += v
                b += v * v
            first += total(a)
            second += total(b)
    offset = first / (images * size)
    return origin + offset, abs(second / (images * size) - offset * offset)


@Kernel
def _forward(
    c, _: Floats, x: Floats, y: Floats, weight: Floats, bias: Floats, means: Floats,
    variances: Floats, used: Floats, settings: Floats, images, channels, size, act, learning,
):  # fmt: skip
    momentum, epsilon, pitch = settings[0], settings[1], channels * size
    mean, variance = float(means[c]), float(variances[c])
    if learning:
        mean, variance = _moments(x + c * size, images, pitch, size)
        means[c] = momentum * means[c] + (1 - momentum) * mean
        variances[c] = momentum * variances[c] + (1 - momentum) * variance
    used[2 * c], used[2 * c + 1] = mean, 1 / math.sqrt(variance + epsilon)
    centre, scale, shift = splat(used[2 * c]), splat(weight[c] * used[2 * c + 1]), splat(bias[c])
    for image in range(images):
        source, target = x + (image * pitch + c * size), y + (image * pitch + c * size)
        for i in range(0, size, LANES):
            z = (take(source + i, size - i, 0) - centre) * scale + shift
            put(target + i, size - i, _activate(z, act))


@Kernel
def _backward(
    c, _: Floats, x: Floats, dy: Floats, dx: Floats, weight: Floats, bias: Floats, used: Floats,
    d_weight: Floats, d_bias: Floats, images, channels, size, act, learning,
):  # fmt: skip
    inverse = used[2 * c + 1]
    centre, scale, shift = splat(used[2 * c]), splat(weight[c] * inverse), splat(bias[c])
    plain = weighted = 0.0
    for image in range(images):
        at = (image * channels + c) * size
        for start in range(0, size, _STRETCH):
            a = b = splat(0)
            for i in range(start, min(size, start + _STRETCH), LANES):
                v = take(x + (at + i), size - i, 0) - centre
                dz = _pass_back(take(dy + (at + i), size - i, 0), v * scale + shift, act)
                a += dz
                b += dz * v
            plain += total(a)
            weighted += total(b)
    d_bias[c], d_weight[c] = plain, weighted * inverse
    share = learning / (images * size)  # stored statistics pass no gradient on
    offset, slope = splat(plain * share), splat(weighted * inverse * inverse * share)
    for image in range(images):
        at = (image * channels + c) * size
        for i in range(0, size, LANES):
            v = take(x + (at + i), size - i, 0) - centre
            dz = _pass_back(take(dy + (at + i), size - i, 0), v * scale + shift, act)
            put(dx + (at + i), size - i, (dz - offset - v * slope) * scale)


class BatchNorm(PyLayer):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, layer: Any, learning: bool
    ) -> Tensor:
        images, channels, height, width = shape = x.shape
        y, ctx.used = empty(shape), empty([channels, 2])  # the mean and 1 / deviation
        ctx.sizes = images, channels, height * width, ACTIVATIONS.index(layer.act), learning
        ctx.wanted = [not tensor.stop_gradient for tensor in (x, weight, bias)]
        ctx.save_for_backward(x, weight, bias)
        settings = np.array([layer._momentum, layer._epsilon], np.float32)
        statistics = layer._mean, layer._variance, ctx.used
        _forward(channels, x, y, weight, bias, *statistics, settings.ctypes.data, *ctx.sizes)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias = ctx.saved_tensor()
        dx, d_weight, d_bias = results = empty(x.shape), empty(weight.shape), empty(bias.shape)
        tensors = x, dy.contiguous(), dx, weight, bias, ctx.used, d_weight, d_bias
        _backward(x.shape[1], *tensors, *ctx.sizes)
        return tuple(r if wanted else None for r, wanted in zip(results, ctx.wanted, strict=True))
