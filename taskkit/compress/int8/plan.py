"""Where a network is rounded to 8 bits, and to which integers.

onnxruntime has an integer kernel for a convolution only if its input and its output are both
rounded, and for a linear layer if its input is. The simulation and the export round at the same
points, as both get them from `insert`.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import nn

from taskkit import runtime
from taskkit.components import Batch, Node
from taskkit.errors import UserError
from taskkit.exporting import convert

Point = tuple[str, str]
"""A layer's name, and `input`, `output`, or `inner`: between a BatchNorm and its activation."""
_Rounder = Callable[[Any], Any]
# Without VNNI, x86 kernels add pairs of products in 16 bits. Weights of 7 bits cannot overflow it.
MAX_WEIGHT = 63
MAX_ACTIVATION = 255
MIN_STEP = 1e-10


def make_plan(model: Any, batch: Batch) -> Node:
    """List the `points` to round, and the indices of those of each of the `layers` in use."""
    names = {id(layer): name for name, layer in model.named_sublayers()}
    calls = convert.layer_calls(model, batch)
    norms = {id(conv): norm for conv, norm in convert.convolutions_and_norms(calls)}
    uses = [id(layer) for layer, _, _ in calls]
    # Rounded where it is made, a tensor is rounded once for all its readers, shortcuts included.
    made: dict[int, Point] = {}
    needs: dict[str, list[Point]] = {}
    for layer, x, y in calls:
        name, once = names[id(layer)], uses.count(id(layer)) == 1
        if isinstance(layer, nn.Linear) and x is not None:
            needs[name] = [(name, "input")]
        elif isinstance(layer, nn.Conv2D) and x is not None:
            last = norms.get(id(layer), layer)
            fused = last is not layer and getattr(last, "act", None) not in (None, "relu")
            before = made.get(id(x)) if once else None
            after = names[id(last)], "inner" if fused else "output"
            needs[name] = [before or (name, "input"), after]
        if isinstance(layer, nn.MaxPool2D) and id(x) in made:  # it only picks among its inputs
            made[id(y)] = made[id(x)]
        elif once and isinstance(y, paddle.Tensor):
            made.setdefault(id(y), (name, "output"))
    if not needs:
        raise UserError("Int8 applies to Conv2D and Linear layers, and this network runs none.")
    points = list(dict.fromkeys(point for needed in needs.values() for point in needed))
    return {
        "points": [list(point) for point in points],
        "layers": {name: [points.index(p) for p in needed] for name, needed in needs.items()},
    }


def insert(model: Any, points: Sequence[Point], rounders: Sequence[_Rounder]) -> None:
    """Pass what flows through each point to its rounder. Every tensor keeps its name."""
    layers = dict(model.named_sublayers())
    pairs = zip(points, rounders, strict=True)
    for (name, place), rounder in sorted(pairs, key=lambda pair: pair[0][1]):  # inner, then output
        layer = layers[name]
        if place == "input":
            layer.register_forward_pre_hook(partial(_before, rounder))
            continue
        layer.register_forward_post_hook(partial(_after, rounder))
        if place == "inner":
            activation = copy.copy(layer)
            convert.skip_normalising(activation)
            layer.act = None
            layer.register_forward_post_hook(partial(_after, partial(_plainly, activation)))


def _before(rounder: _Rounder, layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return rounder(inputs[0]), *inputs[1:]


def _after(rounder: _Rounder, layer: Any, inputs: Any, output: Any) -> Any:
    return rounder(output)


def _plainly(layer: Any, x: Any) -> Any:
    with runtime.plain_layers():
        return layer.forward(x)


def grid(low: float, high: float) -> tuple[float, int]:
    """Choose the step, and the integer for 0, which padding and ReLU need to be exact."""
    low, high = min(low, 0.0), max(high, 0.0)
    step = float(np.float32(max((high - low) / MAX_ACTIVATION, MIN_STEP)))
    return step, round(-low / step)
