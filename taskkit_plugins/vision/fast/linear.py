"""The fully connected layer, on oneDNN's matrix products."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from typing import Any

from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast import remake
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.native import (
    Kernel,
    Space,
    ceil_div,
    empty,
    gradients,
    in_bfloat16,
    wanted,
)
from taskkit_plugins.vision.fast.onednn import multiply
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import narrowed, put, take

_SPAN = 1 << 16  # floats to a task


@Kernel
def _add_to_rows(task, _: Floats, y: Floats, bias: Floats, rows, size, run):
    for row in range(task * run, min(rows, (task + 1) * run)):
        for i in range(0, size, LANES):
            place, rest = y + (row * size + i), size - i
            put(place, rest, take(place, rest, 0) + take(bias + i, rest, 0))


@Kernel
def _read_rows(task, _: Floats, x: Floats, y: Floats, sums: Floats, rows, size, run, summing, half):
    """Sum an even number of rows, and round them into `y` while they are in cache."""
    start, end = task * run * size, min(rows, (task + 1) * run) * size
    for first in range(start, end * summing, size):
        for i in range(0, size, LANES):
            place, v = sums + (task * size + i), take(x + (first + i), size - i, 0)
            put(place, size - i, v + take(place, size - i, 0) if first > start else v)
    if half:
        for i in range(start, end, 2 * LANES):
            both = narrowed(take(x + i, end - i, 0), take(x + (i + LANES), end - i - LANES, 0))
            put(y + i // 2, (end - i + 1) // 2, both)


def _factor(x: Tensor, half: bool, summing: bool = False) -> tuple[Tensor, Tensor | None]:
    """`x`, or if `half` its values in bfloat16, two to a float; and perhaps the sum of its rows."""
    if not (half or summing):
        return x, None
    size = x.shape[-1]
    rows, run = math.prod(x.shape) // size, 2 * max(8, _SPAN // (2 * size))
    y, sums = empty([ceil_div(rows * size, 2)]) if half else x, Space([ceil_div(rows, run), size])
    _read_rows(sums.shape[0], x, y, sums, rows, size, run, summing, half)
    return y, add_up(sums) if summing else None


class Linear(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        (ins, outs), rows = weight.shape, math.prod(x.shape[:-1])
        half = in_bfloat16() and min(rows, ins, outs) >= 32
        ctx.sizes, ctx.wanted = (x.shape, rows, ins, outs, half), wanted(x, weight, bias)
        factors = _factor(x, half)[0], _factor(weight, half)[0]
        remake.keep(ctx, *factors, worthwhile=min(ins, outs) >= 128)
        y = empty([*x.shape[:-1], outs])
        multiply(y, *factors, (rows, outs, ins), (False, False), half, bias if half else None)
        if bias is not None and not half:
            run = ceil_div(_SPAN, outs)
            _add_to_rows(ceil_div(rows, run), y, bias, rows, outs, run)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (shape, rows, ins, outs, half) = remake.kept(ctx), ctx.sizes
        dy, db = _factor(dy.contiguous(), half, summing=any(ctx.wanted[2:]))
        dx = dw = None
        if ctx.wanted[1]:
            dw = multiply(empty([ins, outs]), x, dy, (ins, outs, rows), (True, False), half)
        del x
        if ctx.wanted[0]:
            dx = multiply(empty(shape), dy, weight, (rows, ins, outs), (False, True), half)
        return gradients(ctx.wanted, dx, dw, db)
