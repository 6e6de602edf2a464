"""What a stored model says of itself, whatever stores it. It is validated once, when read."""

import math
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError, field_validator

from taskkit.components import Node
from taskkit.config.job import Job
from taskkit.errors import UserError

FORMAT = 2
"""Format 1 lacks `checksums` and a checkpoint's group `files`, and is read without them."""
_EDIT_KEYS = {"prune": ["tensors"], "quantize": ["ranges", "points", "layers", "float"]}
Card = TypeVar("Card", bound="ModelCard")


class ModelCard(BaseModel, frozen=True):
    """All that is needed to build a model again, besides its weights."""

    format: int
    package: str
    borrowed: dict[str, str]
    """The package of each component that is neither the core's nor the task's."""
    config: Node
    derived: Node
    edits: list[Node]
    """What was done to the network's structure, in order. Each has a `kind`."""
    origin: Node
    """Digests of the config file, which tell what has been edited since training."""
    data: dict[str, str]
    """The fingerprints of `Train` and `Eval`."""
    checksums: dict[str, int] = {}
    """The CRC-32 of each group of tensors, or of each file of an export."""

    @classmethod
    def of(cls: type[Card], job: Job, /, **fields: Any) -> Card:
        """Make the card of a job's model. `fields` add to what the job tells, or replace it."""
        known: Node = {"format": FORMAT, "taskkit": version("taskkit"), "config": job.config}
        known |= {"package": job.registry.package, "borrowed": job.registry.borrowed}
        known |= {"derived": job.derived, "edits": [], "origin": {}, "data": {}}
        return cls.model_validate(known | fields)

    @classmethod
    def read(cls: type[Card], header: Node, source: object, kind: str, remedy: str) -> Card:
        """Validate the header of a `kind` of file: a checkpoint or an export."""
        if isinstance(found := header.get("format"), int) and found > FORMAT:
            raise UserError(
                f"{source} has {kind} format {found}, and this taskkit reads up to {FORMAT}. "
                "Upgrade taskkit."
            )
        if found == 2 and "checksums" not in header:
            raise UserError(f"{source}: the header of this {kind} lacks checksums. {remedy}")
        try:
            return cls.model_validate(header)
        except ValidationError as error:
            faults = "; ".join(map(_fault, error.errors()))
            raise UserError(f"{source}: the header of this {kind} {faults}. {remedy}") from None

    @field_validator("config")
    @classmethod
    def _names_task(cls, config: Node) -> Node:
        if not isinstance(node := config.get("Architecture"), dict) or "model_type" not in node:
            raise ValueError("it lacks Architecture.model_type")
        return config

    @field_validator("edits")
    @classmethod
    def _are_whole(cls, edits: list[Node]) -> list[Node]:
        for edit in edits:
            if lacking := {"kind", *_EDIT_KEYS.get(str(edit.get("kind")), ())} - edit.keys():
                raise ValueError(f"one lacks {min(lacking)}")
        return edits

    def is_intact(self, part: str, checksum: int) -> bool:
        return self.format < 2 or self.checksums.get(part, 0) == checksum

    def edits_of(self, kind: str) -> list[Node]:
        return [edit for edit in self.edits if edit["kind"] == kind]


def _fault(error: Any) -> str:
    key, reason = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
    return f"lacks {key}" if error["type"] == "missing" else f"has faulty {key} ({reason})"


@dataclass
class Progress:
    """How far a run has come: all that a resume needs besides tensors."""

    step: int
    """Completed updates."""
    best: float | None
    best_step: int | None
    reference: float | None
    """The score that last reset the patience."""
    stale: int
    scores: dict[str, Any]
    window: dict[str, list[float]]
    """The recent losses that the log smooths over."""

    @classmethod
    def at_start(cls) -> "Progress":
        """Make that of a new run. The fields have no defaults, so that a header needs them all."""
        return cls(0, best=None, best_step=None, reference=None, stale=0, scores={}, window={})

    def record(self, score: float, sign: int, threshold: float) -> bool:
        """Take in a score, and tell whether its weights are now the best. A tie counts."""
        valid = not math.isnan(score)
        if valid and (self.reference is None or sign * (score - self.reference) > threshold):
            self.reference, self.stale = score, 0
        else:
            self.stale += 1
        if valid and (self.best is None or sign * (score - self.best) >= 0):
            self.best, self.best_step = score, self.step
            return True
        return False


class CheckpointCard(ModelCard, frozen=True):
    """The header of a checkpoint. As it is, of one that `prune` wrote."""

    taskkit: str
    resumable: bool


class RunCard(CheckpointCard, frozen=True):
    """The header of a checkpoint that `train` wrote."""

    batch_size: int | list[int]
    ranks: int
    threads: int
    progress: Progress
