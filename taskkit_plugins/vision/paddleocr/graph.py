"""Add steps before and after an ONNX graph of one input and one output."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_NEVER = np.float32(-1e4)
"""The logit of a class that is never read."""


class Wrapper:
    """Build the steps before the network from `x`, then call `network`, and build those after."""

    def __init__(self, path: Path) -> None:
        self._model = onnx.load(path)
        self._nodes: list[Any] = []
        self.x = "paddleocr.x"
        self._input = self._model.graph.input[0]
        self.is_simple = len(self._model.graph.input) == len(self._model.graph.output) == 1
        self.sizes = [axis.dim_value or None for axis in self._input.type.tensor_type.shape.dim]

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. An input is such a name, or a constant."""
        name = f"paddleocr.{len(self._nodes)}"
        names = [
            each if isinstance(each, str) else f"{name}.{at}" for at, each in enumerate(inputs)
        ]
        for value, constant in zip(inputs, names, strict=True):
            if not isinstance(value, str):
                tensor = numpy_helper.from_array(np.asarray(value), constant)
                self._model.graph.initializer.append(tensor)
        self._nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def network(self, image: str) -> str:
        self._nodes += [helper.make_node("Identity", [image], [self._input.name])]
        self._nodes += self._model.graph.node
        return str(self._model.graph.output[0].name)

    def mixed(self, image: str, mix: np.ndarray) -> str:
        """Make the network's channels out of B, G and R."""
        if np.array_equal(mix, np.eye(3)):
            return image
        return self.add("Conv", image, mix.astype(np.float32)[..., None, None])

    def repadded(self, image: str, widths: list[int]) -> str:
        """Pad or cut lines to `widths[n]`, where n columns hold the longest. Longer ones stay.

        No pixel becomes exactly 0 in [-1, 1], so the columns of zeros are the padding.
        """
        given = self._length(image, 3)
        peaks = self.add("ReduceMax", self.add("Abs", image), axes=[0, 1, 2], keepdims=0)
        last = self.add("ArgMax", self.add("Sign", peaks), select_last_index=1)
        filled = self.add("Add", last, [1])
        wanted = self.add("Gather", widths, self.add("Min", filled, [len(widths) - 1]))
        wanted = self.add("Where", self.add("Less", filled, [len(widths)]), wanted, given)
        padded = self._padded(image, 4, 3, self.add("Sub", wanted, given))
        return self.add("Slice", padded, [0], wanted, [3])

    def with_steps_of(self, logits: str, given: str, read: str) -> str:
        """Add blank steps for the columns that were cut, as word boxes count on the proportion."""
        steps = self._length(logits, 1)
        whole = self.add(
            "Div", self.add("Mul", steps, self._length(given, 3)), self._length(read, 3)
        )
        return self._padded(logits, 3, 1, self.add("Sub", whole, steps))

    def with_unused_class(self, logits: str) -> str:
        return self.add("Pad", logits, [0, 0, 0, 0, 0, 1], _NEVER)

    def _length(self, value: str, axis: int) -> str:
        return self.add("Gather", self.add("Shape", value), [axis])

    def _padded(self, value: str, rank: int, axis: int, more: str) -> str:
        ends = np.eye(2 * rank, dtype=np.int64)[rank + axis]
        return self.add("Pad", value, self.add("Mul", self.add("Max", more, [0]), ends))

    def save(self, path: Path, output: str, rank: int, metadata: dict[str, str]) -> None:
        graph, value = self._model.graph, helper.make_tensor_value_info
        shape = ["batch", 3, self.sizes[2] or "height", "width"]
        takes = value(self.x, onnx.TensorProto.FLOAT, shape)
        gives = value(output, onnx.TensorProto.FLOAT, [None] * rank)
        graph.CopyFrom(
            helper.make_graph(self._nodes, graph.name, [takes], [gives], graph.initializer)
        )
        helper.set_model_props(self._model, metadata)
        path.write_bytes(self._model.SerializeToString())
