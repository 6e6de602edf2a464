"""Where output goes: never over an input, and all of it or none."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from taskkit import UserError
from taskkit_plugins.vision import files_under, is_image

SUFFIXES = {".txt": "text", ".json": "json", ".hocr": "hocr", ".html": "hocr", ".pdf": "pdf"}


def format_of(asked: str | None, out: Path | None) -> str:
    """Settle the format from `--format` and the suffix of `--out`."""
    if not out:
        if asked == "pdf":
            raise UserError("--format pdf needs a file to write; add --out FILE.pdf.")
        return asked or "text"
    implied = SUFFIXES.get(out.suffix.lower())
    if not (kind := asked or implied):
        raise UserError(f"--out {out}: end it in one of {', '.join(SUFFIXES)}, or add --format.")
    if is_image(out) or implied not in (None, kind):
        raise UserError(f"--out {out}: that suffix does not fit --format {kind}. Change one.")
    return kind


def require_no_input(out: Path, inputs: Sequence[str], data: Path | None) -> None:
    if not os.path.exists(out):  # noqa: PTH110 (a Path raises for a name that is too long)
        return
    if not out.is_file():
        raise UserError(f"--out {out}: this is a folder or a device. Name a file.")
    for path in [data] if data else [Path(item).expanduser() for item in inputs]:
        files = [path / file for file in files_under(path)] if path.is_dir() else []
        read = [file for file in files if data or is_image(file) or file.suffix.lower() == ".pdf"]
        if any(file.exists() and file.samefile(out) for file in [path, *read]):
            raise UserError(f"--out {out}: this is an input, and is never replaced. Name another.")


@contextmanager
def staged(path: Path, flag: str) -> Iterator[Path]:
    """Give a place in a hidden folder. What is made there moves to `path` if all goes well."""
    try:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        within = target if target.is_dir() else target.parent
        with TemporaryDirectory(prefix=".unfinished-", dir=within) as hidden:
            yield (made := Path(hidden) / "output")
            if made.is_dir() and target.is_dir():
                for file in made.iterdir():
                    file.rename(target / file.name)
            elif made.exists():
                made.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(
            f"{flag} {path}: cannot write there ({error.strerror}). Choose another place."
        ) from None
