"""Operations with one number per plane, which Paddle would do by slow broadcasting."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from collections.abc import Sequence
from typing import Any

from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.native import Kernel, Space, ceil_div, empty, wanted
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import put, splat, take, total

_SCALE, _SHIFT, _FILL = range(3)
_STRETCH = 1024  # floats


def in_runs(x: Tensor) -> tuple[int, int, int]:
    """The number of tasks, of planes in all, and of planes to a task worth handing out."""
    images, channels, height, width = x.shape
    run = ceil_div(1 << 14, height * width)
    return ceil_div(images * channels, run), images * channels, run


@Kernel
def _apply(task, _: Floats, planes, run, x: Floats, values: Floats, y: Floats, size, period, how):
    for plane in range(task * run, min(planes, (task + 1) * run)):
        value, source, target = splat(values[plane % period]), x + plane * size, y + plane * size
        for i in range(0, size, LANES):
            if how == _FILL:
                put(target + i, size - i, value / size)
            else:
                v = take(source + i, size - i, 0)
                put(target + i, size - i, v * value if how == _SCALE else v + value)


@Kernel
def _reduce(
    task, _: Floats, planes, run, a: Floats, b: Floats, sums: Floats, size, product, divisor
):
    for plane in range(task * run, min(planes, (task + 1) * run)):
        result = 0.0
        for start in range(0, size, _STRETCH):  # short float32 sums, added up in float64
            part = splat(0)
            for i in range(start, min(size, start + _STRETCH), LANES):
                v = take(a + (plane * size + i), size - i, 0)
                part += v * take(b + (plane * size + i), size - i, 0) if product else v
            result += total(part)
        sums[plane] = result / divisor


def _each_plane(x: Tensor, values: Tensor, y: Tensor, how: int) -> Tensor:
    size = y.shape[2] * y.shape[3]
    _apply(*in_runs(y), x, values, y, size, int(values.size), how)
    return y


def sums(a: Tensor, b: Tensor | None = None, divisor: int = 1) -> Tensor:
    """Add up each plane of `a`, or of `a * b`."""
    images, channels, height, width = a.shape
    y = empty([images, channels, 1, 1])
    _reduce(*in_runs(a), a, a if b is None else b, y, height * width, b is not None, divisor)
    return y


def means(x: Tensor) -> Tensor:
    return sums(x, divisor=x.shape[2] * x.shape[3])


def scaled(x: Tensor, gate: Tensor) -> Tensor:
    return _each_plane(x, gate, empty(x.shape), _SCALE)


@Kernel
def _add_rows(task, sums: Floats, x: Floats, y: Floats, rows, size, columns):
    """Given `columns`, the result is a matrix with that many, and is stored transposed."""
    start = task * _STRETCH
    count = min(_STRETCH, size - start)
    for row in range(rows):
        for i in range(0, count, LANES):
            v = take(x + (row * size + start + i), count - i, 0)
            put(sums + i, LANES, v + take(sums + i, LANES, 0) if row else v)
    if columns:
        row, column, height = start // columns, start % columns, size // columns
        for i in range(count):
            y[column * height + row] = sums[i]
            row, column = (row + 1, 0) if column + 1 == columns else (row, column + 1)
    else:
        for i in range(0, count, LANES):
            put(y + (start + i), count - i, take(sums + i, LANES, 0))


def add_up(parts: Tensor | Space, shape: Sequence[int] = (), swapped: bool = False) -> Tensor:
    """The sum over the first axis, or of all the pieces of a `shape`.

    `swapped` exchanges the result's two axes, where any after them have a length of 1.
    """
    shape = shape or parts.shape[1:]
    size, y = math.prod(shape), empty([shape[1], shape[0], *shape[2:]] if swapped else shape)
    rows = math.prod(parts.shape) // size
    _add_rows(
        ceil_div(size, _STRETCH), parts, y, rows, size, swapped and shape[1], scratch=_STRETCH
    )
    return y


def add_bias(y: Tensor, bias: Tensor) -> None:
    _each_plane(y, bias, y, _SHIFT)


def bias_gradient(dy: Tensor) -> Tensor:
    return add_up(sums(dy), dy.shape[1:2])


class GlobalPool(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.shape = x.shape
        return means(x)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        dx = empty(ctx.shape)
        return _each_plane(dx, dy.contiguous(), dx, _FILL)


class ScaleChannels(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor) -> Tensor:
        ctx.save_for_backward(x, gate)
        ctx.wanted = wanted(x, gate)
        return scaled(x, gate)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (x, gate), dy = ctx.saved_tensor(), dy.contiguous()
        dx = scaled(dy, gate) if ctx.wanted[0] else None
        return dx, sums(dy, x) if ctx.wanted[1] else None
