"""PaddleOCR's dictionary files."""

import unicodedata
from pathlib import Path

from taskkit import UserError, counted, listing, log, read_text

MAX_BYTES = 4 << 20


def read_dictionary(path: str | Path, encoding: str | None = None) -> list[str]:
    """One entry per line, in order, as in PaddleOCR.

    A line is taken whole, even if it is empty or ends in spaces, and duplicates keep their index.
    """
    lines = read_text(path, encoding, max_bytes=MAX_BYTES).removesuffix("\n").split("\n")
    entries = [line for line in lines if line]
    if not entries:
        raise UserError(f"{path}: this dictionary is empty. List one character per line.")
    long = {number: line for number, line in enumerate(lines, 1) if not _is_one_sign(line)}
    words = [number for number, line in long.items() if not _is_one_sign(line.strip())]
    if 2 * len(words) >= len(entries):
        raise UserError(
            f"{path}:{words[0]}: {long[words[0]][:30]!r} is {len(long[words[0]])} characters. "
            "List one character per line, with no other columns beside it."
        )
    if long:
        shown = listing([f"{line[:30]!r} on line {number}" for number, line in long.items()], 5)
        log.warning(
            f"{path} has {counted(len(long), 'line')} with spaces or more beside the character: "
            f"{shown}. As in PaddleOCR, the whole line is a class, which no label matches. To "
            "learn the character, leave it alone on its line."
        )
    if empty := lines.count(""):
        log.info(f"{path} has {counted(empty, 'empty line')}. As in PaddleOCR, each is a class.")
    return lines


def _is_one_sign(line: str) -> bool:
    """Whether a line shows as at most one sign, as a flag or a letter with its marks does."""
    if len(line) < 2:
        return True
    if line != line.strip():
        return False
    flag = len(line) == 2 and all("\U0001f1e6" <= char <= "\U0001f1ff" for char in line)
    return flag or unicodedata.category(line[1]) in ("Mn", "Mc", "Me", "Sk", "Cf")
