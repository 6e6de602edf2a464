"""Changes to a network's structure. A checkpoint lists them, to replay before its weights load."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from taskkit.components import Node
from taskkit.errors import UserError

# An edit is JSON with a `kind`. Its module has `replay(model, edit)`, which changes the model.
_MODULES = {"prune": "taskkit.compress.prune.surgery", "quantize": "taskkit.compress.int8.simulate"}


class Misfit(Exception):
    """An edit was made to another architecture. The message says how they differ."""


def replay(model: Any, edits: Sequence[Node], source: object) -> None:
    for edit in edits:
        if edit["kind"] not in _MODULES:
            raise UserError(
                f"{source} holds a network changed by '{edit['kind']}', which this taskkit does "
                "not know. Upgrade taskkit."
            )
        try:
            import_module(_MODULES[edit["kind"]]).replay(model, edit)
        except Misfit as error:
            raise other_architecture(source, error) from None


def other_architecture(source: object, difference: object) -> UserError:
    return UserError(
        f"{source} fits only the architecture that it was made from: {difference}. "
        "Use the Architecture of the config that it was trained with."
    )
