"""Refuse a misspelt optional attribute, which would otherwise leave the default in force."""

from itertools import product
from typing import Any

from rapidfuzz.distance import OSA

from taskkit.components import OPTIONAL
from taskkit.errors import UserError

_NOT_THEIRS = ("taskkit.components", "paddle.", "builtins")


def refuse_misspellings(kind: str, component: Any) -> None:
    if kind in OPTIONAL:
        _check(component, list(OPTIONAL[kind]))
    if kind == "architecture" and hasattr(component, "sublayers"):
        for layer in component.sublayers():
            _check(layer, ["simplify"])


def _check(component: Any, known: list[str]) -> None:
    """In a class that sets the right name too, a similar one is taken to mean something else."""
    names = set(getattr(component, "__dict__", ()))
    for owner in (c for c in type(component).__mro__ if not c.__module__.startswith(_NOT_THEIRS)):
        names.update(vars(owner))
        for right, name in product(set(known) - names, sorted(names)):
            if _misspells(name, right):
                raise UserError(
                    f"{type(component).__name__} has the attribute {name}, which taskkit does not "
                    f"read; did you mean {right}? If not, rename it, or set {right} beside it."
                )


def _misspells(name: str, right: str) -> bool:
    """The shorter the right name, the more honest words lie near it, so the less may differ."""
    ours, theirs = (text.replace("_", "").lower() for text in (right, name))
    if theirs[:1] != ours[0] or name.startswith("_"):
        return name.endswith("r_is_better") and right == "higher_is_better"
    if right.count("_") > 1:
        return OSA.distance(ours, theirs) <= 3
    if theirs[: len(ours) - 1] == ours[:-1]:  # another form of the word: generate, decoder, group
        return theirs == ours and "_" in right
    swapped = sorted(ours) == sorted(theirs)
    return OSA.distance(ours, theirs) == 1 and (swapped or len(ours) > 6)
