"""From layers to a graph's files. Importing this module imports Paddle."""

import io
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from subprocess import PIPE, STDOUT, run
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import paddle
from paddle import nn

from taskkit import runtime
from taskkit.components import Batch, optional
from taskkit.errors import UserError, gist
from taskkit.inference import device
from taskkit.model.manifest import GRAPH_FILES, Input
from taskkit.signals import interruptible

OPSET = 17
# In a process of its own, since it fails by aborting. Any `optimize_tool` may run `pip install`.
_TO_ONNX = (
    "import sys, paddle2onnx;"
    f"paddle2onnx.export(*sys.argv[1:], opset_version={OPSET}, optimize_tool=None)"
)
LayerCall = tuple[Any, Any, Any]
"""A layer, its first input and its output."""


class Unconvertible(UserError):
    """Paddle cannot trace the network, or paddle2onnx cannot translate it."""


class _Folded(nn.BatchNorm2D):
    def forward(self, x: Any) -> Any:
        return x


def simplify_layers(model: Any) -> None:
    """Let each layer take its form for inference, once."""
    for layer in model.sublayers(include_self=True):
        if not vars(layer).get("_simplified"):  # a quantised network has been through this
            optional(layer, "simplify")()
            layer._simplified = True


def fold_batch_norms(model: Any, batch: Batch) -> None:
    """Move each BatchNorm2D into the convolution that feeds it.

    Something else may read that convolution too, so the caller must compare the outputs.
    """
    for conv, norm in convolutions_and_norms(layer_calls(model, batch)):
        scale = _values(norm.weight, 1) / np.sqrt(_values(norm._variance, 1) + norm._epsilon)
        bias = (_values(conv.bias, 0) - _values(norm._mean, 0)) * scale + _values(norm.bias, 0)
        axis = (1, -1, 1, 1) if isinstance(conv, nn.Conv2DTranspose) else (-1, 1, 1, 1)
        conv.weight.set_value((conv.weight.numpy() * scale.reshape(axis)).astype("float32"))
        conv.bias = conv.create_parameter([len(bias)], is_bias=True)
        conv.bias.set_value(bias.astype("float32"))
        skip_normalising(norm)


def skip_normalising(norm: Any) -> None:
    """Make a BatchNorm do only what a subclass adds, such as an activation, in `plain_layers`."""
    bases = (_Folded,) if type(norm) is nn.BatchNorm2D else (type(norm), _Folded)
    if not isinstance(norm, _Folded):
        norm.__class__ = type(type(norm).__name__, bases, {})


def _values(tensor: Any, default: float) -> Any:
    return default if tensor is None else tensor.numpy().astype("float64")


def layer_calls(model: Any, batch: Batch) -> list[LayerCall]:
    calls: list[LayerCall] = []

    def note(layer: Any, inputs: Sequence[Any], output: Any) -> None:
        calls.append((layer, inputs[0] if inputs else None, output))

    with ExitStack() as hooks:
        for layer in model.sublayers():
            hooks.callback(layer.register_forward_post_hook(note).remove)
        device.infer(model, batch)
    return calls


def _foldable(layer: Any) -> bool:
    spreads = isinstance(layer, nn.Conv2DTranspose) and layer._groups == 1
    known = spreads or isinstance(layer, nn.Conv2D | nn.BatchNorm2D)
    return known and layer._data_format == "NCHW"


def convolutions_and_norms(calls: Sequence[LayerCall]) -> list[tuple[Any, Any]]:
    uses = Counter(id(layer) for layer, _, _ in calls)
    once = [call for call in calls if uses[id(call[0])] == 1 and _foldable(call[0])]
    makers = {id(y): layer for layer, _, y in once if not isinstance(layer, nn.BatchNorm2D)}
    return [
        (makers[id(x)], layer)
        for layer, x, _ in once
        if isinstance(layer, nn.BatchNorm2D) and id(x) in makers
    ]


class _Flat(nn.Layer):
    """Gives a network's dict of outputs as the list that a graph has."""

    def __init__(self, model: Any, outputs: Sequence[str]) -> None:
        super().__init__()
        self.model, self.outputs = model, list(outputs)

    def forward(self, inputs: list[Any]) -> list[Any]:
        found = self.model(*inputs)
        return [paddle.assign(found[name]) for name in self.outputs]  # one may be a parameter


def write_graph(
    model: Any, inputs: Sequence[Input], outputs: Sequence[str], graph: str, folder: Path
) -> None:
    """Write the graph's files. Tracing rewrites the model, so it is of no use afterwards."""
    # InputSpec changes the list that it is given.
    specs = [paddle.static.InputSpec([*spec.shape], spec.dtype, spec.name) for spec in inputs]
    flat = _Flat(model, outputs)
    flat.eval()
    with TemporaryDirectory(dir=folder) as name:
        scratch = Path(name).resolve()
        with traced(flat, specs) as static:
            paddle.jit.save(static, str(scratch / Path(GRAPH_FILES["paddle"][0]).stem))
        if graph == "onnx":
            from taskkit.exporting.rewrite import rewrite

            _translate(scratch)
            rewrite(scratch / GRAPH_FILES["onnx"][0])
        for file in GRAPH_FILES[graph]:
            (scratch / file).replace(folder / file)


@contextmanager
def traced(function: Any, specs: list[Any]) -> Iterator[Any]:
    """Trace a function of a list of tensors into a static graph of Paddle's own operators."""
    quiet = redirect_stdout(io.StringIO())
    try:
        with interruptible(), runtime.plain_layers(), warnings.catch_warnings(), quiet:
            warnings.simplefilter("ignore")
            yield paddle.jit.to_static(function, input_spec=[specs], full_graph=True, backend=None)
    except OSError:
        raise
    except Exception as error:
        raise Unconvertible(f"Paddle cannot trace the network ({gist(error)})") from error


def _translate(folder: Path) -> None:
    command = [sys.executable, "-c", _TO_ONNX, *GRAPH_FILES["paddle"], *GRAPH_FILES["onnx"]]
    done = run(command, cwd=folder, stdout=PIPE, stderr=STDOUT, text=True, errors="replace")
    result = folder / GRAPH_FILES["onnx"][0]
    if done.returncode or not result.is_file() or not result.stat().st_size:
        errors = [line for line in done.stdout.splitlines() if "[ERROR]" in line]
        said = gist(" ".join(errors) or done.stdout)
        raise Unconvertible(f"paddle2onnx cannot convert the network ({said})")
