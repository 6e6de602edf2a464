"""Lengths of time, as users write and read them."""

import re
from datetime import timedelta

from taskkit.errors import UserError

_UNITS = {"s(ec(ond)?s?)?": 1, "m(in(ute)?s?)?": 60, "h((ou)?rs?)?": 3600, "d(ays?)?": 86400}
_PIECE = r"(\d{1,9}(?:\.\d+)?|\.\d+) *([a-z]+) *"


def seconds_in(text: object, key: str) -> float:
    """Read a time such as `90s`, `10m` or `1h30m`. A bare number could mean any of them."""
    words = str(text).strip().lower()
    pieces = re.findall(_PIECE, words) if re.fullmatch(f"(?:{_PIECE})+", words) else []
    seconds = [
        float(number) * length
        for number, unit in pieces
        for pattern, length in _UNITS.items()
        if re.fullmatch(pattern, unit)
    ]
    if len(seconds) < len(pieces) or not sum(seconds):
        raise UserError(f"{key}: got {text}; give a time with its unit, as in 90s, 10m or 1h30m.")
    return sum(seconds)


def clock(seconds: float) -> str:
    """Write a time as `0:01:30`."""
    return str(timedelta(seconds=round(seconds)))
