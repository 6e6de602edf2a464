"""What all the engines share: checking the inputs, and naming the outputs and the faults."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from taskkit.components import Arrays, Batch
from taskkit.config.sections import Settings
from taskkit.errors import UserError, gist, require_for_onnx
from taskkit.inference.engines import Unfit
from taskkit.model.manifest import Input


@dataclass(frozen=True)
class GraphFiles:
    """A graph on disk, with what it takes and gives. `Foreign` explains the fields."""

    paths: Sequence[Path]
    inputs: Sequence[Input]
    outputs: Sequence[str]
    before_softmax: str | None = None
    int8: bool = False

    @property
    def is_onnx(self) -> bool:
        return self.paths[0].suffix == ".onnx"


class Graph:
    model: Any
    on_cpu = True

    def __init__(self, files: GraphFiles, settings: Settings) -> None:
        self._files, self._outputs = files, files.outputs
        self.inputs: Sequence[str] = [spec.name for spec in files.inputs]
        try:
            self._names = self._open(settings)
        except UserError:
            raise
        except Exception as error:  # each library has classes of its own
            raise UserError(
                f"{files.paths[0]} does not load ({gist(error)}). If it was copied, copy "
                "it again; otherwise export it again."
            ) from None

    def __call__(self, batch: Batch) -> dict[str, Any]:
        arrays = {spec.name: _array_for(spec, batch) for spec in self._files.inputs}
        # A graph may leave an input out, and another toolkit has its own name for a lone one.
        keys = self.inputs if len(self.inputs) == 1 else self._names
        feed = {name: arrays[key] for name, key in zip(self._names, keys, strict=False)}
        try:
            return dict(zip(self._outputs, self._run(feed), strict=True))
        except Exception as error:
            shapes = ", ".join(f"{name} {list(value.shape)}" for name, value in arrays.items())
            raise Unfit(batch, f"the export fails on {shapes} ({gist(error)}).") from None

    def _open(self, settings: Settings) -> list[str]:
        """Set `model`, and return the names of the graph's inputs."""
        raise NotImplementedError

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        raise NotImplementedError

    def _onnx_source(self) -> Path | bytes:
        """Give the ONNX file, or its content without a final softmax that nothing needs."""
        path, name = self._files.paths[0], self._files.before_softmax
        if not name:
            return path
        require_for_onnx("onnx")
        import onnx

        model = onnx.load(path)
        makers = {output: node for node in model.graph.node for output in node.output}
        last = makers.get(model.graph.output[0].name)
        while last and last.op_type == "Identity":
            last = makers.get(last.input[0])
        if not last or last.op_type != "Softmax":
            return path
        last.op_type, self._outputs = "Identity", [name]
        del last.attribute[:]
        return model.SerializeToString()


def _array_for(spec: Input, batch: Batch) -> np.ndarray:
    value = batch.get(spec.name)
    if not isinstance(value, np.ndarray):
        raise UserError(
            f"The export reads {spec}, which the batch lacks. Check the transforms and KeepKeys."
        )
    sizes = zip(spec.shape, value.shape, strict=False)
    fits = value.ndim == len(spec.shape) and all(ours in (None, got) for ours, got in sizes)
    if not fits or value.dtype != spec.dtype:
        raise Unfit(
            batch,
            f"the export takes {spec}, and the transforms give {value.dtype} "
            f"{list(value.shape)}. Resize the input, or export again for this size.",
        )
    return np.ascontiguousarray(value)
