"""Class names, and reading through a dataset's labels to derive something from them."""

import unicodedata
from collections.abc import Iterable, Iterator

from taskkit import Dataset, Sample, SkipSample


def class_name(written: object) -> str:
    """One spelling for the names that look the same on screen."""
    return " ".join(unicodedata.normalize("NFC", str(written)).split())


def readable(
    dataset: Dataset, indices: Iterable[int], faults: list[SkipSample] | None = None
) -> Iterator[Sample]:
    """The samples that can be read. The check before training names the others."""
    for index in indices:
        try:
            yield dataset[index]
        except SkipSample as error:
            if faults is not None:
                faults.append(error)
