"""PaddleOCR's dictionary files."""

import unicodedata
from pathlib import Path

from taskkit import UserError, read_text

MAX_BYTES = 4 << 20


def read_dictionary(path: str | Path, encoding: str | None = None) -> list[str]:
    """One entry per line, in order. Whitespace is an entry, and duplicates keep their index."""
    lines = read_text(path, encoding, max_bytes=MAX_BYTES).split("\n")
    entries = [line for line in lines if line]
    if not entries:
        raise UserError(f"{path}: this dictionary is empty. List one character per line.")
    for number, line in enumerate(lines, 1):
        if len(line) > 1 and not _is_one_sign(line):
            raise UserError(
                f"{path}:{number}: {line[:30]!r} is {len(line)} characters. "
                "List one character per line, with no spaces or other columns beside it."
            )
    return entries


def _is_one_sign(line: str) -> bool:
    """Whether several code points show as one sign: a flag, or a letter with its marks."""
    flag = len(line) == 2 and all("\U0001f1e6" <= char <= "\U0001f1ff" for char in line)
    return flag or unicodedata.category(line[1]) in ("Mn", "Mc", "Me", "Sk", "Cf")
