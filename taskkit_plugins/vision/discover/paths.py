"""Finding the files that labels name, however the machine that wrote them spelled paths."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

IMAGE_SUFFIXES = frozenset(
    [".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".ppm"]
    + [".tif", ".tiff", ".webp"]
)
_SUFFIX = "|".join(sorted(suffix[1:] for suffix in IMAGE_SUFFIXES))
IMAGE_NAME = rf"[^\t]{{1,1024}}?\.(?:{_SUFFIX})[\"']?"
"""A pattern for an image's path at the start of a list's line."""
_NAMES_IMAGE = re.compile(rf"\.(?:{_SUFFIX})\b", re.IGNORECASE)
_IMAGE_TAIL = re.compile(r"_(image|img|sat|leftImg8bit)$", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def is_image(name: str | Path) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES  # noqa: PTH122 (a Path is slow)


def names_an_image(line: str) -> bool:
    return bool(_NAMES_IMAGE.search(line))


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


def by_stem(files: Iterable[Path], stem: Callable[[str], str] = stem_of) -> dict[str, list[Path]]:
    """Group files by the `stem` of their names."""
    groups: dict[str, list[Path]] = {}
    for file in files:
        groups.setdefault(stem(file.name), []).append(file)
    return groups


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
