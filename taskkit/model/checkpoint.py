"""Files of weights: taskkit's checkpoints, and Paddle's `.pdparams`.

A checkpoint is safetensors, with a JSON header that makes it stand alone.
A tensor's name starts with its group, as in `model/head.weight`.
"""

import json
import pickle
import zlib
from collections import OrderedDict
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from taskkit.components import Arrays
from taskkit.errors import UserError
from taskkit.files import write_atomically
from taskkit.model.card import FORMAT, CheckpointCard, RunCard

SUFFIX = ".safetensors"
GROUPS = ("model", "averaged", "averaging", "optimizer", "precision", "files")
_WEIGHTS = ("model", "averaged")
_OTHER = "Name a run folder, or a file that `taskkit train` wrote."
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


def save(path: Path, card: CheckpointCard, groups: Mapping[str, Arrays]) -> None:
    arrays = {
        f"{group}/{name}": np.require(array, requirements="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    checksums = {group: _checksum(members) for group, members in groups.items() if members}
    header = card.model_dump() | {"format": FORMAT, "checksums": checksums}
    metadata = {"taskkit": json.dumps(header)}
    write_atomically(path, [safetensors.numpy.save(arrays, metadata)])


def _checksum(arrays: Arrays) -> int:
    crc = 0
    for name in sorted(arrays):
        crc = zlib.crc32(np.ascontiguousarray(arrays[name]).data, zlib.crc32(name.encode(), crc))
    return crc


class Checkpoint:
    """A file's card and some `groups` of its tensors.

    They are read at once and the file is closed, as its run may replace it at any time.
    """

    def __init__(self, path: Path, groups: Collection[str] = _WEIGHTS) -> None:
        self.path = path
        self.groups: dict[str, Arrays] = {group: {} for group in groups}
        try:
            with safetensors.safe_open(str(path), "np") as file:
                header = dict(json.loads(file.metadata()["taskkit"]))
                for key in file.keys():  # noqa: SIM118 - it is no dict
                    group, _, name = key.partition("/")
                    if group in groups:
                        self.groups[group][name] = file.get_tensor(key)
        except (safetensors.SafetensorError, OSError) as error:
            if path.suffix != SUFFIX:
                raise UserError(
                    f"{path}: {'an export, ' * path.is_dir()}not a checkpoint. Name a run folder, "
                    f"or a {SUFFIX} or .pdparams file."
                ) from None
            raise UserError(
                f"{path}: not a readable checkpoint ({error}). If it was copied, copy it again."
            ) from None
        except (KeyError, TypeError, ValueError, RecursionError):
            raise UserError(
                f"{path}: a safetensors file, but not a taskkit checkpoint. {_OTHER}"
            ) from None
        remedy = f"If it was edited or copied, copy it again. {_OTHER}"
        card = self.card = CheckpointCard.read(header, path, "checkpoint", remedy)
        if card.resumable or "progress" in header or not card.edits_of("prune"):
            self.card = RunCard.read(header, path, "checkpoint", remedy)
        self.progress = self.card.progress if isinstance(self.card, RunCard) else None
        for group, arrays in self.groups.items():
            if not card.is_intact(group, _checksum(arrays)):
                raise UserError(
                    f"{path} is damaged: the checksum of its {group} tensors is wrong. If it was "
                    "copied, copy it again; or use another checkpoint of its run."
                )

    def weights(self) -> Arrays:
        """Give the weights that evaluation scores: the averaged ones, where there are any."""
        return self.groups["model"] | self.groups["averaged"]


def open_checkpoint(path: Path, groups: Collection[str] = _WEIGHTS) -> Checkpoint | None:
    """Open a file of weights, or return None for a `.pdparams` file, which has no card."""
    return None if path.suffix == ".pdparams" else Checkpoint(path, groups)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which was refused")
        return _ALLOWED[f"{module}.{name}"]


def read_pdparams(path: Path) -> Arrays:
    """Read a `.pdparams` file, which is a pickle, without running any code that it names."""
    try:
        with path.open("rb") as file:
            content = _ArraysOnly(file, encoding="latin1").load()
        return {
            str(name): _from_bfloat16(value) if value.dtype == np.uint16 else value
            for name, value in content.items()
            if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        }
    except Exception as error:  # a damaged pickle can raise anything
        raise UserError(
            f"{path}: not a plain file of weights ({error}). Download it again, or save it "
            "with paddle.save(model.state_dict(), path)."
        ) from None


def _from_bfloat16(bits: np.ndarray) -> np.ndarray:
    """Widen what Paddle stores as uint16: the upper halves of float32 values."""
    return np.asarray(bits.astype(np.uint32) << 16, np.uint32).view(np.float32)
