"""The trackers that write files in the run's folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from taskkit.components import Node
from taskkit.training.trackers.base import Tracker


class VisualDL(Tracker):
    """Writes curves to the run's `vdl` folder."""

    refused = "%"

    def open(self, folder: Path, config: Node) -> Mapping[str, Any]:
        from visualdl import LogWriter

        file = folder / "vdl" / "vdlrecords.taskkit.log"
        if file.exists():
            shutil.rmtree(file.parent, ignore_errors=True)
        self._writer = LogWriter(str(file.parent), file_name=file.name)
        return {}

    def send(self, values: dict[str, float], split: str, step: int) -> None:
        for tag, value in values.items():
            self._writer.add_scalar(tag, value, step)

    def close(self, failed: bool) -> None:
        self._writer.close()


class TensorBoard(VisualDL):
    """Writes curves to the run's `tensorboard` folder."""

    client, extra, refused = "tensorboardX", "tensorboard", r"[^-/\w.]"

    def open(self, folder: Path, config: Node) -> Mapping[str, Any]:
        from tensorboardX import SummaryWriter

        place = (folder / "tensorboard").absolute()
        for earlier in place.glob("*.tfevents.*.taskkit"):
            earlier.unlink()
        # The purge makes a TensorBoard that is running forget the files just removed.
        self._writer = SummaryWriter(
            str(place), purge_step=0, flush_secs=10, filename_suffix=".taskkit"
        )
        return {}
