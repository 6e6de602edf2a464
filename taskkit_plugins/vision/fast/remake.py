"""Lets a costly layer keep less for its backward pass, by making its input again.

An activation or a normalisation keeps its own input anyway, and is quick to repeat.
"""

from collections.abc import Callable
from typing import Any

from paddle import Tensor

Recipe = tuple[Callable[..., Tensor], list[Tensor]]


def offer(y: Tensor, make: Callable[..., Tensor], *sources: Tensor) -> Tensor:
    """Note on `y` that `make(*sources)` gives its values, until it is changed in place."""
    if not y.stop_gradient:
        y._taskkit_recipe = (make, [source.detach() for source in sources]), y.inplace_version
    return y


def recipe(y: Tensor) -> Recipe | None:
    found, version = getattr(y, "_taskkit_recipe", (None, None))
    return found if found and version == y.inplace_version else None


def keep(ctx: Any, x: Tensor, weight: Tensor, worthwhile: bool) -> None:
    """Save a `PyLayer`'s input, or what it can be made from, and its weight."""
    ctx.make, sources = (worthwhile and recipe(x)) or (None, [x])
    ctx.save_for_backward(*sources, weight)


def kept(ctx: Any) -> tuple[Tensor, Tensor]:
    """The input and the weight that `keep` was given."""
    *sources, weight = ctx.saved_tensor()
    return ctx.make(*sources) if ctx.make else sources[0], weight
