"""The `taskkit ocr` command. Nothing heavy is imported until its arguments are sound."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import taskkit
from taskkit import UserError, listing
from taskkit_plugins.arguments import Within, require_empty
from taskkit_plugins.vision.text import ANGLES

ROLES = {"det": "a text detector", "rec": "a text recogniser", "cls": "a text direction classifier"}


def ocr(argv: list[str]) -> None:
    """Read images, folders and PDFs into text, or score that against labels."""
    args = _parser().parse_intermixed_args(argv)
    roles = [role for role in ROLES if getattr(args, role) is not None]
    overrides = split_overrides(args.overrides, roles)
    if bool(args.inputs) == bool(args.data):
        raise UserError("Give either INPUT... to read, or --data DIR to score.")
    if args.split and not args.data:
        raise UserError("--split chooses a part of --data DIR; add that, or leave it out.")
    if args.cls_config and not args.cls:
        raise UserError("--cls-config describes the weights in --cls; add those.")
    if args.draw:
        require_empty(args.draw)

    from taskkit_plugins.ocr.output import Output
    from taskkit_plugins.ocr.pages import pages_of
    from taskkit_plugins.ocr.reader import Reader
    from taskkit_plugins.ocr.score import labelled_pages, open_split

    output = Output(args.json, args.draw, scoring=bool(args.data))
    with redirect_stdout(sys.stderr):
        models = {}
        for role in roles:
            model, config = getattr(args, role), getattr(args, f"{role}_config")
            models[role] = open_model(role, model, config, overrides[role], args.allow_imports)
        reader = Reader(**models, min_confidence=args.min_confidence, columns=args.columns)
        if args.data:
            dataset = open_split(reader.det.task, args.data.expanduser(), args.split)
            pages = labelled_pages(dataset, reader.problems)
        else:
            pages = pages_of(args.inputs, args.dpi)
        output.write(reader, pages, alone=args.inputs[0] if len(args.inputs) == 1 else None)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="taskkit ocr",
        description=ocr.__doc__,
        epilog="MODEL is a run folder, a checkpoint, an export folder, or a config that names its "
        "weights. A .pdparams file needs its config too.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="images, PDFs, or folders of them")
    for role, text in ROLES.items():
        default = None if role == "cls" else f"PP-OCRv6_small_{role}"
        add(f"--{role}", metavar="MODEL", default=default, help=text)
    for role in ROLES:
        add(f"--{role}-config", metavar="CONFIG", help=f"for .pdparams weights in --{role}")
    add("--json", action="store_true", help="print one JSON document")
    add("--draw", type=Path, metavar="DIR", help="write pictures into this new or empty folder")
    add("--columns", action="store_true", help="read column by column, not across the page")
    share = Within(0.0, 1.0)
    add("--min-confidence", type=share, default=0.0, metavar="P", help="leave out words below this")
    add("--dpi", type=Within(10, 1200), default=150, help="for PDF pages (%(default)s)")
    add("--data", type=Path, metavar="DIR", help="score the labelled pages in this folder")
    add("--split", choices=["train", "val", "test"], help="of --data (val, or its only set)")
    add(
        "-o",
        "--opt",
        dest="overrides",
        metavar="det.A.b=v",
        nargs="+",
        action="extend",
        default=[],
        help="override a key of one model's config, or with Global.b=v of all",
    )
    add(
        "--allow-imports",
        action="store_true",
        help="let the models' configs import modules that are not installed plugins",
    )
    return parser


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
    target = f"{kind.__module__}:{kind.__name__}"
    task = next((one.name for one in tasks if one.value == target), kind.__name__)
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
