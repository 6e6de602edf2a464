"""Changes to a network's structure. A card lists them, to replay before the weights load."""

from collections.abc import Sequence
from typing import Any

from taskkit.components import Node, optional
from taskkit.config.registry import EDITS, Registry
from taskkit.errors import UserError


class Misfit(UserError):
    """An edit was made to another architecture."""

    def __init__(self, difference: str) -> None:
        super().__init__(
            f"it fits only the architecture that it was made from: {difference}. "
            "Use the Architecture of the config that it was trained with."
        )


def replay(model: Any, edits: Sequence[Node], source: object, registry: Registry) -> None:
    for edit in edits:
        if "method" not in edit and edit["kind"] not in EDITS:
            raise UserError(
                f"{source} holds a network changed by '{edit['kind']}', which this taskkit does "
                "not know. Upgrade taskkit."
            )
        try:
            if "method" in edit:
                optional(registry.resolve("method", edit["method"]), "replay_edit")(model, edit)
            else:
                EDITS[edit["kind"]].load()(model, edit)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None
