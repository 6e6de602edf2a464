"""The `taskkit ocr` command."""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from taskkit import UserError
from taskkit_plugins.arguments import Within, require_empty
from taskkit_plugins.ocr.models import DETECTOR, RECOGNISER, ROLES
from taskkit_plugins.ocr.reader import Reader


def ocr(argv: list[str]) -> None:
    """Read images, folders and PDFs into text, or score that against labels."""
    args = _parser().parse_intermixed_args(argv)
    if bool(args.inputs) == bool(args.data):
        raise UserError("Give either INPUT... to read, or --data DIR to score.")
    if args.split and not args.data:
        raise UserError("--split chooses a part of --data DIR; add that, or leave it out.")
    if args.draw:
        require_empty(args.draw)

    from taskkit_plugins.ocr.output import Output
    from taskkit_plugins.ocr.score import Score, open_split

    output = Output(args.json, args.draw)
    with redirect_stdout(sys.stderr):
        reader, score = reader_of(args), None
        if args.data:
            score = Score(open_split(reader.det.task, args.data.expanduser(), args.split))
        options = {key: getattr(args, key) for key in ("min_confidence", "columns", "angle", "dpi")}
        pages = reader.stream(score.sheets() if score else args.inputs, **options)
        output.write(pages, score, alone=args.inputs[0] if len(args.inputs) == 1 else None)


def reader_of(args: argparse.Namespace) -> Reader:
    """Open the models that the flags of `add_model_flags` name."""
    configs = {role: getattr(args, f"{role}_config") for role in ROLES}
    for role in ROLES:
        if configs[role] and not getattr(args, role):
            raise UserError(f"--{role}-config describes the weights in --{role}; add those.")
    options = {key: getattr(args, key) for key in ("lang", "engine", "overrides", "allow_imports")}
    return Reader(args.det, args.rec, args.cls, configs=configs, **options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="taskkit ocr",
        description=ocr.__doc__,
        epilog="MODEL is a published name (see `taskkit list`), a run folder, a checkpoint, an "
        "export, a PaddleOCR inference folder, or a config that names its weights. A "
        ".pdparams file needs its config too.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("inputs", metavar="INPUT", nargs="*", help="images, PDFs, or folders of them")
    add("--json", action="store_true", help="print one JSON document")
    add("--draw", type=Path, metavar="DIR", help="write pictures into this new or empty folder")
    add("--columns", action="store_true", help="read column by column, not across the page")
    share = Within(0.0, 1.0)
    add("--min-confidence", type=share, default=0.0, metavar="P", help="leave out boxes below this")
    add("--angle", type=int, choices=[0, 90, 180, 270], help="of all pages (default: worked out)")
    add("--dpi", type=Within(10, 1200), help="for PDF pages (150)")
    add("--data", type=Path, metavar="DIR", help="score the labelled pages in this folder")
    add("--split", choices=["train", "val", "test"], help="of --data (val, or its only set)")
    add_model_flags(parser)
    return parser


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add, defaults = parser.add_argument, {"det": f" ({DETECTOR})", "rec": f" ({RECOGNISER})"}
    for role, text in ROLES.items():
        add(f"--{role}", metavar="MODEL", help=text + defaults.get(role, ""))
    add("--lang", metavar="CODE", help="take the published recogniser for this, such as ru or thai")
    for role in ROLES:
        add(f"--{role}-config", metavar="CONFIG", help=f"for .pdparams weights in --{role}")
    add("--engine", metavar="NAME", help="onnxruntime, openvino, tensorrt or coreml, for ONNX")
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
