"""The one way to read users' text files, whatever system or editor saved them."""

import codecs
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from taskkit.errors import UserError

MAX_FILE_BYTES = 2 << 30
MAX_LINE_BYTES = 16 << 20
_CHUNK = 1 << 24
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_ENCODING_REMEDY = "save it as UTF-8, or name its encoding, as in -o Global.encoding=gbk"


def read_text(
    path: str | Path,
    encoding: str | None = None,
    remedy: str = _ENCODING_REMEDY,
    max_bytes: int = MAX_FILE_BYTES,
) -> str:
    """The file's text with `\\n` line ends. A byte-order mark wins over `encoding`."""
    try:
        if Path(path).stat().st_size > max_bytes:
            raise UserError(
                f"{path}: over the limit of {max_bytes >> 20:,} MB for a file of its kind. "
                "Check that it is the right file, or divide the data."
            )
        data = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise UserError(
            f"{path}: cannot read this file ({reason}). "
            f"Check the path; relative paths start at {Path.cwd()}."
        ) from None
    codec = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(codec or "utf-8")
    except LookupError:
        raise UserError(f"encoding: '{codec}' is unknown; try utf-8, gbk or cp1252.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not {codec or 'UTF-8'} text; {remedy}.") from None
    if "\0" in text:
        raise UserError(f"{path}: holds NUL bytes, so it is binary or UTF-16; {remedy}.")
    # Files joined with `cat` keep a mark at the start of each part.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def _too_long(path: Path, line: int) -> UserError:
    return UserError(
        f"{path}:{line}: this line is over the limit of {MAX_LINE_BYTES >> 20} MB. "
        "Check that the file has one entry per line."
    )


def _refuse_endless_lines(path: Path) -> None:
    """Before the whole file is in memory. `read_text` reports what is wrong otherwise."""
    with suppress(OSError, ValueError):
        if MAX_LINE_BYTES < path.stat().st_size <= MAX_FILE_BYTES:
            with path.open("rb") as file:
                line = 1
                while len(block := file.read(MAX_LINE_BYTES + 1)) > MAX_LINE_BYTES:
                    if b"\n" not in block and b"\r" not in block:
                        raise _too_long(path, line)
                    line += block.count(b"\n")


class Lines:
    """The non-blank lines of a file, held compactly: `lines[i]` is `(line number, text)`.

    A line of nothing but spaces and `separators`, as in a spreadsheet's empty row, is blank.
    """

    def __init__(self, path: str | Path, encoding: str | None = None, separators: str = "") -> None:
        self.path = Path(path)
        _refuse_endless_lines(self.path)
        # Arrays only, which worker processes share instead of copying.
        raw = self._data = np.frombuffer(f"{read_text(path, encoding)}\n".encode(), np.uint8)
        chunks = range(0, len(raw), _CHUNK)
        ends = np.concatenate([np.flatnonzero(raw[at : at + _CHUNK] == 10) + at for at in chunks])
        self._starts = np.concatenate([[0], ends + 1])
        lengths = ends - self._starts[:-1]
        if lengths.max() > MAX_LINE_BYTES:
            raise _too_long(self.path, lengths.argmax() + 1)
        filled = lengths > 0
        first = raw[self._starts[:-1]]
        maybe_blank = (first <= 32) | np.isin(first, [*separators.encode()])
        for row in np.flatnonzero(filled & maybe_blank):
            filled[row] = bool(self._row(int(row)).strip().strip(separators))
        self._rows = np.flatnonzero(filled)

    def _row(self, row: int) -> str:
        return self._data[self._starts[row] : self._starts[row + 1] - 1].tobytes().decode()

    def digest(self) -> str:
        """The same for the same lines, however the file was saved."""
        end = self._starts[self._rows[-1] + 1] if len(self) else 0
        return f"{zlib.crc32(self._data[:end].data):08x}"

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[int, str]:
        row = int(self._rows[index])
        return row + 1, self._row(row)

    def __iter__(self) -> Iterator[tuple[int, str]]:
        return (self[index] for index in range(len(self)))
