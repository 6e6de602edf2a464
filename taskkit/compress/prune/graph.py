"""Follow channels through a traced network, to learn which can only be removed together.

Each position on the first two axes of a cuttable tensor has a number, and each operation ties
together the numbers that must share their fate. Whatever is tied to `WHOLE` stays.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import paddle

from taskkit.compress.prune.surgery import cuttable
from taskkit.errors import UserError
from taskkit.exporting.convert import Unconvertible, traced

WHOLE = 0
Axis = tuple[str, int]
"""A tensor's name, and one of its axes."""
Numbers = dict[int, np.ndarray]
"""The channel numbers along the axes of a value. An axis that is left out is `WHOLE`."""

_OPERATIONS = {
    "_elementwise": """abs add add_n assign cast clip divide dropout elu exp full_like gelu
        hardsigmoid hardswish hardtanh isnan leaky_relu maximum minimum mish multiply relu relu6
        scale selu sigmoid silu softplus subtract swish tanh where""",
    "_per_channel": """batch_norm bicubic_interp bilinear_interp nearest_interp pad3d pool2d pool3d
        prelu""",
    "_convolution": """conv2d conv2d_transpose conv3d conv3d_transpose depthwise_conv2d
        depthwise_conv2d_transpose""",
    "_product": "matmul",
    "_reshape": "flatten reshape squeeze unsqueeze",
    "_transpose": "transpose",
    "_reduce": "max mean sum",
    "_concat": "concat",
}
_RULES = {name: rule for rule, names in _OPERATIONS.items() for name in names.split()}


class Flow:
    """Which channels of a network are tied. Give it a copy, as tracing rewrites the model."""

    def __init__(self, model: Any) -> None:
        self._model, tensors = model, cuttable(model)
        self._names = {tensor.name: name for name, tensor in tensors.items()}
        self._axes: dict[Axis, np.ndarray] = {}
        self._parents = [WHOLE]
        for name, tensor in tensors.items():
            for axis, length in enumerate(tensor.shape[:2]):
                self._axes[name, axis] = np.arange(length) + len(self._parents)
                self._parents += self._axes[name, axis].tolist()
        self.filters: dict[Axis, None] = {}
        """The axes that make channels, in the order of the network."""
        self.readers: set[Axis] = set()
        """The axes that mix channels into others."""
        self.uses: Counter[str] = Counter()
        """How often each element of a weight is multiplied in evaluation."""
        self.other_products = 0
        self.obstacles: set[str] = set()
        """The operations that channels reach and that have no rule."""

    def follow(self, inputs: Sequence[Any]) -> None:
        """Add the ties of the mode that the model is in."""
        self._numbers: dict[int, Numbers] = {}
        self._parameters: dict[int, str] = {}
        traced = _trace(self._model, inputs)
        for op in traced.main_program.global_block().ops:
            kind = op.name().split(".")[-1].rstrip("_")
            if kind == "parameter":
                self._parameter(op)
            elif kind != "combine":  # a list, which counts as its members
                values = list(_operands(op))
                self._apply(kind, op, values)
                if not self._model.training:
                    self._count(kind, op, values)
        self._keep(*paddle.utils.flatten(traced.outputs))

    def channels(self) -> dict[Axis, np.ndarray]:
        """Label each position of each axis. Equal labels go or stay together."""
        roots = np.array([self._root(number) for number in range(len(self._parents))])
        return {axis: roots[numbers] for axis, numbers in self._axes.items()}

    def _root(self, number: int) -> int:
        parents = self._parents
        while parents[number] != number:
            parents[number] = parents[parents[number]]
            number = parents[number]
        return number

    def _tie(self, *rows: Any) -> np.ndarray:
        for column in np.stack(np.broadcast_arrays(*rows), 1).tolist():
            roots = [self._root(number) for number in column]
            for root in roots:
                self._parents[root] = min(roots)
        return rows[0]

    def _of(self, value: Any) -> Numbers:
        return self._numbers.get(value.id, {})

    def _along(self, value: Any, axis: int) -> np.ndarray:
        return self._of(value).get(axis, np.full(value.shape[axis], WHOLE))

    def _keep(self, *values: Any, but: int | None = None) -> None:
        for value in values:
            for axis, numbers in self._of(value).items():
                if axis != but:
                    self._tie(numbers, WHOLE)

    def _parameter(self, op: Any) -> None:
        if name := self._names.get(op.attrs()["parameter_name"]):
            value = op.result(0)
            self._parameters[value.id] = name
            self._numbers[value.id] = {at: self._axes[name, at] for at in range(value.ndim)[:2]}

    def _apply(self, kind: str, op: Any, values: list[Any]) -> None:
        if not any(map(self._of, values)):
            return
        understood = kind in _RULES and min(op.result(0).shape, default=1) > 0
        numbers = getattr(self, _RULES[kind])(op, values) if understood else None
        if numbers is None:
            self._keep(*values)
            self.obstacles.add(kind)
            return
        first, result = values[0].id, op.result(0).id
        self._numbers[result] = numbers
        if kind in ("assign", "unsqueeze") and first in self._parameters:  # as in Conv1D
            self._parameters[result] = self._parameters[first]

    def _count(self, kind: str, op: Any, values: list[Any]) -> None:
        if kind == "rnn":
            matrices = [value.shape for value in values if value.ndim == 2]
            self.other_products += math.prod(values[0].shape[:2]) * sum(map(math.prod, matrices))
        elif _RULES.get(kind) in ("_convolution", "_product"):
            x, weight, y = values[0].shape, values[1].shape, op.result(0).shape
            if kind == "matmul":
                products = math.prod(y) * x[-2 if op.attrs()["transpose_x"] else -1]
            else:
                products = math.prod(x if kind.endswith("transpose") else y) * math.prod(weight[1:])
            if name := self._parameters.get(values[1].id):
                self.uses[name] += abs(products) // math.prod(weight)
            else:
                self.other_products += abs(products)

    # The rules. Each gives the numbers of the result, or None if it cannot tell.

    def _elementwise(self, op: Any, values: list[Any]) -> Numbers:
        shape, result = op.result(0).shape, {}
        for back in {value.ndim - axis for value in values for axis in self._of(value)}:
            full = [v for v in values if v.ndim >= back and v.shape[-back] == shape[-back]]
            result[len(shape) - back] = self._tie(*(self._along(v, v.ndim - back) for v in full))
        return result

    def _per_channel(self, op: Any, values: list[Any]) -> Numbers:
        x, axis = values[0], _channel_axis(op)
        self._keep(x, but=axis)
        numbers = self._along(x, axis)
        if "batch_norm" in op.name() or "prelu" in op.name():
            self._tie(numbers, *(self._along(v, 0) for v in values[1:] if v.shape[0] > 1))
        return {axis: numbers}

    def _convolution(self, op: Any, values: list[Any]) -> Numbers | None:
        (x, weight), axis, groups = values[:2], _channel_axis(op), op.attrs()["groups"]
        if weight.id not in self._parameters:
            return None
        self._keep(x, but=axis)
        read, whole, part = self._along(x, axis), self._along(weight, 0), self._along(weight, 1)
        transposed = op.name().endswith("transpose")
        if groups == len(read) > 1:  # depthwise: each channel passes through on its own
            self._keep(weight, but=0)
            spread = np.repeat(read, op.result(0).shape[axis] // groups)
            self._tie(whole, read if transposed else spread)
            return {axis: spread}
        # Groups must stay equal, so each loses the same positions.
        self._tie(*whole.reshape(groups, -1))
        self._tie(read, whole if transposed else np.tile(part, groups))
        self._mixes(weight, int(transposed))
        return {axis: np.tile(part, groups) if transposed else whole}

    def _product(self, op: Any, values: list[Any]) -> Numbers | None:
        x, weight = values
        if weight.id not in self._parameters or weight.ndim != 2 or op.attrs()["transpose_x"]:
            return None
        out = 0 if op.attrs()["transpose_y"] else 1
        self._tie(self._along(x, x.ndim - 1), self._along(weight, 1 - out))
        self._mixes(weight, out)
        return self._of(x) | {x.ndim - 1: self._along(weight, out)}

    def _mixes(self, weight: Any, out: int) -> None:
        name = self._parameters[weight.id]
        self.filters[name, out] = None
        self.readers.add((name, 1 - out))

    def _reshape(self, op: Any, values: list[Any]) -> Numbers | None:
        """Follow an axis that moves or merges, unless a number in the code fixes its length."""
        x, shape, result = values[0], op.result(0).shape, {}
        fixed = op.name().rstrip("_").endswith("reshape") and x.id not in self._parameters
        asked = _constant(values[1]) if fixed else [-1] * len(shape)
        for axis, numbers in self._of(x).items():
            start, end = math.prod(x.shape[:axis]), math.prod(x.shape[: axis + 1])
            at = next((i for i in range(len(shape)) if math.prod(shape[: i + 1]) >= end), 0)
            before, through = math.prod(shape[:at]), math.prod(shape[: at + 1])
            if start == end:
                self._tie(numbers, WHOLE)
            elif start % before or through % end or at in result or not asked or asked[at] > 0:
                return None
            else:
                result[at] = np.tile(np.repeat(numbers, through // end), start // before)
        return result

    def _transpose(self, op: Any, values: list[Any]) -> Numbers:
        order = [axis % values[0].ndim for axis in op.attrs()["perm"]]
        return {order.index(axis): numbers for axis, numbers in self._of(values[0]).items()}

    def _reduce(self, op: Any, values: list[Any]) -> Numbers | None:
        x, axes = values[0], op.attrs().get("axis") or _constant(values[-1])
        gone = {axis % x.ndim for axis in axes or range(x.ndim)}
        if gone & self._of(x).keys():
            return None
        left = [axis for axis in range(x.ndim) if op.attrs()["keepdim"] or axis not in gone]
        return {left.index(axis): numbers for axis, numbers in self._of(x).items()}

    def _concat(self, op: Any, values: list[Any]) -> Numbers | None:
        *parts, where = values
        if not (joined := _constant(where)):
            return None
        result = {}
        for axis in {axis for part in parts for axis in self._of(part)}:
            rows = [self._along(part, axis) for part in parts]
            along = axis == joined[0] % parts[0].ndim
            result[axis] = np.concatenate(rows) if along else self._tie(*rows)
        return result


def _trace(model: Any, inputs: Sequence[Any]) -> Any:
    def run(inputs: list[Any]) -> list[Any]:
        outputs = paddle.utils.flatten(model(*inputs))
        return [output for output in outputs if isinstance(output, paddle.pir.Value)]

    mode = "training" if model.training else "evaluation"
    specs = [paddle.static.InputSpec([*tensor.shape], tensor.dtype) for tensor in inputs]
    try:
        with traced(run, specs) as static:
            return static.concrete_program
    except Unconvertible as error:
        raise UserError(
            f"{error} in {mode} mode, so it cannot be pruned. Rewrite the layer at fault."
        ) from error


def _operands(op: Any) -> Iterator[Any]:
    """The tensors that an operation reads, in lists and in its branches too."""
    for value in op.operands_source():
        if value.initialized() and value.is_dense_tensor_type():
            yield value
        elif value.initialized() and value.get_defining_op().name() == "builtin.combine":
            yield from _operands(value.get_defining_op())
    for block in op.blocks():
        for inner in block.ops:
            yield from _operands(inner)


def _constant(value: Any) -> list[int] | None:
    op = value.get_defining_op()
    if op.name() not in ("pd_op.full", "pd_op.full_int_array"):
        return None
    return [int(number) for number in np.ravel(op.attrs()["value"])]


def _channel_axis(op: Any) -> int:
    return op.result(0).ndim - 1 if op.attrs()["data_format"].endswith("C") else 1
