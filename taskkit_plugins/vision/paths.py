"""Finding the files that label lists name, however the machine that wrote them spelled paths."""

import codecs
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from taskkit import UserError

IMAGE_SUFFIXES = frozenset(
    [".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm"]
    + [".tif", ".tiff", ".webp"]
)
_SUFFIX = "|".join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))
IMAGE_NAME = rf"[^\t]{{1,1024}}?\.(?:{_SUFFIX})[\"']?"
"""A pattern for an image's path at the start of a list's line."""
_NAMES_IMAGE = re.compile(rf"\.(?:{_SUFFIX})\b", re.IGNORECASE)
_JUNK = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "filestate.txt"}
_NOTICE = re.compile(r"(licen[cs]e|readme|copying|notice)(\.(txt|md|rst))?$")
_IMAGE_TAIL = re.compile(r"_(image|img|sat|leftImg8bit)$", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def is_junk(name: str) -> bool:
    """Whether a file or folder of this name was left by a system or a tool, and is not data."""
    name = name.lower()
    return name.startswith(".") or name in _JUNK or bool(_NOTICE.match(name))


def is_image(name: str | Path) -> bool:
    return Path(name).suffix.lower() in IMAGE_SUFFIXES


def names_an_image(line: str) -> bool:
    return bool(_NAMES_IMAGE.search(line))


def walk(folder: Path, depth: int | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder down to `depth` levels, with its file names; sorted, and without junk."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in seen:  # a link back to a folder above
            folders.clear()
            continue
        seen.add(here.resolve())
        deepest = depth is not None and len(here.relative_to(folder).parts) >= depth
        folders[:] = [] if deepest else sorted(name for name in folders if not is_junk(name))
        yield here, sorted(name for name in files if not is_junk(name))


def images_under(folder: Path) -> list[Path]:
    return [parent / name for parent, names in walk(folder) for name in names if is_image(name)]


def holds_images(folder: Path) -> bool:
    return any(is_image(name) for _, names in walk(folder) for name in names)


def files_under(root: Path, inner: str = "") -> Iterator[Path]:
    """The files in `root / inner`, as paths from `root`."""
    for parent, names in walk(root / inner):
        here = parent.relative_to(root) if parent.is_relative_to(root) else parent
        yield from (here / name for name in names)


def tidy(name: str) -> str:
    """A listed path with forward slashes, and without the quotes or spaces around it."""
    name = name.strip()
    if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1]
    return name.replace("\\", "/")


def stem_of(name: str) -> str:
    """What pairs files: a name without its folders and any image suffix, in one Unicode form."""
    name = unicodedata.normalize("NFC", tidy(name).rpartition("/")[2])
    return name.rpartition(".")[0] if is_image(name) else name


def short_stem(name: str) -> str:
    """The stem without a tail such as `_image`, which the image's label does not share."""
    return _IMAGE_TAIL.sub("", stem_of(name))


def head(path: Path, size: int = 4096) -> str:
    """A file's beginning, to tell its format. A wrong encoding is reported when it is read."""
    try:
        with path.open("rb") as file:
            data = file.read(size)
    except OSError as error:
        raise UserError(
            f"{path}: cannot read this file ({error.strerror}); fix or remove it."
        ) from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if wide else "utf-8-sig", "replace").replace("\0", "")


def locate(root: Path, name: str) -> Path | None:
    """The existing file that a list under `root` means by `name`."""
    # Unlike Path.is_file, this gives False for a name that is too long to be a path.
    found = (path for path in _spellings(root, name) if os.path.isfile(path))  # noqa: PTH113
    return next(found, None)


def _spellings(root: Path, name: str) -> Iterator[Path]:
    yield root / name
    name = tidy(name)
    names = [name]
    if _ABSOLUTE.match(name):  # from another machine: the longest tail that exists here
        parts = [part for part in name.split("/") if part]
        names += ["/".join(parts[start:]) for start in range(len(parts))]
    for tail in names:
        stem, dot, suffix = tail.rpartition(".")
        cased = [stem + dot + form for form in (suffix, suffix.lower(), suffix.upper())]
        composed = [unicodedata.normalize(form, tail) for form in ("NFC", "NFD")]
        for spelling in dict.fromkeys(cased + composed):
            yield root / spelling
