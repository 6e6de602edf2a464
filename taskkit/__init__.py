"""A plugin-based training toolkit on PaddlePaddle.

Public are the names in `__all__`, here and in `review`, `runtime` and `testing`.
All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from taskkit.components import (
    Arrays,
    Batch,
    Builder,
    Context,
    Dataset,
    Derived,
    Kind,
    Method,
    Metric,
    Node,
    PostProcess,
    Prediction,
    Sample,
    Shared,
    Transform,
)
from taskkit.errors import BadSample, SkipSample, UserError, counted, listing
from taskkit.foreign import Foreign, Published
from taskkit.problems import Problems
from taskkit.service import Answer, Service, TooLarge, Upload
from taskkit.task import ExportFormat, Inspection, Layout, Task

if TYPE_CHECKING:
    from taskkit.api import check, compare, evaluate, export, load, prune, train
    from taskkit.architecture import Architecture
    from taskkit.cache import Cache
    from taskkit.logs import log, printable
    from taskkit.model.download import fetch
    from taskkit.report.standalone import Report
    from taskkit.text import Lines, read_text

__all__ = [
    "Answer",
    "Architecture",
    "Arrays",
    "BadSample",
    "Batch",
    "Builder",
    "Cache",
    "Context",
    "Dataset",
    "Derived",
    "ExportFormat",
    "Foreign",
    "Inspection",
    "Kind",
    "Layout",
    "Lines",
    "Method",
    "Metric",
    "Node",
    "PostProcess",
    "Prediction",
    "Problems",
    "Published",
    "Report",
    "Sample",
    "Service",
    "Shared",
    "SkipSample",
    "Task",
    "TooLarge",
    "Transform",
    "Upload",
    "UserError",
    "check",
    "compare",
    "counted",
    "evaluate",
    "export",
    "fetch",
    "listing",
    "load",
    "log",
    "prune",
    "printable",
    "read_text",
    "train",
]

# Imported on first use, so that `taskkit --help` starts at once.
_LAZY = {
    "api": ["check", "compare", "evaluate", "export", "load", "prune", "train"],
    "architecture": ["Architecture"],
    "cache": ["Cache"],
    "logs": ["log", "printable"],
    "model.download": ["fetch"],
    "report.standalone": ["Report"],
    "text": ["Lines", "read_text"],
}
_MODULE_OF = {name: module for module, names in _LAZY.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'taskkit' has no attribute '{name}'")
    return getattr(import_module(f"taskkit.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
