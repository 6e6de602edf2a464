"""Fill a new or empty folder with everything, or with nothing."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from taskkit.errors import UserError


@contextmanager
def staging(out: Path, flag: str, last: str = "") -> Iterator[Path]:
    """A hidden folder whose files move into `out` if all goes well, the one named `last` last."""
    made, hidden = (
        [path for path in (out, *out.parents) if not os.path.lexists(path)],
        out / ".unfinished",
    )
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
    try:
        yield
    except OSError as error:
        raise UserError(
            f"{flag} {out}: {error.strerror}. Name a new folder with room in it."
        ) from None
