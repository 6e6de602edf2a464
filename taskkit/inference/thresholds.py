"""Which keys of a post-processor are safe to take from a stranger, call by call."""

from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator

from taskkit.config.schema import Component, parameters

_LARGEST = 1000


def thresholds_of(component: Component) -> dict[str, tuple[Any, float]]:
    """Give the annotation and value of each key that is a float.

    The other keys may name a file or a component, or bound the work that an input causes.
    """
    found = {}
    for name, key in parameters(component.factory).items():
        hint = key.annotation
        value = component.arguments.get(name, key.default)
        is_float = (get_args(hint)[0] if get_origin(hint) is Annotated else hint) is float
        if is_float and not key.shared:
            found[name] = Annotated[hint, AfterValidator(_moderate)], value
    return found


def _moderate(value: float) -> float:
    if not abs(value) <= _LARGEST:
        raise ValueError(f"Input should be from -{_LARGEST} to {_LARGEST}")
    return value
