"""Write int8 into an ONNX graph, as QuantizeLinear and DequantizeLinear nodes.

Paddle's own quantisation operators do not convert. So each point is traced as a product with a
parameter that holds 1, and found again by that parameter's name.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from paddle import Tensor, nn

from taskkit.components import Node
from taskkit.compress.int8.plan import MAX_WEIGHT, MIN_STEP, grid, insert
from taskkit.exporting import convert
from taskkit.exporting.rewrite import Draft, attributes_of, make

_MAX_BIAS = 2**30


class _Mark(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.one = self.create_parameter([1], default_initializer=nn.initializer.Constant(1.0))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.one


class Writer:
    def __init__(self, plan: Node, ranges: Sequence[Sequence[float]]) -> None:
        self._plan, self._grids = plan, [grid(*limits) for limits in ranges]

    def marked(self, model: Any) -> Any:
        """Prepare a float model for tracing. It computes the same."""
        convert.simplify_layers(model)
        model.marks = nn.LayerList(_Mark() for _ in self._grids)
        insert(model, self._plan["points"], list(model.marks))
        named = dict(model.named_sublayers())
        self._points = {mark.one.name: index for index, mark in enumerate(model.marks)}
        self._weights = {name: named[name].weight.name for name in self._plan["layers"]}
        return model

    def write(self, marked: bytes, layers: Collection[str], path: Path) -> None:
        """Write the graph of the marked model, with these layers in int8."""
        draft = Draft(marked)
        needed = {index for name in layers for index in self._plan["layers"][name]}
        unneeded = {name for name, index in self._points.items() if index not in needed}
        draft.bypass([node for node in draft.nodes if unneeded.intersection(node.input[1:])])
        draft.bypass(self._repeated_after_relu(draft))
        weights = {self._weights[name] for name in layers}
        rounded: dict[str, int] = {}  # the point whose grid a tensor is on
        products = {node.output[0] for node in draft.nodes if weights.intersection(node.input[1:])}
        nodes = []
        for node in draft.nodes:
            first, second = [*node.input, "", ""][:2]
            output = node.output[0]
            if second in self._points:
                rounded[output] = self._points[second]
                nodes += self._rounding(draft, first, output, rounded[output])
            elif first in rounded and _only_moves_values(node):
                rounded[output], node.output[0] = rounded[first], f"{output}.moved"
                nodes += [node, *self._rounding(draft, node.output[0], output, rounded[output])]
            elif first in rounded and second in weights and node.op_type in ("Conv", "MatMul"):
                nodes += self._widened(draft, node, rounded[first])
                nodes += [*_integer_weights(draft, node, self._grids[rounded[first]][0]), node]
            elif first in products and second in draft.constants and node.op_type == "Add":
                # onnxruntime would join a linear layer and this bias into a float Gemm.
                nodes.append(make("Sum", node.input, output))
            elif first in rounded and node.op_type in ("Conv", "ConvTranspose", "MatMul"):
                # Directly between two roundings, onnxruntime would quantise its weights anyway.
                node.input[0] = f"{output}.float"
                nodes += [make("Sum", [first], node.input[0]), node]
            else:
                nodes.append(node)
        draft.nodes = nodes
        draft.save(path)

    def _repeated_after_relu(self, draft: Draft) -> list[Any]:
        """Find the marks that lead only to a ReLU and another mark. One rounding will do, which the
        convolution's kernel joins with the ReLU."""
        readers = draft.readers()
        marks = [node for node in draft.nodes if self._points.keys() & node.input[1:]]
        marked = {node.input[0] for node in marks if readers[node.input[0]] == 1}
        relus = [node for node in draft.nodes if node.op_type == "Relu"]
        rectified = {node.input[0] for node in relus if node.output[0] in marked}
        return [n for n in marks if n.output[0] in rectified and readers[n.output[0]] == 1]

    def _widened(self, draft: Draft, node: Any, point: int) -> list[Any]:
        """Pad a convolution's input to four channels, as the fast kernel reads them in fours."""
        weight = draft.constants[node.input[1]]
        grouped = attributes_of(node).get("group", 1) > 1
        if node.op_type != "Conv" or weight.shape[1] >= 4 or grouped:
            return []
        extra, name = 4 - weight.shape[1], f"{node.output[0]}.wide"
        pads = draft.constant(f"{name}.pads", np.array([0, 0, 0, 0, 0, extra, 0, 0], "int64"))
        pad = make("Pad", [f"{node.input[0]}.q", pads], f"{name}.q")
        wide = np.pad(weight, [(0, 0), (0, extra), (0, 0), (0, 0)])
        node.input[:2] = name, draft.constant(f"{node.input[1]}.wide", wide)
        return [pad, self._rounding(draft, "", name, point)[1]]

    def _rounding(self, draft: Draft, source: str, output: str, point: int) -> list[Any]:
        step, zero = self._grids[point]
        known = [
            draft.constant(f"step.{point}", np.float32(step)),
            draft.constant(f"zero.{point}", np.uint8(zero)),
        ]
        return [
            make("QuantizeLinear", [source, *known], f"{output}.q"),
            make("DequantizeLinear", [f"{output}.q", *known], output),
        ]


def _only_moves_values(node: Any) -> bool:
    """Tell whether rounding after this node changes nothing, so that it can work on integers."""
    nearest = node.op_type == "Resize" and attributes_of(node).get("mode") == b"nearest"
    return nearest or node.op_type == "MaxPool"


def _integer_weights(draft: Draft, node: Any, input_step: float) -> list[Any]:
    """Point the node at integer copies of its weight and bias. Gives the nodes that read them."""
    weight, *bias = (draft.constants[name] for name in node.input[1:])
    axis = 0 if node.op_type == "Conv" else 1
    others = tuple(other for other in range(weight.ndim) if other != axis)
    steps = np.maximum(np.abs(weight).max(others) / MAX_WEIGHT, MIN_STEP)
    if bias:  # a dead channel's steps may be too fine for its bias
        steps = np.maximum(steps, np.abs(bias[0]) / (input_step * _MAX_BIAS))
    integers = [(np.rint(weight / np.expand_dims(steps, others)).astype("int8"), steps)]
    bias_steps = steps * input_step
    integers += [(np.rint(b / bias_steps).astype("int32"), bias_steps) for b in bias]
    nodes = []
    for slot, (values, scale) in enumerate(integers, 1):
        name = f"{node.output[0]}.{slot}"
        # Named after the weight, so that a layer which is called twice stores it once.
        inputs = [
            draft.constant(f"{node.input[slot]}.q", values),
            draft.constant(f"{node.input[slot]}.step", scale.astype("float32")),
            draft.constant(f"{node.input[slot]}.zero", np.zeros(len(scale), values.dtype)),
        ]
        nodes.append(make("DequantizeLinear", inputs, name, axis=axis))
        node.input[slot] = name
    return nodes
