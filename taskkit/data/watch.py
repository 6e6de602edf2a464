"""Record the files that samples are read from, so that a resume can name those that were edited.

Files are known by their content and place in the data, so a folder may be moved or copied.
"""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from taskkit.components import Dataset, optional
from taskkit.errors import SkipSample, UserError, counted
from taskkit.files import crc_of

MOST_WHOLE, SAMPLED = 50_000, 5_000
"""A larger data set than the first is looked at in this many evenly spaced places."""
_MOST_READ, _GIVE_UP_AFTER = 2 << 30, 8
_UNKNOWN = -1


def spaced(count: int) -> range:
    return range(0, count, 1 if count <= MOST_WHOLE else -(-count // SAMPLED))


class Watched:
    """`record` has a row for each entry of `files`: their size, and their checksum or their time.

    Checksums are taken of the first 2 GB of files, which keeps the start quick.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.files = files_of(dataset)
        self._room = _MOST_READ
        self.record = np.array([*map(self._row, self.files)], np.int64).reshape(-1, 3)

    def _row(self, files: list[Path]) -> tuple[int, int, int]:
        with suppress(OSError, ValueError):
            states = [file.stat() for file in files]
            if (size := sum(state.st_size for state in states)) > self._room:
                return size, _UNKNOWN, max(int(state.st_mtime) for state in states)
            self._room, crc = self._room - size, 0
            for file in files:
                crc = crc_of(file, crc)
            return size, crc, _UNKNOWN
        return _UNKNOWN, _UNKNOWN, _UNKNOWN

    def changed_since(self, then: np.ndarray) -> tuple[list[str], list[str]]:
        """Name the files that differ, and those of which only the time is known to."""
        now = self.record
        if now.shape != then.shape:
            return [f"{counted(len(then), 'file')} then, {len(now)} now"], []
        differs = (now != then) & (now != _UNKNOWN) & (then != _UNKNOWN)
        edited = (now[:, 0] != then[:, 0]) | differs[:, 1]
        return self._names(edited), self._names(differs[:, 2] & ~edited)

    def _names(self, chosen: np.ndarray) -> list[str]:
        rows = np.flatnonzero(chosen)
        return [" or ".join(map(str, self.files[row])) or "an unreadable sample" for row in rows]


def files_of(dataset: Dataset) -> list[list[Path]]:
    """List the files that a dataset declares, or else the paths among each sample's fields."""
    if declared := optional(dataset, "files_to_watch"):
        return [[Path(file) for file in files] for files in declared(spaced(len(dataset)))]
    rows: list[list[Path]] = []
    for index in () if optional(dataset, "generated") else spaced(len(dataset)):
        rows.append([])
        with suppress(SkipSample, UserError, AttributeError):  # the check names a faulty sample
            rows[-1] = [Path(v) for v in dataset[index].values() if isinstance(v, os.PathLike)]
        if len(rows) == _GIVE_UP_AFTER and not any(rows):
            break
    return rows if any(rows) else []
