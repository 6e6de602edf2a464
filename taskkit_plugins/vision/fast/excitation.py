"""Squeeze-and-excitation: a map times a gate that is computed from its planes' means.

The map feeds both the means and the product, so its gradient has two terms. They are made in one
pass over memory, where separate layers would write both and then add them.
"""

# numba infers the types in compiled code.
# mypy: allow-untyped-defs, allow-incomplete-defs

from collections.abc import Callable
from typing import Any

from paddle import Tensor
from paddle.autograd import PyLayer

from taskkit_plugins.vision.fast import planes
from taskkit_plugins.vision.fast.compiler import Floats
from taskkit_plugins.vision.fast.native import Kernel, empty, gradients, wanted
from taskkit_plugins.vision.fast.processor import LANES
from taskkit_plugins.vision.fast.simd import put, splat, take


@Kernel
def _both_terms(
    task, _: Floats, count, run, dy: Floats, gate: Floats, d_means: Floats, dx: Floats, size
):
    for plane in range(task * run, min(count, (task + 1) * run)):
        scale, shift, at = splat(gate[plane]), splat(d_means[plane] / size), plane * size
        for i in range(0, size, LANES):
            put(dx + (at + i), size - i, take(dy + (at + i), size - i, 0) * scale + shift)


def apply(x: Tensor, gate_of: Callable[[Tensor], Tensor]) -> Tensor:
    gates: list[Tensor] = []
    means, ungated = _Squeeze.apply(x, gates)
    gate = gate_of(means).astype("float32").expand(means.shape).contiguous()
    gates.append(gate.detach())
    return _Gate.apply(ungated, gate)


class _Squeeze(PyLayer):
    """Gives the means, and the map again. The map's gradient comes back still to be gated."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gates: list[Tensor]) -> tuple[Tensor, Tensor]:
        ctx.gates = gates
        return planes.means(x), x.view(x.shape)  # `x` itself would count as changed in place

    @staticmethod
    def backward(ctx: Any, d_means: Tensor, dy: Tensor) -> Tensor:
        dx, size = empty(dy.shape), dy.shape[2] * dy.shape[3]
        _both_terms(*planes.in_runs(dy), dy, ctx.gates[0], d_means.contiguous(), dx, size)
        return dx


class _Gate(PyLayer):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gate: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        ctx.wanted = wanted(x, gate)
        return planes.scaled(x, gate)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x,), dy = ctx.saved_tensor(), dy.contiguous()
        return gradients(ctx.wanted, dy, planes.sums(dy, x))
