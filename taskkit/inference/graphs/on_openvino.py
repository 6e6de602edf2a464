"""Run an ONNX graph on OpenVINO, on the CPU."""

import sys
import threading
from typing import Any

import numpy as np

from taskkit import runtime
from taskkit.components import Arrays
from taskkit.config.sections import Settings
from taskkit.errors import UserError, require_extra
from taskkit.inference.graphs.base import Graph
from taskkit.logs import log


def import_openvino() -> Any:
    """Import it without its telemetry package, which would report the import itself."""
    require_extra("--engine openvino", "openvino", "openvino")
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


class OpenVinoGraph(Graph):
    """Each new shape costs it time and memory for kernels, so a small batch goes row by row."""

    _FEW = 16

    def _open(self, settings: Settings) -> list[str]:
        if settings.device == "gpu":
            raise UserError("--engine openvino runs on the CPU. Set Global.device to cpu.")
        core = import_openvino().Core()
        able = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        half = able and settings.engine_dtype == "bfloat16"
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if half else "f32",  # it would choose unasked
            "INFERENCE_NUM_THREADS": runtime.threads(),
            "ENABLE_CPU_PINNING": False,
        }
        self.model = core.compile_model(core.read_model(self._onnx_source()), "CPU", options)
        self._request, self._turn = self.model.create_infer_request(), threading.Lock()
        ends = (end.partial_shape for end in [*self.model.inputs, *self.model.outputs])
        self._has_rows = len(self.model.inputs) == 1 and all(
            s.rank.is_static and len(s) and s[0].is_dynamic for s in ends
        )
        log.info("Running on OpenVINO, in %s", "bfloat16" if half else "float32")
        return [used.any_name for used in self.model.inputs]

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        count = len(next(iter(feed.values()))) if self._has_rows else 1
        if not 1 < count <= self._FEW:
            return self._infer(feed)
        rows = [self._infer({k: array[[at]] for k, array in feed.items()}) for at in range(count)]
        if len({tuple(part.shape for part in row) for row in rows}) > 1:
            return self._infer(feed)  # the graph sizes its outputs by what the batch holds
        return [np.concatenate(parts) for parts in zip(*rows, strict=True)]

    def _infer(self, feed: Arrays) -> list[np.ndarray]:
        with self._turn:
            return list(self._request.infer(feed, share_inputs=True).to_tuple())
