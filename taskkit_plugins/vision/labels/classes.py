"""Names of classes and keypoints: their spelling, and deriving them from a dataset."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from taskkit import Dataset, Sample, UserError, counted, listing, log
from taskkit_plugins.vision.labels.samples import readable

ClassList = list[str | int] | None
"""`Global.label_list`: the classes in order, or null to derive them."""
INTEGER = re.compile(r"-?[0-9]{1,18}")
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(128, 256)}


def class_name(written: object) -> str:
    """Give names that look the same on screen one spelling.

    Those bytes of a folder's name that are not UTF-8 are read as Latin-1.
    """
    return " ".join(unicodedata.normalize("NFC", str(written).translate(_AS_LATIN_1)).split())


def listed_classes(label_list: ClassList) -> list[str]:
    """The names in `Global.label_list`, which must differ."""
    names = [class_name(label) for label in label_list or []]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"label_list names {listing(repeated)} more than once; keep one of each.")
    return names


def derive_classes(dataset: Dataset, names_in: Callable[[Sample], Iterable[str]]) -> list[str]:
    """The dataset's own `classes`, or else the names in its labels."""
    names = list(dict.fromkeys(map(class_name, getattr(dataset, "classes", ()))))
    if not names:
        found = {name for some in readable(dataset, range(len(dataset)), names_in) for name in some}
        names = in_order(found)
    if names:
        log.info(f"{counted(len(names), 'class')}: {listing(names)}")
    warn_of_lookalikes(names)
    return names


def in_order(names: Iterable[str]) -> list[str]:
    """Sort class names. Numbers come first, by value."""
    return sorted(names, key=lambda n: (0, int(n), n) if INTEGER.fullmatch(n) else (1, 0, n))


def classes_by_sample(
    dataset: Dataset, names_in: Callable[[Sample], Iterable[object]], most: int
) -> list[list[str]] | None:
    """Read each sample's classes, for `Task.find_classes`, unless there are over `most` samples."""
    if len(dataset) > most or getattr(dataset, "generated", False):
        return None
    found = (next(readable(dataset, [index], names_in), ()) for index in range(len(dataset)))
    return [list(map(str, names)) for names in found]


def require_same_classes(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> None:
    """Refuse a teacher with other `classes`, for `Task.require_teacher`."""
    if set(theirs["classes"]) != set(ours["classes"]):
        raise UserError(
            f"its classes are {listing(theirs['classes'])}, and this data's are "
            f"{listing(ours['classes'])}. Train the teacher on data with the same classes."
        )


def derive_skeleton(dataset: Any) -> dict[str, Any]:
    """The dataset's `skeleton` as `point_names`, `mirror` and `edges`, for `Task.derive`."""
    names, mirror, edges = dataset.skeleton
    if pairs := [f"{names[at]}/{names[twin]}" for at, twin in enumerate(mirror) if at < twin]:
        log.info(f"{len(names)} keypoints. A flip swaps {listing(pairs)}")
    else:
        log.warning(
            "A flip swaps none of the keypoints. If some are twins, put `left` and `right` in "
            "their names or give YOLO's `flip_idx`; otherwise flips teach the wrong sides."
        )
    return {"point_names": names, "mirror": mirror, "edges": edges}


def warn_of_lookalikes(names: list[str]) -> None:
    """Warn of names that differ only in case, quotes or leading zeros."""
    loose = {name: re.sub(r"^0+(?=\d)|\.0+$", "", name.strip("\"'").casefold()) for name in names}
    spellings = Counter(loose.values())
    if alike := [name for name in names if spellings[loose[name]] > 1]:
        log.warning(f"These count as different classes; respell any that are not: {listing(alike)}")
