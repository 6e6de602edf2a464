"""Changes to a network's structure. A card lists them, to replay before the weights load."""

from collections.abc import Sequence
from typing import Any

from taskkit.components import Node, optional
from taskkit.config.job import Job
from taskkit.config.registry import EDITS
from taskkit.errors import UserError

MERGE = "merge"
"""The kind of edit that `Task.merge_layers` makes."""


class Misfit(UserError):
    """An edit was made to another architecture."""

    def __init__(self, difference: str) -> None:
        super().__init__(
            f"it fits only the architecture that it was made from: {difference}. "
            "Use the Architecture of the config that it was trained with."
        )


def replay(model: Any, edits: Sequence[Node], source: object, job: Job) -> None:
    """Repeat the edits in order. A method must be one that the job's config names."""
    for edit in edits:
        if edit["kind"] == MERGE:
            job.task.merge_layers(model)
            continue
        method = edit.get("method")
        if edit["kind"] not in EDITS and f"'{method}'" not in repr(job.config.get("Methods")):
            raise UserError(
                f"{source} holds a network changed by '{method or edit['kind']}', which this "
                "taskkit does not know. Upgrade taskkit."
            )
        try:
            if edit["kind"] in EDITS:
                EDITS[edit["kind"]].load()(model, edit)
            else:
                optional(job.registry.resolve("method", str(method)), "replay_edit")(model, edit)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None
