"""Check and write the files that `--report` and `--details` name."""

from pathlib import Path

from taskkit.errors import UserError
from taskkit.files import PathLike, require_writable, write_atomically
from taskkit.logs import log

REMEDY = "Choose another place."
_SUFFIXES = {"--report": (".html", ".htm"), "--details": (".jsonl",)}


def checked_file(flag: str, name: PathLike | None) -> Path | None:
    """Refuse a `--report` or `--details` file that cannot be written, before any scoring."""
    if name is None:
        return None
    path, suffixes = Path(name).expanduser(), _SUFFIXES[flag]
    wrong = UserError(f"{flag} {name}: name a file that ends in {suffixes[0]}.")
    if path.suffix.lower() not in suffixes:
        raise wrong
    require_writable(path, flag)
    if path.is_dir():
        raise wrong
    if flag == "--details" and path.is_file():  # it may be a run's metrics, or labels
        with path.open("rb") as file:
            if not b'{"source": '.startswith(file.read(11)):
                raise UserError(
                    f"{flag} {name}: this file exists and holds something else. "
                    "Choose another name."
                )
    return path


def write_page(path: Path, page: str) -> None:
    write_atomically(path, [page.encode(errors="backslashreplace")], REMEDY)
    log.info("Wrote the report to %s", path)
