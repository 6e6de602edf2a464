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
def _narrow(task, _: Floats, x: Floats, y: Floats, size):
    for i in range(task * _SPAN, min(size, (task + 1) * _SPAN), 2 * LANES):
        both = narrowed(take(x + i, size - i, 0), take(x + (i + LANES), size - i - LANES, 0))
        put(y + i // 2, (size - i + 1) // 2, both)


def _factor(x: Tensor, half: bool) -> Tensor:
    """If `half`, the values in bfloat16, two to each float32 of a flat tensor."""
    if not half:
        return x
    size = math.prod(x.shape)
    _narrow(ceil_div(size, _SPAN), x, y := empty([ceil_div(size, 2)]), size)
    return y


class Linear(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        (ins, outs), rows = weight.shape, math.prod(x.shape[:-1])
        half = in_bfloat16() and min(rows, ins, outs) >= 32
        ctx.sizes, ctx.wanted = (x.shape, rows, ins, outs, half), wanted(x, weight, bias)
        factors = _factor(x, half), _factor(weight, half)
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
        dy, dx, dw = dy.contiguous(), None, None
        db = add_up(dy, [outs]) if any(ctx.wanted[2:]) else None
        dy = _factor(dy, half)
        if ctx.wanted[1]:
            dw = multiply(empty([ins, outs]), x, dy, (ins, outs, rows), (True, False), half)
        del x
        if ctx.wanted[0]:
            dx = multiply(empty(shape), dy, weight, (rows, ins, outs), (False, True), half)
        return gradients(ctx.wanted, dx, dw, db)
