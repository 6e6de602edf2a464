"""Layers that compute in float what their int8 export will, and can still learn."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import Tensor, nn
from paddle.autograd import PyLayer

from taskkit import distributed
from taskkit.components import Node
from taskkit.compress.int8.plan import MAX_ACTIVATION, MAX_WEIGHT, MIN_STEP, grid, insert
from taskkit.exporting import convert
from taskkit.model.edits import Misfit

KIND = "quantize"
MOMENTUM = 0.99
_WHOLE = 1.5 * 2**23  # float32 has no fractions here, so adding it rounds, and faster than `round`


def replay(model: Any, edit: Node) -> None:
    """Add the simulation. The edit is a plan, the layers kept in `float`, and how `ranges` move."""
    convert.simplify_layers(model)
    named = dict(model.named_sublayers())
    for name in [*edit["layers"], *(name for name, _ in edit["points"])]:
        if name not in named:
            raise Misfit(f"it has the quantised layer {name}, which this network lacks")
    simulation = Simulation(edit)
    insert(model, edit["points"], list(simulation.points))
    for name in edit["layers"]:
        named[name].register_forward_pre_hook(partial(simulation.lend_rounded_weight, name))
        named[name].register_forward_post_hook(_take_back_weight)
    model.quantization = simulation


class Simulation(nn.Layer):
    """Holds the range of each point, as the part `quantization` of a network."""

    def __init__(self, edit: Node) -> None:
        super().__init__()
        self.edit = edit
        self.points = nn.LayerList(_Point(edit["ranges"] == "pact") for _ in edit["points"])
        self.use(edit["layers"].keys() - edit["float"])

    def use(self, layers: Collection[str]) -> None:
        """Simulate int8 for these layers alone."""
        self._used = set(layers)
        needed = {index for name in layers for index in self.edit["layers"][name]}
        for index, point in enumerate(self.points):
            point.used = index in needed

    @contextmanager
    def calibrating(self) -> Iterator[None]:
        """Run in float inside. Each range then covers all that its point has seen."""
        used = self._used
        self.use([])
        for point in self.points:
            point.watching = True
        yield
        for point in self.points:
            point.range.set_value(_covering(point.seen))
            point.watching, point.seen = False, []
        self.use(used)

    def follow(self) -> None:
        """Move the ranges towards this step's extremes. Every rank rounds alike, or a resume,
        which has only the first one's ranges, would differ."""
        everyones = distributed.gather([point.seen for point in self.points])
        for point, *parts in zip(self.points, *everyones, strict=True):
            if seen := [value for part in parts for value in part]:
                moved = MOMENTUM * point.range.numpy() + (1 - MOMENTUM) * _covering(seen)
                point.range.set_value(moved)
            point.seen = []

    def lend_rounded_weight(self, name: str, layer: Any, inputs: Any) -> None:
        """Hide the weight behind a rounded one for one call of the layer's own `forward`."""
        _take_back_weight(layer)  # in case the last call raised
        if name in self._used:
            rounding = partial(_round_weight, isinstance(layer, nn.Linear))
            vars(layer)["weight"] = _StraightThrough.apply(layer.weight, rounding)


def _take_back_weight(layer: Any, *_: Any) -> None:
    vars(layer).pop("weight", None)


def _round_weight(is_linear: bool, weight: Tensor) -> Tensor:
    """Round with a step for each output channel. A BatchNorm only scales channels, so it gives the
    same integers whether it is folded in before the rounding or applied after."""
    rows = weight if is_linear else weight.reshape([weight.shape[0], -1])
    largest = rows.abs().amax(axis=0 if is_linear else 1, keepdim=True)
    steps = (largest / MAX_WEIGHT).clip(min=MIN_STEP)
    return (_round(1.0, rows / steps) * steps).reshape(weight.shape)


def _round(step: float, x: Tensor) -> Tensor:
    return x.scale(1 / step, _WHOLE).scale_(step, -_WHOLE, bias_after_scale=False)


class _StraightThrough(PyLayer):
    """Rounds, and passes the gradient back as if it had not."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rounding: Callable[[Tensor], Tensor]) -> Tensor:
        return rounding(x)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tensor:
        return dy


class _Point(nn.Layer):
    """Clips to a range and rounds. The range follows the batches' extremes, or with PACT (Choi et
    al., 2018) is a parameter that gets the gradient of what it clips."""

    def __init__(self, pact: bool) -> None:
        super().__init__()
        self.pact, self.used, self.watching = pact, True, False
        self.seen: list[float] = []
        if pact:
            self.range = self.create_parameter([2], is_bias=True)
        else:
            self.register_buffer("range", paddle.zeros([2]))

    def forward(self, x: Tensor) -> Tensor:
        if self.watching or (self.training and not self.pact):
            self.seen += [x.detach().amin().item(), x.detach().amax().item()]
        if not self.used:
            return x
        x = x if x.dtype == paddle.float32 else x.astype("float32")
        step, zero = grid(*self.range.tolist())
        low, high = -zero * step, (MAX_ACTIVATION - zero) * step
        if self.training and self.pact:
            learning = self.range - self.range.detach()
            x = paddle.maximum(x, learning[0] + low) if zero else x.clip(min=0.0)
            x = paddle.minimum(x, learning[1] + high)
        else:
            x = x.clip(low, high)
        return _StraightThrough.apply(x, partial(_round, step))


def _covering(values: list[float]) -> np.ndarray:
    finite = [0.0, *filter(math.isfinite, values)]
    return np.array([min(finite), max(finite)], "float32")
