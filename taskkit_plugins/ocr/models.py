"""Opening the model for each role, and refusing one that is made for another."""

from collections.abc import Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import taskkit
from taskkit import UserError, listing
from taskkit_plugins.vision.text import ANGLES

ROLES = {"det": "a text detector", "rec": "a text recogniser", "cls": "a text direction classifier"}


def split_overrides(overrides: Sequence[str], roles: Sequence[str]) -> dict[str, list[str]]:
    """`det.A.b=v` is for that model, and `Global.b=v` for all."""
    split: dict[str, list[str]] = {role: [] for role in roles}
    for override in overrides:
        first, _, rest = override.partition(".")
        if first == "Global":
            for own in split.values():
                own.append(override)
        elif first in split:
            split[first].append(rest)
        else:
            raise UserError(
                f"-o {override}: start the key with its model ({listing(roles)}), as in "
                "det.PostProcess.thresh=0.5. Put inputs before -o."
            )
    return split


def open_model(
    role: str, model: str, config: str | None, overrides: list[str], allow_imports: bool
) -> Any:
    """`model` is what `taskkit.load` takes, or a config that leads to its weights."""
    is_config = Path(model).suffix.lower() in (".yml", ".yaml")
    if is_config and config:
        raise UserError(
            f"--{role} {model}: name the weights here, and the config in --{role}-config."
        )
    try:
        weights, config = (None, model) if is_config else (model, config)
        predictor = taskkit.load(weights, config, overrides=overrides, allow_imports=allow_imports)
    except UserError as error:
        # The core's remedies name the options of commands that have one model.
        message = str(error).removeprefix("MODEL: ").replace("-c CONFIG", f"--{role}-config CONFIG")
        message = message.replace("-o Global.checkpoints", f"-o {role}.Global.checkpoints")
        raise UserError(f"--{role}: {message}") from None
    kind = type(predictor.task)
    tasks = entry_points(group="taskkit.tasks")
    task = next(
        (one.name for one in tasks if one.value == f"{kind.__module__}:{kind.__name__}"),
        kind.__name__,
    )
    if task != role:
        remedy = f"Pass it as --{task}." if task in ("det", "rec") else "Name another."
        raise UserError(
            f"--{role} {model}: this model's task is {task}, "
            f"and --{role} needs {ROLES[role]}. {remedy}"
        )
    if role == "cls" and not set(ANGLES).issuperset(classes := predictor.derived["classes"]):
        raise UserError(
            f"--cls {model}: its classes are {listing(classes, 5)}, and --cls needs angles out of "
            "0, 90, 180 and 270. Train one with Global.label_list: [0, 180]."
        )
    return predictor
