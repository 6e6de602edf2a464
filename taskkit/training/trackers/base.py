"""What every tracker does: name its curves, and continue them on a resume."""

import re
import sys
from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any, ClassVar

from taskkit.components import Node
from taskkit.config.job import Job
from taskkit.config.layers import without
from taskkit.errors import listing, require_extra
from taskkit.files import write_atomically
from taskkit.logs import json_ready, log, printable
from taskkit.model import runs
from taskkit.training.callbacks import POSITION, Record

_MAX_NAME = 200  # bytes, as MLflow may make a file name of it


class Tracker:
    """Sends each record as curves named `TRAIN/loss` or `EVAL/acc`.

    It starts by sending what `metrics.jsonl` holds and the tracker lacks, and skips the steps that
    the tracker has. So a resumed curve has no gap, and never doubles back.
    """

    client: ClassVar[str]
    """The module that it needs."""
    extra: ClassVar[str]
    refused: ClassVar[str]
    """A pattern for the characters that the client cannot take in a name."""
    _sending = False

    def open(self, folder: Path, config: Node) -> Mapping[str, Any]:
        """Start the tracked run. If it has curves already, give `TRAIN/step` and `EVAL/step`."""
        raise NotImplementedError

    def send(self, values: dict[str, float], split: str, step: int) -> None:
        raise NotImplementedError

    def close(self, failed: bool) -> None:
        raise NotImplementedError

    def on_start(self, folder: Path, config: Node) -> None:
        self._tags: dict[str, str] = {}
        self._held = self.open(folder, without(config, ["Callbacks", "wandb"]))  # may hold a login
        self._sending = True
        for record in runs.history(folder, sys.maxsize):
            self.on_log(record)

    def on_log(self, record: Record) -> None:
        split, step = record["split"].upper(), record["step"]
        values = {f"{split}/{k}": v for k, v in json_ready(without(record, POSITION)).items()}
        self._name([key for key in values if key not in self._tags])
        if self._sending and step > self._held.get(f"{split}/step", -1):
            self.send({self._tags[k]: v for k, v in values.items() if v is not None}, split, step)

    on_eval = on_log

    def on_end(self) -> None:
        if self._sending:
            self._sending = False
            self.close(failed=sys.exc_info()[1] is not None)

    def spell(self, key: str) -> str:
        """Write a key in the client's way, before any refused characters are replaced."""
        return key

    def _name(self, keys: list[str]) -> None:
        """Give each new key a curve of its own, under a name that the client takes."""
        if not keys:
            return
        wanted = {key: self.spell(printable(key)) for key in keys}
        cleaned = {
            key: re.sub(self.refused, "_", name).encode()[:_MAX_NAME].decode(errors="ignore")
            for key, name in wanted.items()
        }
        taken = set(self._tags.values())
        for key in sorted(keys, key=lambda key: cleaned[key] != wanted[key]):
            names = chain([cleaned[key]], (f"{cleaned[key]}_{n}" for n in count(2)))
            self._tags[key] = next(name for name in names if name not in taken)
            taken.add(self._tags[key])
        if changed := [f"{k} as {self._tags[k]}" for k in keys if self._tags[k] != wanted[k]]:
            log.info("%s shows %s", type(self).__name__, listing(changed, 3))
            if len(changed) > 3:
                log.info("All of them: %s", ", ".join(changed), extra={"file_only": True})


def earlier_id(folder: Path, tracker: str) -> str | None:
    """Read the id of the tracked run, if this folder holds a run that is being resumed."""
    file = folder / f"{tracker}.id"
    return file.read_text().strip() if file.is_file() and (folder / runs.LATEST).is_file() else None


def keep_id(folder: Path, tracker: str, known: str) -> None:
    write_atomically(folder / f"{tracker}.id", [known.encode()])


def require_clients(job: Job) -> None:
    """Refuse a config that names a tracker whose client is not installed."""
    for callback in job.listed("Callbacks"):
        kind = callback.factory
        if isinstance(kind, type) and issubclass(kind, Tracker):
            require_extra(f"{callback.path}: {kind.__name__}", kind.extra, kind.client)
