"""The two losses that begin with a softmax over many classes: cross-entropy and CTC.

Neither stores the probabilities. The backward pass makes them again, straight into the gradient.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

import math
from typing import Any

import numpy as np
from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast.compiler import Floats, Ints, routine
from taskkit_plugins.vision.fast.native import Kernel, ceil_div, empty
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import (
    above,
    as_doubles,
    as_float,
    exp,
    float_bits,
    inline,
    largest,
    put,
    splat,
    take,
    total,
)


@routine
def _measure(x: Floats, size, used: Floats):
    """Of a row: its largest value, the log of the sum of e^(x - that), and its mean less that."""
    top, sums, plain = splat(-math.inf), splat(0), splat(0)
    for i in range(0, size, LANES):
        v = take(x + i, size - i, -math.inf)
        top = above(v, top, v, top)
    peak = largest(top)
    for i in range(0, size, LANES):
        sums += exp(take(x + i, size - i, -math.inf) - peak)
        plain += take(x + i, size - i, peak) - peak
    used[0], used[1], used[2] = peak, math.log(total(sums)), total(plain) / size


@routine
def _spread(x: Floats, size, used: Floats, weight: Floats, less: Floats, dx: Floats):
    """`weight` x (each probability - `less`)."""
    peak, logarithm, factor, offset = used[0], used[1], weight[0], less[0]
    for i in range(0, size, LANES):
        put(
            dx + i,
            size - i,
            (exp(take(x + i, size - i, peak) - peak - logarithm) - offset) * factor,
        )


@inline
def _log_chance(x, used, label):
    return float(x[label]) - used[0] - used[1]


@Kernel
def _entropy(
    task, _: Floats, x: Floats, labels: Ints, used: Floats, losses: Floats, smoothing, rows, size,
    run,
):  # fmt: skip
    share = as_float(smoothing)
    for row in range(task * run, min(rows, (task + 1) * run)):
        own = used + 3 * row
        _measure(x + row * size, size, own)
        loss = (share - 1) * _log_chance(x + row * size, own, labels[row])
        losses[row] = loss + share * (own[1] - own[2]) if share else loss


@Kernel
def _entropy_back(
    task, less: Floats, x: Floats, labels: Ints, used: Floats, dy: Floats, dx: Floats, smoothing,
    rows, size, run,
):  # fmt: skip
    less[0] = as_float(smoothing) / size
    for row in range(task * run, min(rows, (task + 1) * run)):
        _spread(x + row * size, size, used + 3 * row, dy + row, less, dx + row * size)
        dx[row * size + labels[row]] -= (1 - as_float(smoothing)) * dy[row]


class CrossEntropy(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, labels: np.ndarray, smoothing: float) -> Tensor:
        rows, size, run = labels.size, x.shape[-1], ceil_div(1 << 14, x.shape[-1])
        ctx.tasks, ctx.sizes = ceil_div(rows, run), (float_bits(smoothing), rows, size, run)
        losses, ctx.used, ctx.labels = empty(labels.shape), empty([rows, 3]), labels
        ctx.save_for_backward(x)
        _entropy(ctx.tasks, x, labels.ctypes.data, ctx.used, losses, *ctx.sizes)
        return losses

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        (x,) = ctx.saved_tensor()
        dx = empty(x.shape)
        tensors = x, ctx.labels.ctypes.data, ctx.used, dy.contiguous(), dx
        _entropy_back(ctx.tasks, *tensors, *ctx.sizes, scratch=1)
        return dx


@inline
def _log_add(a, b):
    if a == -math.inf or b == -math.inf:
        return b if a == -math.inf else a
    return max(a, b) + math.log(1 + math.exp(-abs(a - b)))


@inline
def _symbol(label, state):
    """The states are the label's characters, with a blank before, between and after them."""
    return label[state // 2] if state % 2 else 0


@routine
def _paths(x: Floats, used: Floats, label: Ints, steps, size, states, backwards, space: Floats):
    """[step, state]: the log of the chance of the paths from one end, up to and with that step."""
    table, way = as_doubles(space), -1 if backwards else 1
    for count in range(steps):
        step = steps - 1 - count if backwards else count
        before = table + (step - way) * states
        for place in range(states):
            state = states - 1 - place if backwards else place
            symbol, chance = _symbol(label, state), 0.0 if place < 2 else -math.inf
            if count:
                chance = _log_add(before[state], before[state - way] if place else -math.inf)
                if place > 1 and symbol != _symbol(label, state - 2 * way):
                    chance = _log_add(chance, before[state - 2 * way])
            chance += _log_chance(x + step * size, used + 3 * step, symbol)
            table[step * states + state] = chance


@inline
def _at_the_end(table, steps, states):
    last = table + (steps * states - 1)
    return _log_add(last[0], last[-1] if states > 1 else -math.inf)


@Kernel
def _ctc(
    line, space: Floats, x: Floats, labels: Ints, lengths: Ints, used: Floats, losses: Floats,
    steps, size, longest,
):  # fmt: skip
    x, used, states = x + line * steps * size, used + 3 * line * steps, 2 * lengths[line] + 1
    for step in range(steps):
        _measure(x + step * size, size, used + 3 * step)
    _paths(x, used, labels + line * longest, steps, size, states, 0, space)
    chance = _at_the_end(as_doubles(space), steps, states)
    losses[line] = 0 if chance == -math.inf else -chance


@Kernel
def _ctc_back(
    line, space: Floats, x: Floats, labels: Ints, lengths: Ints, used: Floats, dy: Floats,
    dx: Floats, steps, size, longest,
):  # fmt: skip
    x, used, states = x + line * steps * size, used + 3 * line * steps, 2 * lengths[line] + 1
    label = labels + line * longest
    more, settings = space + 2 * steps * states, space + 4 * steps * states
    _paths(x, used, label, steps, size, states, 0, space)
    _paths(x, used, label, steps, size, states, 1, more)
    early, late = as_doubles(space), as_doubles(more)
    chance = _at_the_end(early, steps, states)
    settings[0], settings[1] = 0 if chance == -math.inf else dy[line], 0
    for step in range(steps):
        row, target = x + step * size, dx + (line * steps + step) * size
        _spread(row, size, used + 3 * step, settings, settings + 1, target)
        for state in range(states):
            both = early[step * states + state] + late[step * states + state]
            if both > -math.inf:  # both count this step
                symbol = _symbol(label, state)
                both -= _log_chance(row, used + 3 * step, symbol)
                target[symbol] -= settings[0] * math.exp(both - chance)


class CTC(PyLayer):
    """Graves et al. (2006), with the paths' chances in float64. A task takes one line."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, labels: np.ndarray, lengths: np.ndarray) -> Tensor:
        lines, steps, size = x.shape
        ctx.arrays, ctx.sizes = (labels, lengths), (steps, size, labels.shape[1])
        ctx.scratch = 4 * steps * (2 * int(lengths.max()) + 1) + 2
        losses, ctx.used = empty([lines]), empty([lines, steps, 3])
        ctx.save_for_backward(x)
        arrays = (array.ctypes.data for array in ctx.arrays)
        _ctc(lines, x, *arrays, ctx.used, losses, *ctx.sizes, scratch=ctx.scratch)
        return losses

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        (x,), arrays = ctx.saved_tensor(), (array.ctypes.data for array in ctx.arrays)
        dx = empty(x.shape)
        tensors = x, *arrays, ctx.used, dy.contiguous(), dx
        _ctc_back(x.shape[0], *tensors, *ctx.sizes, scratch=ctx.scratch)
        return dx
