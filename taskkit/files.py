"""Helpers for files: all-or-nothing writes, checksums, and names that do not clash."""

import errno
import os
import shutil
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from taskkit.errors import UserError

PathLike = str | os.PathLike[str]
TEMPORARY = ".partial"
DISK_FULL = errno.ENOSPC, errno.EDQUOT
_WAITS = (0.05, 0.2, 0.5, 1, 2, 4) * (os.name == "nt")
RESUME = (
    "What was saved before is intact. Make room or fix the folder, then continue with --resume."
)


def write_atomically(path: Path, chunks: Iterable[bytes], remedy: str = RESUME) -> None:
    """Write a file that, whatever happens, holds either its old content or all of the new."""
    temporary = path.with_name(path.name + TEMPORARY)
    try:
        with temporary.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        for seconds in _WAITS:  # Windows replaces no file while it is being read
            with suppress(PermissionError):
                temporary.replace(path)
                return
            time.sleep(seconds)
        temporary.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path} ({error.strerror}). {remedy}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def crc_of(path: Path, crc: int = 0) -> int:
    """Compute a file's CRC-32, or continue one."""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
    return crc


def require_writable(path: Path, flag: str) -> None:
    """Refuse a place where no file can be made, before the work that would fill it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
        path.exists()  # its name may be too long
    except OSError as error:
        raise UserError(
            f"{flag} {path}: cannot write there ({error.strerror}). Choose another place."
        ) from None


class Names:
    """Gives out file names that differ in more than case, by numbering those that repeat."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))

    def unused(self, stem: str) -> str:
        names = (stem if n == 1 else f"{stem}-{n}" for n in self._numbers[stem.casefold()])
        name = next(name for name in names if name.casefold() not in self.taken)
        self.taken.add(name.casefold())
        return name


@contextmanager
def staging(out: Path, flag: str, last: str = "") -> Iterator[Path]:
    """Give a hidden folder, whose files move into `out` if all goes well: `last` at the end."""
    made = [path for path in (out, *out.parents) if not os.path.lexists(path)]
    hidden = out / ".unfinished"
    try:
        with writing(out, flag):
            out.mkdir(parents=True, exist_ok=True)
            if found := next(out.iterdir(), None):
                raise UserError(
                    f"{flag} {out}: this folder already holds {found.name}, and files are never "
                    "overwritten. Name a new or empty folder."
                )
            hidden.mkdir()
        try:
            yield hidden
        except BaseException:
            shutil.rmtree(hidden, ignore_errors=True)
            raise
        with writing(out, flag):
            for path in sorted(hidden.iterdir(), key=lambda path: path.name == last):
                if (out / path.name).exists():
                    raise UserError(
                        f"{flag} {out}: {path.name} has appeared there meanwhile, and is kept. "
                        f"The new files are in {hidden}."
                    )
                path.rename(out / path.name)
            hidden.rmdir()
    finally:
        with suppress(OSError):  # it is not empty
            for path in made:
                path.rmdir()


@contextmanager
def writing(out: Path, flag: str) -> Iterator[None]:
    """Turn an `OSError` into a `UserError` that names the flag and its folder."""
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{flag} {out}: {error.strerror}. Name a new folder with room in it."
        ) from None
