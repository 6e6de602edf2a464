"""Read the weighted layers out of an inference graph, Paddle's or ONNX, in the order that they run.

A graph's tensor names are only counters, and converters split and fuse operations as they like. So
each layer comes with the scaling, shifting and BatchNorm that follow it folded in.
"""

import json
import math
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from taskkit import Arrays, UserError

_KINDS = {
    "convolution": "Conv conv2d depthwise_conv2d",
    "transposed": "ConvTranspose conv2d_transpose MatMul matmul",  # the outputs are on axis 1
    "layer_norm": "LayerNormalization layer_norm",
    "batch_norm": "BatchNormalization batch_norm batch_norm_",
    "multiply": "Mul multiply",
    "add": "Add add",
    "reshape": "Identity Reshape Squeeze Unsqueeze assign reshape squeeze unsqueeze",
    "shape": "Shape shape shape64",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_HEAD = struct.Struct("<IQIi")  # of a tensor; it ends with the length of its description


class _Operation(NamedTuple):
    kind: str | None
    inputs: list[str]
    """A BatchNorm's are the data, scale, bias, mean and variance."""
    output: str
    epsilon: float


@dataclass
class GraphLayer:
    weight: np.ndarray
    bias: np.ndarray | None = None
    axis: int = 0
    """Of the weight's outputs."""

    def scale(self, gain: np.ndarray) -> None:
        gain = gain.ravel().astype(np.float64)
        self.weight = self.weight * gain.reshape(-1, *[1] * (self.weight.ndim - 1 - self.axis))
        self.bias = None if self.bias is None else self.bias * gain

    def shift(self, amount: np.ndarray) -> None:
        start = np.zeros(self.weight.shape[self.axis]) if self.bias is None else self.bias
        self.bias = start + amount.ravel()


def read_layers(files: Sequence[Path]) -> list[GraphLayer]:
    """Read the layers of an ONNX file, or of Paddle's JSON graph and then its parameters."""
    if files[0].suffix not in (".onnx", ".json"):
        raise UserError(
            f"{files[0].name} is Paddle 2's kind of graph, whose weights taskkit does not read. "
            "Convert it to inference.onnx with paddle2onnx, or name the model's .pdparams file."
        )
    try:
        read = _read_onnx if files[0].suffix == ".onnx" else _read_paddle
        return _layers(*read(*files))
    except ImportError:
        raise
    except Exception as error:  # a damaged graph can fail in protobuf, NumPy or anywhere here
        raise UserError(
            f"cannot read the weights of {files[0].name} ({error}). They must be whole and in "
            "float32, as PaddleOCR exports them."
        ) from None


def _layers(operations: list[_Operation], constants: Arrays) -> list[GraphLayer]:
    readers = Counter(name for op in operations if op.kind != "shape" for name in op.inputs)
    layers: list[GraphLayer] = []
    makers: dict[str, GraphLayer] = {}
    for op in operations:
        known = [constants[name] for name in op.inputs if name in constants]
        data = next((name for name in op.inputs if name not in constants), "")
        layer = makers.get(data) if readers[data] == 1 else None
        if op.kind == "reshape" and op.inputs[0] in constants:
            constants[op.output] = known[0]
            continue
        if op.kind == "add" and not data:  # paddle2onnx copies a constant by adding zero
            constants[op.output] = known[0] + known[1]
            continue
        if op.kind == "reshape":
            pass
        elif not known:
            continue
        elif op.kind in ("convolution", "transposed", "layer_norm"):
            layer = GraphLayer(known[0], next(iter(known[1:]), None), int(op.kind == "transposed"))
            layers.append(layer)
        elif op.kind in ("multiply", "batch_norm"):
            if layer is None:
                layers.append(layer := GraphLayer(np.ones(known[0].size)))
            if op.kind == "multiply":
                layer.scale(known[0])
            else:
                scale, bias, mean, variance = (part.astype(np.float64) for part in known)
                layer.shift(-mean)
                layer.scale(scale / np.sqrt(variance + op.epsilon))
                layer.shift(bias)
        elif op.kind == "add" and layer:
            layer.shift(known[0])
        else:
            continue
        if layer:
            makers[op.output] = layer
    # A lone factor belongs to a formula, such as GELU's half.
    return [layer for layer in layers if layer.weight.size > 1 or layer.bias is not None]


def _read_onnx(path: Path) -> tuple[list[_Operation], Arrays]:
    import onnx

    graph = onnx.load(path).graph
    tensors, operations = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in graph.node:
        keys = {key.name: key for key in node.attribute}
        if node.op_type == "Constant" and "value" in keys:
            tensors[node.output[0]] = keys["value"].t
        epsilon = keys["epsilon"].f if "epsilon" in keys else 1e-5
        kind = _KIND_OF.get(node.op_type)
        operations.append(_Operation(kind, [*node.input], node.output[0], epsilon))
    floats = (name for name in tensors if tensors[name].data_type == onnx.TensorProto.FLOAT)
    return operations, {name: onnx.numpy_helper.to_array(tensors[name]) for name in floats}


def _read_paddle(graph: Path, parameters: Path) -> tuple[list[_Operation], Arrays]:
    nodes = json.loads(graph.read_bytes())["program"]["regions"][0]["blocks"][0]["ops"]
    stored = sorted((node for node in nodes if node["#"] == "p"), key=lambda node: node["A"][3])
    operations = []
    for node in (node for node in nodes if node["#"] != "p" and node["O"]):
        kind = _KIND_OF.get(node["#"].partition(".")[2])
        inputs = [str(value["%"]) for value in node["I"]]
        epsilon = 0.0
        if kind == "batch_norm":
            inputs = [inputs[at] for at in (0, 3, 4, 1, 2)]
            epsilon = {key["N"]: key["AT"] for key in node["A"]}["epsilon"]["D"]
        operations.append(_Operation(kind, inputs, str(node["O"][0]["%"]), epsilon))
    return operations, dict(_tensors(stored, parameters.read_bytes()))


def _tensors(nodes: list[Any], content: bytes) -> Iterator[tuple[str, np.ndarray]]:
    """Read the parameters, which the file holds without their names, in the order of those."""
    start = 0
    for node in nodes:
        kind, shape = node["O"]["TT"]["D"][:2]
        if kind["#"] != "0.t_f32":
            raise ValueError(f"{node['A'][3]} is {kind['#'].rpartition('_')[2]}")
        start += _HEAD.size + _HEAD.unpack_from(content, start)[-1]
        array = np.frombuffer(content, "<f4", math.prod(shape), start)
        start += array.nbytes
        yield str(node["O"]["%"]), array.reshape(shape)
