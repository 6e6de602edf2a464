"""The `taskkit ocr` command. Nothing heavy is imported until its arguments are sound."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from taskkit import UserError
from taskkit_plugins.arguments import Within, require_empty
from taskkit_plugins.ocr.models import ROLES, open_model, split_overrides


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
        models = {
            role: open_model(
                role,
                getattr(args, role),
                getattr(args, f"{role}_config"),
                overrides[role],
                args.allow_imports,
            )
            for role in roles
        }
        reader = Reader(
            models["det"], models["rec"], models.get("cls"), args.min_confidence, args.columns
        )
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
        add(f"--{role}", metavar="MODEL", required=role != "cls", help=text)
    for role in ROLES:
        add(f"--{role}-config", metavar="CONFIG", help=f"for .pdparams weights in --{role}")
    add("--json", action="store_true", help="print one JSON document")
    add("--draw", type=Path, metavar="DIR", help="write pictures into this new or empty folder")
    add("--columns", action="store_true", help="read column by column, not across the page")
    add(
        "--min-confidence",
        type=Within(0.0, 1.0),
        default=0.0,
        metavar="P",
        help="leave out words below this",
    )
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
