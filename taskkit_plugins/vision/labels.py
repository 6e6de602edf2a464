"""Class names, and reading through a dataset's labels to derive something from them."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from taskkit import Dataset, Sample, SkipSample, UserError, listing

log = logging.getLogger("taskkit")

ClassList = list[str | int] | None
"""`Global.label_list`: the classes in order, or null to derive them."""
ANGLES = ("0", "90", "180", "270")
"""The classes that a text direction classifier may have."""
INTEGER = re.compile(r"-?[0-9]{1,18}")


def class_name(written: object) -> str:
    """One spelling for the names that look the same on screen."""
    return " ".join(unicodedata.normalize("NFC", str(written)).split())


def listed_classes(label_list: ClassList) -> list[str]:
    names = [class_name(label) for label in label_list or []]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"label_list names {listing(repeated)} more than once; keep one of each.")
    return names


def derive_classes(dataset: Dataset, names_in: Callable[[Sample], Iterable[str]]) -> list[str]:
    """The dataset's own `classes`, or else the names in its labels; numbers sort by value."""
    names = list(dict.fromkeys(map(class_name, getattr(dataset, "classes", ()))))
    if not names:
        found = {name for some in readable(dataset, range(len(dataset)), names_in) for name in some}
        names = sorted(found, key=lambda n: (0, int(n), n) if INTEGER.fullmatch(n) else (1, 0, n))
    if names:
        log.info(f"{len(names)} classes: {listing(names)}")
    warn_of_lookalikes(names)
    return names


def warn_of_lookalikes(names: list[str]) -> None:
    loose = {name: re.sub(r"^0+(?=\d)|\.0+$", "", name.strip("\"'").casefold()) for name in names}
    spellings = Counter(loose.values())
    if alike := [name for name in names if spellings[loose[name]] > 1]:
        log.warning(f"These count as different classes; respell any that are not: {listing(alike)}")


def readable(
    dataset: Dataset,
    indices: Iterable[int],
    read: Callable[[Sample], Any] = lambda sample: sample,
    faults: list[SkipSample] | None = None,
) -> Iterator[Any]:
    """What `read` gives for the samples that it can. The check before training names the others."""
    for index in indices:
        try:
            yield read(dataset[index])
        except SkipSample as error:
            if faults is not None:
                faults.append(error)
