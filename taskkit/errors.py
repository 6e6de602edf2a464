"""The faults that are the user's to fix, and the wording they share."""

import re
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from importlib.util import find_spec

FEW = 16
"""The most names that a message lists in full."""


class UserError(Exception):
    """A wrong config, file or argument. The message names the place and the remedy; exit code 2."""


class SkipSample(Exception):
    """A sound sample that this config cannot use. It is left out, counted and named.

    Samples are tallied by `cause`, so keep what differs between them in `detail`.
    """

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.detail}: {self.cause}" if self.detail else self.cause


class BadSample(SkipSample):
    """A sample that cannot be read. More of these than `Global.max_bad_ratio` stop the run."""


def counted(number: float, noun: str) -> str:
    """For a message: `1 sample`, `2 samples`, `2 classes`."""
    shown = f"{number:.3g}" if isinstance(number, float) and number < 999 else f"{number:.0f}"
    if shown == "1":
        return f"1 {noun}"
    if re.search("[^aeiou]y$", noun):
        return f"{shown} {noun[:-1]}ies"
    return f"{shown} {noun}{'es' if noun.endswith(('s', 'x', 'tch')) else 's'}"


def listing(items: Sequence[object], most: int = 12) -> str:
    """The first few items for a message, and how many more there are."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def near(name: str, known: Iterable[str], lister: str = "") -> str:
    """The end of a message about an unknown name: the closest known one, or else the choices.

    Of many it gives the nearest few, and the command `lister` that shows them all.
    """
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    if close := get_close_matches(name.lower(), names, n=1, cutoff=0.7):
        return f"did you mean {names[close[0]]}?"
    if len(names) <= FEW:
        return f"known: {', '.join(names.values()) or 'none'}"
    nearest = ", ".join(names[key] for key in get_close_matches(name.lower(), names, 3, 0))
    return f"nearest of {len(names)}: {nearest}" + f"; `{lister}` shows all" * bool(lister)


def gist(error: object) -> str:
    """The end of a library's message, where the cause is, on one line."""
    text = " ".join(str(error).split())
    return text if len(text) <= 400 else f"...{text[-400:]}"


def install_paddle(cuda: str | None = None) -> str:
    """Give the command that installs Paddle, for the CPU or for a CUDA version such as `126`."""
    command = f'python -m pip install "paddlepaddle{"-gpu" * bool(cuda)}>=3.2.2,<3.4"'
    index = f" --extra-index-url https://www.paddlepaddle.org.cn/packages/stable/cu{cuda}/"
    return command + index * bool(cuda)


def require_paddle() -> None:
    if find_spec("paddle") is None:
        raise UserError(
            f"PaddlePaddle is not installed. For the CPU, run:\n  {install_paddle()}\n"
            f"For a GPU (CUDA 12.6; for another, see `taskkit doctor`):\n"
            f"  {install_paddle('126')}"
        )


def require_extra(feature: str, extra: str, *modules: str) -> None:
    """Refuse a feature whose modules are not installed, and name the extra that brings them."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise UserError(
            f"{feature} needs {missing[0]}, which is not installed. Install taskkit with its "
            f"`{extra}` extra, or run:\n  python -m pip install {' '.join(missing)}"
        )


def require_for_onnx(module: str) -> None:
    if module == "paddle2onnx" and sys.version_info >= (3, 13) and find_spec(module) is None:
        raise UserError(
            "paddle2onnx, which converts to ONNX, needs Python 3.12 or older. Export with one of "
            "those, or use --format paddle."
        )
    require_extra("ONNX", "export", module)
