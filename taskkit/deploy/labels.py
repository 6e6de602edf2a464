"""`predict --labels`: predictions as a data set, in a folder that held nothing before."""

import logging
import re
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from taskkit.errors import UserError
from taskkit.task import Sample, Task

log = logging.getLogger("taskkit")

_UNFINISHED = ".unfinished"
_UNSAFE = re.compile(r"[^\w ().+-]|^[ .]|[ .]$")


class Labels:
    """Files wait in a hidden folder until all are written, so that no half set is trained on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._staging = folder / _UNFINISHED
        self._taken: set[str] = set()

    def __enter__(self) -> "Labels":
        with self._writing():
            self._existed = self.folder.exists()
            self.folder.mkdir(parents=True, exist_ok=True)
            if found := next(self.folder.iterdir(), None):
                raise UserError(
                    f"--labels {self.folder}: this folder already holds {found.name}, and labels "
                    "are never overwritten. Name a new or empty folder."
                )
            self._staging.mkdir()
        return self

    def add(
        self, task: Task, derived: Mapping[str, Any], sample: Sample, prediction: Mapping[str, Any]
    ) -> None:
        stem = unicodedata.normalize("NFC", Path(sample["meta"]["source"]).stem[:60])
        stem = _UNSAFE.sub("_", stem) or "_"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if name.casefold() not in self._taken)
        self._taken.add(name.casefold())
        with self._writing():
            task.write_label(sample, prediction, self._staging, name, derived)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure or not self._taken:
            shutil.rmtree(self._staging, ignore_errors=True)
            if not self._existed and not any(self.folder.iterdir()):
                self.folder.rmdir()
            return
        with self._writing():
            for path in list(self._staging.iterdir()):
                if (self.folder / path.name).exists():
                    raise UserError(
                        f"--labels {self.folder}: {path.name} has appeared there meanwhile, and "
                        f"is kept. The new labels are in {self._staging}."
                    )
                path.rename(self.folder / path.name)
            self._staging.rmdir()
        log.info(
            "Labelled %d inputs in %s. Correct the model's mistakes, then train with --data %s",
            *(len(self._taken), self.folder, self.folder),
        )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"--labels {self.folder}: {error.strerror}. Name a new folder with room in it."
            ) from None
