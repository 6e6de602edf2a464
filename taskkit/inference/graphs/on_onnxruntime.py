"""Run an ONNX graph on onnxruntime."""

import threading
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from taskkit import runtime
from taskkit.components import Arrays
from taskkit.config.sections import Settings
from taskkit.errors import UserError, require_for_onnx
from taskkit.inference.graphs.base import Graph
from taskkit.logs import log

_Sizes = tuple[tuple[str, int], ...]
"""The length of each free axis, by its name."""
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ON_REQUEST = {"tensorrt": "TensorrtExecutionProvider", "coreml": "CoreMLExecutionProvider"}
_NEVER = "AzureExecutionProvider"  # a remote service


class OnnxGraph(Graph):
    """The commonest size of input gets a session of its own: knowing every size, onnxruntime
    keeps its blocked layout through resizing, and fuses additions."""

    REPEATS = 3
    _LARGEST_TO_COPY = 32 * 2**20
    _MOST_SIZES = 1000

    def _open(self, settings: Settings) -> list[str]:
        require_for_onnx("onnxruntime")
        source, wanted = self._onnx_source(), providers(settings)
        self.model = _session(source, wanted)
        provider = self.model.get_providers()[0]
        self.on_cpu = provider == _CPU
        if settings.engine in _ON_REQUEST and provider != wanted[0]:
            raise UserError(
                f"--engine {settings.engine}: onnxruntime cannot start {wanted[0]}. Install the "
                "libraries that it needs, or leave the engine out."
            )
        if settings.device == "gpu" and self.on_cpu:
            raise UserError(
                "Global.device: gpu, but onnxruntime finds none. Install onnxruntime-gpu on a "
                "machine with a GPU, or set Global.device to cpu."
            )
        if not self.on_cpu:
            log.info("Running on onnxruntime's %s", provider)
        self._content = None
        if self.on_cpu and self._files.paths[0].stat().st_size <= self._LARGEST_TO_COPY:
            self._content = source.read_bytes() if isinstance(source, Path) else source
        self._seen: Counter[_Sizes] = Counter()
        self._usual: tuple[_Sizes, Any] = (), self.model
        self._counting = threading.Lock()
        return [used.name for used in self.model.get_inputs()]

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        axes = (zip(at.shape, feed[at.name].shape, strict=True) for at in self.model.get_inputs())
        sizes = tuple((name, n) for pairs in axes for name, n in pairs if isinstance(name, str))
        return self._session_for(sizes).run(None, feed)

    def _session_for(self, sizes: _Sizes) -> Any:
        with self._counting:
            if sizes in self._seen or len(self._seen) < self._MOST_SIZES:
                self._seen[sizes] += 1
            enough = max(self.REPEATS, 2 * self._seen[self._usual[0]])
            if self._content and self._seen[sizes] >= enough:
                self._usual = sizes, _session(self._content, [_CPU], sizes)
            return self._usual[1] if sizes == self._usual[0] else self.model


def providers(settings: Settings) -> list[str]:
    """Choose onnxruntime's providers. TensorRT and CoreML compile anew for each size of input,
    so they are used only on request."""
    import onnxruntime

    available = onnxruntime.get_available_providers()
    usual = [name for name in available if name not in (_NEVER, *_ON_REQUEST.values())]
    if asked := _ON_REQUEST.get(settings.engine):
        if asked not in available:
            raise UserError(
                f"--engine {settings.engine}: this build of onnxruntime has no {asked}. Install "
                "one that has, or leave the engine out."
            )
        return [asked, *usual]
    if settings.device == "cpu" or (settings.device == "auto" and settings.use_gpu is False):
        return [_CPU]
    return [_CUDA, _CPU] if _CUDA in usual else usual


def _session(graph: Path | bytes, providers: list[str], sizes: _Sizes = ()) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = runtime.threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it takes a new block of memory for each input size
    options.log_severity_level = 4  # what fails is raised too
    for name, length in sizes:
        options.add_free_dimension_override_by_name(name, length)
    retry = len(providers) > 1  # with the CPU alone; it announces that on stdout
    return onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=retry)
