"""`predict --labels`: predictions as a data set, in a folder that held nothing before."""

import logging
import re
import unicodedata
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from taskkit.components import Sample
from taskkit.files import staging, writing
from taskkit.task import Task

log = logging.getLogger("taskkit")

_UNSAFE = re.compile(r"[^\w ().+-]|^[ .]|[ .]$")


class Labels:
    """Files wait in a hidden folder until all are written, so that no half set is trained on."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._whole = folder, staging(folder, "--labels")
        self._taken: set[str] = set()

    def __enter__(self) -> "Labels":
        self._staging = self._whole.__enter__()
        return self

    def add(
        self, task: Task, derived: Mapping[str, Any], sample: Sample, prediction: Mapping[str, Any]
    ) -> None:
        stem = unicodedata.normalize("NFC", Path(sample["meta"]["source"]).stem[:60])
        stem = _UNSAFE.sub("_", stem) or "_"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        with writing(self.folder, "--labels"):
            task.write_label(sample, prediction, self._staging, name, derived)

    def __exit__(self, *failure: Any) -> None:
        self._whole.__exit__(*failure)
        if self._taken and not failure[0]:
            log.info(
                "Labelled %d inputs in %s. Correct the model's mistakes, then train with --data %s",
                *(len(self._taken), self.folder, self.folder),
            )
