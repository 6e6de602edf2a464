"""Give a merged network the weights of an inference graph, and prove that it computes the same."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import cv2
import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from taskkit import Arrays, Foreign, UserError, counted, log
from taskkit_plugins.vision.geometry import resize
from taskkit_plugins.vision.paddleocr.graph_layers import GraphLayer, read_layers

_TOLERANCE = 0.01
"""Of a probability. Rounding moves one by 1e-4 on a CPU, and a misplaced layer by nearly 1."""
_NEGLIGIBLE = 1e-20  # such a weight does nothing but make denormal numbers, which are slow
_REMEDY = (
    "Set Architecture as in the model's own config, which for PaddleOCR's models is the stock "
    "config of the same name."
)


def import_weights(model: Any, source: Foreign, graph: Callable[[np.ndarray], Any]) -> Arrays:
    """Fill the layers that `model` runs in evaluation, and return their tensors."""
    model.eval()
    image, theirs, found = _probe(source), read_layers(source.graph), {}
    for name, layer in _layers_in_order(model, image).items():
        ours = dict(layer.named_parameters(include_sublayers=False))
        weight = next(key for key in ours if key != "bias")
        match = _take(theirs, name, ours[weight].shape)
        for key, array in {weight: match.weight, "bias": match.bias}.items():
            if key in ours:
                array = np.zeros(ours[key].shape) if array is None else array
                array = np.where(np.abs(array) < _NEGLIGIBLE, 0, array).astype(np.float32)
                found[f"{name}.{key}"] = array.reshape(ours[key].shape)
                ours[key].set_value(found[f"{name}.{key}"])
    if spare := [layer for layer in theirs if layer.weight.size > 1]:
        raise UserError(
            f"its graph has {counted(len(spare), 'more layer')} than this network, the first with "
            f"weights of shape {list(spare[0].weight.shape)}. {_REMEDY}"
        )
    _verify(model, source, image, graph(image))
    return found


def _probe(source: Foreign) -> np.ndarray:
    """Draw a line of text at the model's own height, as a model says little about noise."""
    steps = source.config["Eval"]["dataset"]["transforms"]
    heights = (step["RecResizeImg"]["image_shape"][1] for step in steps if "RecResizeImg" in step)
    line = np.full((48, 320, 3), (235, 245, 250), np.uint8)
    cv2.putText(line, "Quick fox, 3759", (6, 34), cv2.FONT_HERSHEY_SIMPLEX, 1.1, (60, 20, 10), 2)
    line = resize(line, (next(heights, 64), 320))
    return (line.transpose(2, 0, 1)[None] / 127.5 - 1).astype(np.float32)


def _layers_in_order(model: Any, image: np.ndarray) -> dict[str, nn.Layer]:
    called: dict[str, nn.Layer] = {}

    def noting(name: str) -> Callable[..., None]:
        return lambda layer, _: called.update({name: layer})

    with ExitStack() as hooks, paddle.no_grad():
        for name, layer in model.named_sublayers():
            if layer.parameters(include_sublayers=False):
                hooks.callback(layer.register_forward_pre_hook(noting(name)).remove)
        model(paddle.to_tensor(image))
    return called


def _take(layers: list[GraphLayer], name: str, shape: Sequence[int]) -> GraphLayer:
    """Remove the first layer with weights of this shape. A graph may add axes of length 1."""
    wanted = [side for side in shape if side > 1]
    for index, layer in enumerate(layers):
        if [side for side in layer.weight.shape if side > 1] == wanted:
            return layers.pop(index)
    raise UserError(f"its graph has no weights of shape {list(shape)} for {name}. {_REMEDY}")


def _verify(model: Any, source: Foreign, image: np.ndarray, expected: np.ndarray) -> None:
    with paddle.no_grad():
        outputs = model(paddle.to_tensor(image))
    name = source.before_softmax or source.output
    error = np.inf
    if name in outputs and outputs[name].shape == list(expected.shape):
        ours = F.softmax(outputs[name]) if source.before_softmax else outputs[name]
        error = float(np.abs(ours.numpy() - expected).max())
    if not error <= _TOLERANCE:
        raise UserError(
            f"with its weights, this network does not compute what its graph does: on a test image "
            f"they differ by {error:.2g}, where {_TOLERANCE} is allowed. {_REMEDY}"
        )
    log.info(f"With the imported weights, the network is within {error:.0e} of their graph")
