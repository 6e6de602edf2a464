"""One walk of a data folder, which every format then looks at."""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from taskkit import UserError, listing
from taskkit_plugins.vision.discover.paths import by_stem, is_image

SAMPLED = 24
"""How many lines or files a guess about the rest is made from."""
_JUNK = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "filestate.txt"}
_SHEET = "-samples.png"  # what `check` draws
_NOTICE = re.compile(r"(licen[cs]e|readme|copying|notice)(\.(txt|md|rst))?", re.IGNORECASE)


class _Listing(NamedTuple):
    real: Path
    folders: list[str]
    files: list[str]
    junk: list[str]


class Folder:
    """A data folder, with the `Global` keys that say how to read it. No part is listed twice."""

    def __init__(
        self, root: Path, encoding: str | None = None, label_format: str | None = None, **keys: Any
    ) -> None:
        self.root, self.encoding, self.label_format, self.keys = root, encoding, label_format, keys
        self.notes: dict[Any, Any] = {}
        """What formats have worked out already."""
        self.passed: dict[str, list[Path]] = {}
        """Files that a format looked at and left, by reason. Another format may yet use them."""
        self._listings: dict[Path, _Listing] = {}

    def _list(self, at: Path) -> _Listing:
        if at not in self._listings:
            _, folders, files = next(os.walk(at), ("", [], []))
            junk = {*filter(_is_junk, [*folders, *files]), *filter(_NOTICE.fullmatch, files)}
            junk.update(name for name in folders if _is_run(at / name))
            junk.update(name for name in files if at.name == "output" and name.endswith(_SHEET))
            folders, files = (sorted(set(names) - junk) for names in (folders, files))
            self._listings[at] = _Listing(at.resolve(), folders, files, sorted(junk))
        return self._listings[at]

    def junk(self, at: Path) -> list[str]:
        """The names that a walk passes over: what systems and tools leave, and licences."""
        return self._list(at).junk

    def by_stem(self, top: Path) -> dict[str, list[Path]]:
        """The images under `top`, by their names without a suffix."""
        if top not in self.notes:
            self.notes[top] = by_stem(self.images(top))
        return self.notes[top]

    def subfolders(self, at: Path) -> list[Path]:
        return [at / name for name in self._list(at).folders]

    def walk(
        self, top: Path | None = None, depth: int | None = None
    ) -> Iterator[tuple[Path, list[str]]]:
        """Each folder down to `depth` levels, with its file names; sorted, and without junk."""
        seen, waiting = set(), [(top or self.root, 0)]
        while waiting:
            at, level = waiting.pop()
            if (real := self._list(at).real) not in seen:  # a link may lead back to a folder above
                seen.add(real)
                yield at, self._list(at).files
                if level != depth:
                    waiting += [(child, level + 1) for child in reversed(self.subfolders(at))]

    def named(self, pattern: str, depth: int | None = None) -> list[Path]:
        """The files whose whole names match `pattern`, in any letter case."""
        matches = re.compile(pattern, re.IGNORECASE | re.DOTALL).fullmatch
        return [
            at / name for at, names in self.walk(None, depth) for name in filter(matches, names)
        ]

    def files(self, inner: str | Path = "", notices: bool = False) -> Iterator[Path]:
        """The files in the subfolder `inner`, as paths from the root; or its licences and such."""
        for at, names in self.walk(self.root / inner):
            here = at.relative_to(self.root) if at.is_relative_to(self.root) else at
            chosen = filter(_NOTICE.fullmatch, self.junk(at)) if notices else names
            yield from (here / name for name in chosen)

    def images(self, top: Path | None = None, depth: int | None = None) -> Iterator[Path]:
        return (
            at / name for at, names in self.walk(top, depth) for name in filter(is_image, names)
        )

    def shown(self, paths: list[Path]) -> str:
        """The first few paths for a message, from the root on."""
        return listing([path.relative_to(self.root) for path in paths], 5)


def files_under(folder: Path) -> list[Path]:
    """The files at any depth, from `folder` on, sorted, without hidden files and the like."""
    return list(Folder(folder).files())


def images_under(folder: Path) -> list[Path]:
    """The image files at any depth, sorted, without hidden files and the like."""
    return list(Folder(folder).images())


def _is_junk(name: str) -> bool:
    """Whether a file or folder of this name was left by a system or a tool, and is not data."""
    return name.startswith(".") or name.lower() in _JUNK


def _is_run(at: Path) -> bool:
    """Whether a folder is one of our own runs, whose pictures are no data."""
    return all(os.path.lexists(at / name) for name in ("train.log", "config.yml", "metrics.jsonl"))


def head(path: Path, size: int = 4096) -> str:
    """Read a file's beginning, to tell its format. A wrong encoding is reported when it is read."""
    try:
        with path.open("rb") as file:
            data = file.read(size)
    except OSError as error:
        raise UserError(
            f"{path}: cannot read this file ({error.strerror}); fix or remove it."
        ) from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if wide else "utf-8-sig", "replace")
    return re.sub(r"\r\n?", "\n", text.replace("\0", ""))
