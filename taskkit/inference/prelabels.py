"""`predict --labels`: predictions as a data set, in a folder that held nothing before."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from taskkit.components import Sample
from taskkit.files import staging, unused_name, writing
from taskkit.inference.predictor import Predictor, Result
from taskkit.logs import log

_UNSAFE = re.compile(r"[^\w ().+-]|^[ .]|[ .]$")


@contextmanager
def labelling(folder: Path) -> Iterator[Callable[[Predictor, Sample, Result], None]]:
    """Give a function that adds a sample. Files stay hidden until all are written."""
    taken: set[str] = set()

    def add(predictor: Predictor, sample: Sample, prediction: Result) -> None:
        stem = unicodedata.normalize("NFC", Path(sample["meta"]["source"]).stem[:60])
        name = unused_name(_UNSAFE.sub("_", stem) or "_", taken)
        with writing(folder, "--labels"):
            predictor.task.write_label(sample, prediction, hidden, name, predictor.derived)

    with staging(folder, "--labels") as hidden:
        yield add
    if taken:
        log.info(
            "Labelled %d inputs in %s. Correct the model's mistakes, then train with --data %s",
            *(len(taken), folder, folder),
        )
