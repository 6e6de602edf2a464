"""The recurrence of one LSTM layer. A task takes a few sequences through time in one direction."""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit import runtime
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.matrix import gemm
from taskkit_plugins.vision.fast.native import Kernel, ceil_div, empty, gradients, wanted
from taskkit_plugins.vision.fast.planes import add_up
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import clear, inline, put, sigmoid, splat, take


@inline
def _tanh(x):
    return 2 * sigmoid(2 * x) - 1


@Kernel
def _forward(
    task, _: Floats, inputs: Floats, w: Floats, bias: Floats, gates: Floats, cells: Floats,
    y: Floats, last: Floats, batch, steps, ways, size, parts,
):  # fmt: skip
    way, part = task // parts, task % parts
    first, end = part * batch // parts, (part + 1) * batch // parts
    pitch, back = steps * ways * size, (1 if way else -1) * ways * size
    for step in range(steps):
        now = ((steps - 1 - step if way else step) * ways + way) * size
        for at in range(first * pitch + now, end * pitch, pitch):
            for j in range(0, 4 * size, LANES):
                rest = 4 * size - j
                v = take(inputs + (4 * at + j), rest, 0) + take(
                    bias + (4 * way * size + j), rest, 0
                )
                put(gates + (4 * at + j), rest, v)
        if step:
            at, weights = first * pitch + now, w + way * 4 * size * size
            before, target = y + (at + back), gates + 4 * at
            gemm(end - first, 4 * size, size, before, pitch, 0, weights, size, 1, target,
                 4 * pitch, True)  # fmt: skip
        for row in range(first, end):
            at = row * pitch + now
            for j in range(0, size, LANES):
                p, n = gates + (4 * at + j), size - j
                write, keep = sigmoid(take(p, n, 0)), sigmoid(take(p + size, n, 0))
                new, read = _tanh(take(p + 2 * size, n, 0)), sigmoid(take(p + 3 * size, n, 0))
                put(p, n, write)
                put(p + size, n, keep)
                put(p + 2 * size, n, new)
                put(p + 3 * size, n, read)
                cell = write * new + keep * (
                    take(cells + (at + back + j), n, 0) if step else splat(0)
                )
                put(cells + (at + j), n, cell)
                put(last + ((way * batch + row) * size + j), n, cell)
                put(y + (at + j), n, read * _tanh(cell))


@Kernel
def _backward(
    task, scratch: Floats, w: Floats, gates: Floats, cells: Floats, dy: Floats, d_last: Floats,
    d_gates: Floats, batch, steps, ways, size, parts,
):  # fmt: skip
    way, part = task // parts, task % parts
    first, end = part * batch // parts, (part + 1) * batch // parts
    pitch, back = steps * ways * size, (1 if way else -1) * ways * size
    d_hidden, d_cells = scratch, scratch + batch * size
    clear(d_hidden, (end - first) * size)
    for i in range((end - first) * size):
        d_cells[i] = d_last[(way * batch + first) * size + i]
    for step in range(steps - 1, -1, -1):
        now = ((steps - 1 - step if way else step) * ways + way) * size
        for row in range(first, end):
            at = row * pitch + now
            for j in range(0, size, LANES):
                n = size - j
                p, q, i = gates + (4 * at + j), d_gates + (4 * at + j), (row - first) * size + j
                write, keep = take(p, n, 0), take(p + size, n, 0)
                new, read = take(p + 2 * size, n, 0), take(p + 3 * size, n, 0)
                shown = _tanh(take(cells + (at + j), n, 0))
                before = take(cells + (at + back + j), n, 0) if step else splat(0)
                dh = take(dy + (at + j), n, 0) + take(d_hidden + i, n, 0)
                dc = take(d_cells + i, n, 0) + dh * read * (1 - shown * shown)
                put(q, n, dc * new * write * (1 - write))
                put(q + size, n, dc * before * keep * (1 - keep))
                put(q + 2 * size, n, dc * write * (1 - new * new))
                put(q + 3 * size, n, dh * shown * read * (1 - read))
                put(d_cells + i, n, dc * keep)
        source, weights = d_gates + 4 * (first * pitch + now), w + way * 4 * size * size
        gemm(end - first, size, 4 * size, source, 4 * pitch, 0, weights, size, 0, d_hidden, size, 0)


@Kernel
def _weight_gradient(
    task, _: Floats, y: Floats, d_gates: Floats, dw: Floats, batch, steps, ways, size, parts
):
    """Sums each step's gates against the output of the step before it."""
    way, part = task // parts, task % parts
    first, end = part * batch // parts, (part + 1) * batch // parts
    pitch, back = steps * ways * size, (1 if way else -1) * ways * size
    target = dw + (part * ways + way) * 4 * size * size
    clear(target, 4 * size * size)
    for step in range(1, steps):
        at = first * pitch + ((steps - 1 - step if way else step) * ways + way) * size
        a, b = d_gates + 4 * at, y + (at + back)
        gemm(4 * size, size, end - first, a, 4 * pitch, 1, b, pitch, 0, target, size, True)


class Recurrence(PyLayer):
    """From projected inputs [batch, steps, ways * 4 * size] to the outputs and the last cells.

    The second way runs backwards in time.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        (batch, steps, width), size = inputs.shape, weight.shape[1]
        ways = width // (4 * size)
        parts = min(batch, ceil_div(runtime.threads(), ways))
        ctx.tasks, ctx.sizes = ways * parts, (batch, steps, ways, size, parts)
        gates, last = empty(inputs.shape), empty([ways, batch, size])
        cells, y = empty([batch, steps, ways * size]), empty([batch, steps, ways * size])
        _forward(ctx.tasks, inputs, weight, bias, gates, cells, y, last, *ctx.sizes)
        ctx.save_for_backward(weight, gates, cells, y.detach())
        ctx.wanted = wanted(inputs, weight, bias)
        return y, last

    @staticmethod
    def backward(ctx: Any, dy: Tensor, d_last: Tensor) -> tuple[Tensor | None, ...]:
        weight, gates, cells, y = ctx.saved_tensor()
        batch, _, _, size, parts = ctx.sizes
        d_gates, dw = empty(gates.shape), empty([parts, *weight.shape])
        tensors = weight, gates, cells, dy.contiguous(), d_last.contiguous(), d_gates
        _backward(ctx.tasks, *tensors, *ctx.sizes, scratch=2 * batch * size)
        _weight_gradient(ctx.tasks, y, d_gates, dw, *ctx.sizes)
        return gradients(ctx.wanted, d_gates, add_up(dw), add_up(d_gates, d_gates.shape[2:]))
