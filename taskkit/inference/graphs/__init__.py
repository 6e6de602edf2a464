"""The engines that run an exported graph. Each imports its library when it is built."""

from importlib.util import find_spec

from taskkit.config.sections import Settings
from taskkit.errors import UserError
from taskkit.inference.graphs.base import Graph, GraphFiles
from taskkit.inference.graphs.on_onnxruntime import OnnxGraph, providers
from taskkit.inference.graphs.on_openvino import OpenVinoGraph
from taskkit.inference.graphs.on_paddle import PaddleGraph
from taskkit.logs import log

__all__ = ["GraphFiles", "OnnxGraph", "open_graph"]


def open_graph(files: GraphFiles, settings: Settings) -> Graph:
    if not files.is_onnx:
        return PaddleGraph(files, settings)
    if settings.engine == "auto" and _suits_openvino(files, settings):
        try:
            return OpenVinoGraph(files, settings)
        except UserError as error:
            if not find_spec("onnxruntime"):
                raise
            log.info("Trying onnxruntime, since with OpenVINO: %s", error)
    return (OpenVinoGraph if settings.engine == "openvino" else OnnxGraph)(files, settings)


def _suits_openvino(files: GraphFiles, settings: Settings) -> bool:
    """An int8 graph stays with onnxruntime, which it was judged on, and so does a GPU."""
    if files.int8 or settings.device == "gpu" or not find_spec("openvino"):
        return False
    return not find_spec("onnxruntime") or len(providers(settings)) == 1
