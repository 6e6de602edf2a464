"""PaddleOCR's published models, and the folders that hold them."""

from .export import DetectorExport, RecogniserExport
from .folder import InferenceFolder, read_folder
from .published import CLASSIFIERS, DETECTORS, RECOGNISERS

__all__ = ["CLASSIFIERS", "DETECTORS", "RECOGNISERS", "InferenceFolder", "read_folder"]
__all__ += ["DetectorExport", "RecogniserExport"]
