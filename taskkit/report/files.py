"""The files that an evaluation is asked to write. They are checked before any scoring."""

import os
from dataclasses import dataclass
from pathlib import Path

from taskkit.errors import UserError
from taskkit.files import require_writable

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


def _writable(option: str, name: PathLike | None, *suffixes: str) -> Path | None:
    if name is None:
        return None
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes or os.path.isdir(path):  # noqa: PTH112 - never raises
        raise UserError(f"{option} {name}: name a file that ends in {suffixes[0]}.")
    require_writable(path, option)
    return path
