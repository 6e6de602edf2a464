"""Tidy paddle2onnx's graph, and put it in forms that run faster and compute the same."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_NARROW = 4  # values per input pixel


class Draft:
    """An ONNX graph as a list of nodes and a dict of constants, which passes replace."""

    def __init__(self, content: bytes) -> None:
        self._model = onnx.load_from_string(content)
        graph = self._model.graph
        self.nodes: list[Any] = list(graph.node)
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.gives_map = any(len(each.type.tensor_type.shape.dim) == 4 for each in graph.output)
        self._pinned = {output.name for output in graph.output} | set(_read_inside(self.nodes))

    def constant(self, name: str, value: Any) -> str:
        self.constants[name] = np.asarray(value)
        return name

    def readers(self) -> Counter[str]:
        return Counter([*self._pinned, *(name for node in self.nodes for name in node.input)])

    def bypass(self, nodes: Iterable[Any]) -> None:
        """Remove these nodes, so that whatever read their output reads their first input."""
        gone = {node.output[0] for node in nodes}
        same: dict[str, str] = {}
        for node in self.nodes:
            node.input[:] = [same.get(name, name) for name in node.input]
            if node.output[0] in gone:
                same[node.output[0]] = node.input[0]
                node.CopyFrom(make("Identity", node.input[:1], node.output[0]))
        self._drop_unread()

    def save(self, path: Path) -> None:
        self._drop_unread()
        read, model = self.readers(), onnx.ModelProto()
        for field in ("node", "initializer", "value_info"):
            self._model.graph.ClearField(field)
        model.CopyFrom(self._model)
        model.graph.node.extend(self.nodes)
        kept = {name: value for name, value in self.constants.items() if name in read}
        model.graph.initializer.extend(map(numpy_helper.from_array, kept.values(), kept))
        path.write_bytes(model.SerializeToString())

    def _drop_unread(self) -> None:
        read, kept = set(self._pinned), []
        for node in reversed(self.nodes):
            if read.intersection(node.output):
                read.update(node.input)
                kept.append(node)
        self.nodes = kept[::-1]


def make(kind: str, inputs: Sequence[str], output: str, **attributes: Any) -> Any:
    return helper.make_node(kind, list(inputs), [output], **attributes)


def attributes_of(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _read_inside(nodes: Iterable[Any]) -> Iterator[str]:
    """The names that the bodies of loops and branches read."""
    for body in (each.g for node in nodes for each in node.attribute if each.HasField("g")):
        yield from (output.name for output in body.output)
        yield from (name for node in body.node for name in node.input)
        yield from _read_inside(body.node)


def rewrite(path: Path) -> None:
    draft = Draft(path.read_bytes())
    _gather_constants(draft)
    draft.bypass([node for node in draft.nodes if node.op_type == "Identity"])
    _fold_biases(draft)
    _unfold_tiles(draft)
    if draft.gives_map:
        _average_by_rows(draft)
    draft.save(path)


def _gather_constants(draft: Draft) -> None:
    kept, results = [], draft.readers() - Counter(n for node in draft.nodes for n in node.input)
    for node in draft.nodes:
        value = attributes_of(node).get("value") if node.op_type == "Constant" else None
        if value is None or node.output[0] in results:
            kept.append(node)
        else:
            draft.constant(node.output[0], numpy_helper.to_array(value))
    draft.nodes = kept


def _fold_biases(draft: Draft) -> None:
    """Move each bias into its convolution. Paddle reshapes and adds it in steps of their own."""
    makers, readers, folded = {node.output[0]: node for node in draft.nodes}, draft.readers(), []
    for add in (node for node in draft.nodes if node.op_type == "Add"):
        conv, reshape = (makers.get(name) for name in add.input)
        if not conv or conv.op_type not in ("Conv", "ConvTranspose") or len(conv.input) > 2:
            continue
        if not reshape or reshape.op_type != "Reshape" or readers[conv.output[0]] > 1:
            continue
        weight, bias, shape = map(draft.constants.get, (conv.input[1], *reshape.input))
        if weight is None or bias is None or shape is None:
            continue
        grouped = attributes_of(conv).get("group", 1) * weight.shape[1]
        channels = len(weight) if conv.op_type == "Conv" else grouped
        if bias.shape == (channels,) and list(shape) in ([1, -1, 1, 1], [1, channels, 1, 1]):
            conv.input.append(reshape.input[0])
            folded.append(add)
    draft.bypass(folded)


def _average_by_rows(draft: Draft) -> None:
    """Average each row, and then the rows. onnxruntime's one running sum over a whole page loses
    enough digits to move a detector's map by 0.002."""
    nodes = []
    for node in draft.nodes:
        if node.op_type == "GlobalAveragePool":
            rows = f"{node.output[0]}.rows"
            nodes.append(make("ReduceMean", node.input, rows, axes=[-1]))
            node.input[0] = rows
        nodes.append(node)
    draft.nodes = nodes


def _unfold_tiles(draft: Draft) -> None:
    """Turn transposed convolutions whose windows tile the output into 1x1 convolutions. These give
    each tile as channels, which are laid out as pixels as late as possible: onnxruntime has fast
    kernels and fused activations only for the ordinary convolution."""
    packed: dict[str, tuple[str, int]] = {}
    nodes = []
    for node in draft.nodes:
        first, output = next(iter(node.input), ""), node.output[0]
        source, block = packed.get(first, (first, 1))
        if node.op_type in ("Relu", "Sigmoid") and block > 1:
            nodes.append(make(node.op_type, [source], f"{output}.packed"))
        elif size := _tile_size(draft, node):
            weight, *bias = (draft.constants[name] for name in node.input[1:])
            if weight[0].size > _NARROW:  # the zeros below would cost more than they save
                source, block = first, 1
            eye = np.eye(block, dtype=weight.dtype)
            spread = np.einsum("ik,jl,coab->iajboklc", eye, eye, weight)
            spread = spread.reshape(-1, block**2 * len(weight), 1, 1)
            block *= size
            inputs = [source, draft.constant(f"{output}.weight", spread)]
            inputs += [draft.constant(f"{output}.bias", np.tile(each, block**2)) for each in bias]
            nodes.append(make("Conv", inputs, f"{output}.packed"))
        else:
            nodes.append(node)
            continue
        packed[output] = f"{output}.packed", block
        nodes.append(make("DepthToSpace", [f"{output}.packed"], output, blocksize=block))
    draft.nodes = nodes


def _tile_size(draft: Draft, node: Any) -> int:
    """Give the window size of a transposed convolution that tiles its output, or else 0."""
    if node.op_type != "ConvTranspose" or not all(n in draft.constants for n in node.input[1:]):
        return 0
    given, window = attributes_of(node), list(draft.constants[node.input[1]].shape[2:])
    plain = {"group": 1, "dilations": [1, 1], "pads": [0] * 4, "output_padding": [0, 0]}
    plain |= {"kernel_shape": window, "strides": window}
    tiles = given.get("strides") == window == window[:1] * 2 and plain | given == plain
    return window[0] if tiles else 0
