"""`predict --labels`: keep a model's predictions as a data set to correct."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from taskkit.components import Prediction, Sample
from taskkit.errors import counted
from taskkit.files import Names, staging, writing
from taskkit.inference.predictor import Predictor
from taskkit.inference.result import stem_of
from taskkit.logs import log
from taskkit.signals import interruptible

_UNSAFE = re.compile(r"[^\w ().+-]|^[ .]|[ .]$")


@contextmanager
def labelling(folder: Path) -> Iterator[Callable[[Predictor, Sample, Prediction], None]]:
    """Give a function that adds a sample to a new folder, which fills once all are written."""
    names = Names()

    def add(predictor: Predictor, sample: Sample, prediction: Prediction) -> None:
        stem = unicodedata.normalize("NFC", stem_of(sample)[:60])
        name = names.unused(_UNSAFE.sub("_", stem) or "_")
        with writing(folder, "--labels"):
            predictor.task.write_label(sample, prediction, hidden, name, predictor.derived)

    with interruptible(), staging(folder, "--labels") as hidden:
        yield add
    if names.taken:
        log.info(
            "Labelled %s in %s. Correct the model's mistakes, then train with --data %s",
            *(counted(len(names.taken), "input"), folder, folder),
        )
