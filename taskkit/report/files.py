"""The files that an evaluation is asked to write. They are checked before any scoring."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from taskkit.errors import UserError
from taskkit.model.checkpoint import TEMPORARY

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Files:
    report: Path | None
    details: Path | None

    @classmethod
    def checked(cls, report: PathLike | None, details: PathLike | None) -> "Files | None":
        if report is None and details is None:
            return None
        files = cls(
            _writable("--report", report, ".html", ".htm"),
            _writable("--details", details, ".jsonl"),
        )
        if files.details and files.details.is_file():  # it may be a run's metrics, or labels
            with files.details.open("rb") as file:
                if not b'{"source": '.startswith(file.read(11)):
                    raise UserError(
                        f"--details {details}: this file exists and holds something else. "
                        "Choose another name."
                    )
        return files


def write(path: Path, chunks: Iterable[bytes]) -> None:
    """All of the new file, or the old one."""
    temporary = path.with_name(path.name + TEMPORARY)
    try:
        with temporary.open("wb") as file:
            file.writelines(chunks)
        temporary.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path} ({error.strerror}). Choose another place.") from None
    finally:
        temporary.unlink(missing_ok=True)


def _writable(option: str, name: PathLike | None, *suffixes: str) -> Path | None:
    if name is None:
        return None
    path = Path(name).expanduser()
    try:
        if path.suffix.lower() not in suffixes or path.is_dir():
            raise UserError(f"{option} {name}: name a file that ends in {suffixes[0]}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(
            f"{option} {name}: cannot write there ({error.strerror}). Choose another place."
        ) from None
    return path
