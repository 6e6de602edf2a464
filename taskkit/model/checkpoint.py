"""The checkpoint file: safetensors, with a JSON header that makes it stand alone.

A tensor's name starts with its group, as in `model/head.weight`.
"""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from taskkit.errors import UserError
from taskkit.files import write_atomically
from taskkit.model.card import CheckpointCard, RunCard
from taskkit.model.weights import Arrays

SUFFIX = ".safetensors"
GROUPS = ("model", "averaged", "averaging", "optimizer", "precision")
_OTHER = "Name a run folder, or a file that `taskkit train` wrote."


def save(path: Path, card: CheckpointCard, groups: Mapping[str, Arrays]) -> None:
    arrays = {
        f"{group}/{name}": np.require(array, requirements="C")
        for group, members in groups.items()
        for name, array in members.items()
    }
    metadata = {"taskkit": json.dumps(card.model_dump())}
    write_atomically(path, [safetensors.numpy.save(arrays, metadata)])


class Checkpoint:
    """Reads the card at once, and tensors on request."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safetensors.safe_open(str(path), "np")
            header = dict(json.loads(self._file.metadata()["taskkit"]))
        except (safetensors.SafetensorError, OSError) as error:
            if path.suffix != SUFFIX:
                raise UserError(
                    f"{path}: {'an export, ' * path.is_dir()}not a checkpoint. Name a run folder, "
                    f"or a {SUFFIX} or .pdparams file."
                ) from None
            raise UserError(
                f"{path}: not a readable checkpoint ({error}). If it was copied, copy it again."
            ) from None
        except (KeyError, TypeError, ValueError):
            raise UserError(
                f"{path}: a safetensors file, but not a taskkit checkpoint. {_OTHER}"
            ) from None
        remedy = f"If it was edited or copied, copy it again. {_OTHER}"
        card = self.card = CheckpointCard.read(header, path, "checkpoint", remedy)
        if card.resumable or "progress" in header or not card.edits_of("prune"):
            self.card = RunCard.read(header, path, "checkpoint", remedy)
        self.progress = self.card.progress if isinstance(self.card, RunCard) else None

    def group(self, group: str) -> Arrays:
        prefix, names = f"{group}/", self._file.keys()
        return {
            name.removeprefix(prefix): self._file.get_tensor(name)
            for name in names
            if name.startswith(prefix)
        }

    def weights(self) -> Arrays:
        """Read the weights that evaluation scores: the averaged ones, where there are any."""
        return self.group("model") | self.group("averaged")


def open_checkpoint(path: Path) -> Checkpoint | None:
    """Open a file of weights, or return None for a `.pdparams` file, which has no card."""
    return None if path.suffix == ".pdparams" else Checkpoint(path)
