"""The checkpoint file: safetensors, with a JSON header that makes it stand alone.

Tensor names start with their group: `model/`, `averaged/`, `averaging/`, `optimizer/` or
`precision/`.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from taskkit.errors import UserError
from taskkit.model.weights import Arrays

FORMAT = 1
SUFFIX = ".safetensors"
TEMPORARY = ".partial"
GROUPS = ("model", "averaged", "averaging", "optimizer", "precision")


def cannot_write(path: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot write {path} ({error.strerror}). What was saved before is intact. "
        "Make room or fix the folder, then continue with --resume."
    )


def write_atomically(path: Path, data: bytes) -> None:
    """Whatever happens, `path` holds either its old content or all of the new."""
    temporary = path.with_name(path.name + TEMPORARY)
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise cannot_write(path, error) from None


def save(path: Path, header: Mapping[str, Any], groups: Mapping[str, Arrays]) -> None:
    arrays = {
        f"{group}/{name}": np.require(array, requirements="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    metadata = {"taskkit": json.dumps({"format": FORMAT, **header})}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


class Checkpoint:
    """Reads the header at once, and tensors on request."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safetensors.safe_open(str(path), "np")
            self.header: dict[str, Any] = json.loads(self._file.metadata()["taskkit"])
            version = int(self.header["format"])
        except (safetensors.SafetensorError, OSError) as error:
            if path.suffix != SUFFIX:
                raise UserError(
                    f"{path}: not a checkpoint. Name a run folder, or a {SUFFIX} or .pdparams "
                    "file; a config goes after -c."
                ) from None
            raise UserError(
                f"{path}: not a readable checkpoint ({error}). If it was copied, copy it again."
            ) from None
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{path}: a safetensors file, but not a taskkit checkpoint. Name a run folder, "
                "or a file that `taskkit train` wrote."
            ) from None
        if version > FORMAT:
            raise UserError(
                f"{path} has checkpoint format {version}, and this taskkit reads up to {FORMAT}. "
                "Upgrade taskkit."
            )

    def group(self, group: str) -> Arrays:
        prefix, names = f"{group}/", self._file.keys()
        return {
            name.removeprefix(prefix): self._file.get_tensor(name)
            for name in names
            if name.startswith(prefix)
        }

    def weights(self) -> Arrays:
        """The set that evaluation scores: the averaged one, where there is one."""
        return self.group("model") | self.group("averaged")
