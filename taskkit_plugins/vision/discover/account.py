"""The account of a data folder: a verdict on every file."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from taskkit import counted, listing
from taskkit_plugins.vision.discover.folder import Folder
from taskkit_plugins.vision.discover.paths import is_image

MAX_ACCOUNTED = 1_000_000
NAMED_LATER = ""
"""The reason for files that their dataset names when it opens."""
_LITTER = re.compile(
    r"(licen[cs]e|readme|copying|notice|citation|changelog)\b.*"
    r"|.*\.(md|rst|py|sh|bat|ipynb|log|cach|cache|lock|bak|pdparams|safetensors|onnx|pt|pth)"
    r"|lock\.mdb",
    re.IGNORECASE,
)
_SNIFFED, _SHOWN = 8, 8


class Account(NamedTuple):
    """Each file is in exactly one of the three. Paths start at the data folder."""

    used: list[str]
    litter: list[str]
    """Files, and whole folders, that can be neither labels nor images."""
    unused: dict[str, list[str]]
    """The rest, by reason."""

    def phrases(self) -> list[str]:
        """A phrase for each reason, which names whole folders where it can."""
        files = [*self.used, *(path for paths in self.unused.values() for path in paths)]
        totals = _per_folder(files) if self.unused else Counter()
        return [
            f"{reason}: {_places(paths, totals)}"
            for reason, paths in self.unused.items()
            if reason != NAMED_LATER
        ]


def take_account(
    folder: Folder,
    used: Iterable[str | Path],
    spare: Mapping[str, list[Path]],
    looks_like: Callable[[Path], str],
) -> Account:
    """Judge every file, given those that a format reads and those it has a reason to leave out.

    `spare` may name whole folders. `looks_like` gives the reason for any other file but an image.
    """
    real = cache(os.path.realpath)  # two links may lead to one folder
    in_use: dict[str, set[str]] = {}
    for path in used:
        parent, _, name = os.fspath(path).rpartition(os.sep)
        in_use.setdefault(real(parent), set()).add(name)
    reasons = {path: reason for reason, paths in spare.items() for path in paths}
    account = Account([], [], {})
    for at, names in folder.walk():
        prefix = "" if at == folder.root else f"{at.relative_to(folder.root).as_posix()}/"
        here = in_use.get(real(at), set())
        account.used.extend(prefix + name for name in [*names, *folder.junk(at)] if name in here)
        account.litter.extend(prefix + name for name in folder.junk(at) if name not in here)
        whole = next((reasons[above] for above in (at, *at.parents) if above in reasons), None)
        alike: dict[str, list[str]] = {}
        for name in (name for name in names if name not in here):
            reason = reasons.get(at / name, whole)
            if not is_image(name) and _LITTER.fullmatch(name):
                account.litter.append(prefix + name)
                continue
            if reason is None and is_image(name):
                reason = "images without a label" if here else "pictures that no label goes with"
            elif reason is None:  # a folder of many such files is judged from its first few
                seen = alike.setdefault(Path(name).suffix, [])
                if len(seen) == _SNIFFED:
                    reason = seen[-1]
                elif _is_empty(at / name):
                    reason = "empty"
                else:
                    seen.append(reason := looks_like(at / name))
            account.unused.setdefault(reason, []).append(prefix + name)
    return account


def _is_empty(file: Path) -> bool:
    with suppress(OSError):
        return not file.stat().st_size
    return False


def _above(path: str) -> list[str]:
    """The folders that hold a file, from the top down."""
    return [path[: slash.end()] for slash in re.finditer("/", path)]


def _per_folder(paths: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for parent, count in Counter(path[: path.rfind("/") + 1] for path in paths).items():
        counts.update(dict.fromkeys(_above(parent), count))
    return counts


def _places(paths: list[str], totals: Counter[str]) -> str:
    """Name each folder that holds nothing else, and a few files of every other one."""
    counts, groups = _per_folder(paths), dict[str, list[str]]()
    for path in paths:
        whole = next((at for at in _above(path) if counts[at] == totals[at] > 1), None)
        groups.setdefault(whole or f"{path.rpartition('/')[0]}/*", []).append(path)
    places = [
        listing(files, 3) if at.endswith("*") else f"{at} ({counted(len(files), 'file')})"
        for at, files in groups.items()
    ]
    more = f"; and more in {counted(len(places) - _SHOWN, 'folder')}" * (len(places) > _SHOWN)
    return "; ".join(places[:_SHOWN]) + more
