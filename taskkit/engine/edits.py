"""Changes to a network's structure. A checkpoint lists them, to replay before its weights load."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from taskkit.errors import UserError
from taskkit.task import Node

# An edit is JSON with a `kind`. Its module has `replay(model, edit)`, which changes the model.
_MODULES = {"prune": "taskkit.deploy.prune.surgery", "quantize": "taskkit.deploy.int8.simulate"}


def replay(model: Any, edits: Sequence[Node], source: object) -> None:
    for edit in edits:
        if edit["kind"] not in _MODULES:
            raise UserError(
                f"{source} holds a network changed by '{edit['kind']}', which this taskkit does "
                "not know. Upgrade taskkit."
            )
        import_module(_MODULES[edit["kind"]]).replay(model, edit)
