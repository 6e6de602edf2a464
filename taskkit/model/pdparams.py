"""Read Paddle's `.pdparams`, which is a pickle, without running any code that it names."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np

from taskkit.errors import UserError
from taskkit.model.weights import Arrays

_RECONSTRUCT = np.empty(0).__reduce__()[0]
_FROM_BUFFER = np.empty(1).__reduce_ex__(5)[0]
_ALLOWED = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "numpy.core.multiarray._reconstruct": _RECONSTRUCT,
    "numpy._core.multiarray._reconstruct": _RECONSTRUCT,
    "numpy.core.numeric._frombuffer": _FROM_BUFFER,
    "numpy._core.numeric._frombuffer": _FROM_BUFFER,
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
        return _ALLOWED[f"{module}.{name}"]


def read_pdparams(path: Path) -> Arrays:
    try:
        with path.open("rb") as file:
            content = _ArraysOnly(file, encoding="latin1").load()
        arrays = {
            str(name): value
            for name, value in content.items()
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        }
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"{path}: not a plain file of weights ({error}). Download it again, or save it "
            "with paddle.save(model.state_dict(), path)."
        ) from None
    return arrays
