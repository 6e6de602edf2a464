"""The ways to run a network, behind one interface. Each imports its library when it is built."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from taskkit import runtime
from taskkit.components import Arrays, Batch
from taskkit.config.sections import Settings
from taskkit.errors import UserError, gist, require_for_onnx, require_paddle
from taskkit.logs import log
from taskkit.model.manifest import GRAPH_FILES, Input, Manifest

_Sizes = tuple[tuple[str, int], ...]
"""The length of each free axis, by its name."""


class Network(Protocol):
    inputs: Sequence[str]
    on_cpu: bool
    model: Any
    """The Paddle layer, onnxruntime session or Paddle predictor that does the work."""

    def __call__(self, batch: Batch, /) -> dict[str, Any]: ...


class Layers:
    """An architecture with its weights, as training evaluates it."""

    def __init__(self, model: Any) -> None:
        from taskkit.inference import device

        self.model, self._infer = model, device.infer
        self.inputs: Sequence[str] = model.inputs
        self.on_cpu = device.on_cpu()

    def __call__(self, batch: Batch) -> dict[str, Any]:
        return self._infer(self.model, batch)


class Unfit(UserError):
    """These inputs do not fit an exported graph, though others may."""

    def __init__(self, batch: Batch, cause: str) -> None:
        super().__init__(f"{batch['meta'][0]['source']}: {cause}")
        self.cause = cause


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


class Graph:
    """An exported network."""

    model: Any
    on_cpu: bool

    def __init__(self, folder: Path, card: Manifest, settings: Settings) -> None:
        self._card, paths = card, [str(folder / name) for name in GRAPH_FILES[card.graph]]
        self.inputs: Sequence[str] = [spec.name for spec in card.inputs]
        try:
            self._open(paths, settings)
        except UserError:
            raise
        except Exception as error:  # each library has classes of its own
            raise UserError(
                f"{paths[0]} does not load ({gist(error)}). If it was copied, copy "
                "it again; otherwise export it again."
            ) from None

    def __call__(self, batch: Batch) -> dict[str, Any]:
        feed = {spec.name: _array_for(spec, batch) for spec in self._card.inputs}
        try:
            outputs = self._run(feed)
        except Exception as error:
            shapes = ", ".join(f"{name} {list(value.shape)}" for name, value in feed.items())
            raise Unfit(batch, f"the export fails on {shapes} ({gist(error)}).") from None
        return dict(zip(self._card.outputs, outputs, strict=True))

    def _open(self, paths: list[str], settings: Settings) -> None:
        raise NotImplementedError

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        raise NotImplementedError


class OnnxGraph(Graph):
    """Runs on onnxruntime. The commonest size of input gets a session of its own: knowing every
    size, onnxruntime keeps its blocked layout through resizing, and fuses additions."""

    REPEATS = 3
    _LARGEST_TO_COPY = 32 * 2**20

    def _open(self, paths: list[str], settings: Settings) -> None:
        require_for_onnx("onnxruntime")
        import onnxruntime

        path = Path(paths[0])
        self.model = _session(path, _providers(onnxruntime.get_available_providers(), settings))
        provider = self.model.get_providers()[0]
        self.on_cpu = provider == _CPU
        if settings.device == "gpu" and self.on_cpu:
            raise UserError(
                "Global.device: gpu, but onnxruntime finds none. Install onnxruntime-gpu on a "
                "machine with a GPU, or set Global.device to cpu."
            )
        if not self.on_cpu:
            log.info("Running on onnxruntime's %s", provider)
        small = path.stat().st_size <= self._LARGEST_TO_COPY
        self._content = path.read_bytes() if self.on_cpu and small else None  # the file may move
        self._seen: Counter[_Sizes] = Counter()
        self._usual: tuple[_Sizes, Any] = (), self.model

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        inputs = self.model.get_inputs()
        axes = (zip(used.shape, feed[used.name].shape, strict=True) for used in inputs)
        sizes = tuple((name, n) for pairs in axes for name, n in pairs if isinstance(name, str))
        usual, session = self._usual
        self._seen[sizes] += 1
        if self._content and self._seen[sizes] >= max(self.REPEATS, 2 * self._seen[usual]):
            usual, session = self._usual = sizes, _session(self._content, [_CPU], sizes)
        session = session if sizes == usual else self.model
        return session.run(None, {used.name: feed[used.name] for used in inputs})


def _session(graph: Path | bytes, providers: list[str], sizes: _Sizes = ()) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = runtime.threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it takes a new block of memory for each input size
    options.log_severity_level = 4  # what fails is raised too
    for name, length in sizes:
        options.add_free_dimension_override_by_name(name, length)
    return onnxruntime.InferenceSession(graph, options, providers=providers)


class PaddleGraph(Graph):
    def _open(self, paths: list[str], settings: Settings) -> None:
        require_paddle()
        from paddle import inference

        from taskkit.inference import device

        device.select(settings)
        self.on_cpu = device.on_cpu()
        config = inference.Config(*paths)
        config.disable_glog_info()
        if self.on_cpu:
            config.disable_onednn()  # Paddle 3.3.1 crashes in it, on resizing
            config.set_cpu_math_library_num_threads(runtime.threads())
        else:
            config.enable_use_gpu(256, 0)
        self.model = inference.create_predictor(config)

    def _run(self, feed: Arrays) -> list[np.ndarray]:
        for name in self.model.get_input_names():
            self.model.get_input_handle(name).copy_from_cpu(feed[name])
        self.model.run()
        names = self.model.get_output_names()
        return [self.model.get_output_handle(name).copy_to_cpu() for name in names]


GRAPHS: dict[str, type[Graph]] = {"onnx": OnnxGraph, "paddle": PaddleGraph}
_CPU = "CPUExecutionProvider"


def _providers(available: list[str], settings: Settings) -> list[str]:
    if settings.device == "cpu" or (settings.device == "auto" and settings.use_gpu is False):
        return [_CPU]
    return [name for name in available if name != "AzureExecutionProvider"]  # a remote service
