"""Activations and their derivatives, on their own or after a residual sum."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from functools import partial
from typing import Any

from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast import remake
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.native import Kernel, ceil_div, empty, gradients, wanted
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import above, exp, inline, put, sigmoid, take

ACTIVATIONS = (None, "relu", "hardswish", "leaky_relu", "swish", "gelu")
LEAK = 0.1
_RELU, _HARDSWISH, _LEAKY_RELU, _SWISH, _GELU = range(1, 6)
_SPAN = 1 << 15  # floats to a task


@inline
def _normal(z):
    """The normal distribution and density, to 1e-7 (Abramowitz and Stegun, 26.2.17)."""
    density = exp(z * z * -0.5) * 0.3989422804014327
    t = 1 / (1 + above(z, 0, z, 0 - z) * 0.2316419)
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (t * 1.330274429 - 1.821255978))
    )
    tail = density * t * series
    return above(z, 0, 1 - tail, tail), density


@inline
def activated(z, act):
    if act == _RELU:
        return above(0, z, 0, z)  # this way round, NaN stays NaN
    if act == _HARDSWISH:
        return z * above(z, 3, 1, above(z, -3, z * (1 / 6) + 0.5, 0))
    if act == _LEAKY_RELU:
        return above(z, 0, z, z * LEAK)
    if act == _SWISH:
        return z * sigmoid(z)
    if act == _GELU:
        return z * _normal(z)[0]
    return z


@inline
def passed_back(dy, z, act):
    if act == _RELU:
        return above(z, 0, dy, 0)
    if act == _HARDSWISH:
        return dy * above(z, 3, 1, above(z, -3, z * (1 / 3) + 0.5, 0))
    if act == _LEAKY_RELU:
        return above(z, 0, dy, dy * LEAK)
    if act == _SWISH:
        s = sigmoid(z)
        return dy * s * (1 + z * (1 - s))
    if act == _GELU:
        share, density = _normal(z)
        return dy * (share + z * density)
    return dy


@Kernel
def _forward(task, _: Floats, size, x: Floats, other: Floats, y: Floats, act, adding):
    for i in range(task * _SPAN, min(size, (task + 1) * _SPAN), LANES):
        z = take(x + i, size - i, 0)
        put(y + i, size - i, activated(z + take(other + i, size - i, 0) if adding else z, act))


@Kernel
def _backward(task, _: Floats, size, z: Floats, dy: Floats, dx: Floats, copy: Floats, act, twice):
    for i in range(task * _SPAN, min(size, (task + 1) * _SPAN), LANES):
        v = take(dy + i, size - i, 0)
        v = passed_back(v, take(z + i, size - i, 0), act) if act else v
        put(dx + i, size - i, v)
        if twice:
            put(copy + i, size - i, v)


def _spans(x: Tensor) -> tuple[int, int]:
    return ceil_div(size := math.prod(x.shape), _SPAN), size


def _evaluate(x: Tensor, act: str | None, other: Tensor | None = None) -> Tensor:
    y, adding = empty(x.shape), other is not None
    _forward(*_spans(x), x, other if adding else x, y, ACTIVATIONS.index(act), adding)
    return y


def apply(x: Tensor, act: str) -> Tensor:
    y = Activate.apply(x, None, act)
    return y if act in Activate.AFTER_SUM else remake.offer(y, partial(_evaluate, act=act), x)


class Activate(PyLayer):
    """`act(x)`, or `act(x + other)` for one of `AFTER_SUM`."""

    AFTER_SUM = None, "relu", "leaky_relu"  # their outputs tell the slope, so no sum need be kept

    @staticmethod
    def forward(ctx: Any, x: Tensor, other: Tensor | None, act: str | None) -> Tensor:
        y, ctx.act, ctx.wanted = _evaluate(x, act, other), ACTIVATIONS.index(act), wanted(x, other)
        if act:
            ctx.save_for_backward(y.detach() if act in Activate.AFTER_SUM else x)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        # Paddle adds into a gradient in place, so the two terms of a sum cannot share one.
        dy, dx, twice = dy.contiguous(), empty(dy.shape), sum(ctx.wanted) == 2
        (z,) = ctx.saved_tensor() if ctx.act else (dy,)
        other = (empty(dy.shape) if ctx.act else dy) if twice else dx
        _backward(*_spans(dy), z, dy, dx, other, ctx.act, twice and ctx.act > 0)
        return gradients(ctx.wanted, dx, other)
