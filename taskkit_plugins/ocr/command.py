"""The `taskkit ocr` command."""

import argparse
import sys
from contextlib import redirect_stdout
from itertools import tee
from pathlib import Path

from taskkit import UserError
from taskkit_plugins.arguments import Within, require_empty
from taskkit_plugins.ocr.destination import format_of, require_no_input
from taskkit_plugins.ocr.models import DETECTOR, RECOGNISER, ROLES, choose_models
from taskkit_plugins.ocr.reader import Reader
from taskkit_plugins.ocr.score import Score, open_split
from taskkit_plugins.vision.documents import sheets_of


def ocr(argv: list[str]) -> None:
    """Read images, folders and PDFs into text, or score that against labels."""
    args = _parser().parse_intermixed_args(argv)
    if bool(args.inputs) == bool(args.data):
        raise UserError("Give either INPUT... to read, or --data DIR to score.")
    if args.draw and args.labels and args.draw.resolve() == args.labels.resolve():
        raise UserError(f"--draw and --labels both name {args.draw}. Give each its own folder.")
    if args.split and not args.data:
        raise UserError("--split chooses a part of --data DIR; add that, or leave it out.")
    if args.report and not args.data:
        raise UserError("--report shows the errors on --data DIR; add that, or leave it out.")
    kind = format_of(args.format, args.out)
    if args.data and kind not in ("text", "json"):
        raise UserError(f"--data gives scores, as text or json. For {kind}, name pages as INPUT.")
    if args.out:
        require_no_input(args.out, args.inputs, args.data)
    for folder in filter(None, (args.draw, args.labels)):
        require_empty(folder)

    from taskkit_plugins.ocr.output import Output

    alone = args.inputs[0] if len(args.inputs) == 1 else None
    output = Output(kind, args.out, args.draw, args.labels, alone)
    with redirect_stdout(sys.stderr):
        reader = reader_of(args)
        score = _score(args, reader) if args.data else None
        given = (sheet for item in args.inputs for sheet in sheets_of(item, args.dpi))
        sheets, to_read = tee(score.sheets() if score else given)
        options = {key: getattr(args, key) for key in ("min_confidence", "columns", "angle")}
        output.write(zip(sheets, reader.stream(to_read, **options), strict=True), score)


def _score(args: argparse.Namespace, reader: Reader) -> Score:
    from taskkit_plugins.ocr.report import ErrorReport

    models = choose_models(args.det, args.rec, None, args.lang)
    name = " + ".join(Path(model).name for model in models.values())
    data = f"the {args.split} split of {args.data}" if args.split else str(args.data)
    report = ErrorReport(args.report, name, data) if args.report else None
    return Score(open_split(reader.det.task, args.data, args.split), report)


def reader_of(args: argparse.Namespace) -> Reader:
    """Open the models that the flags of `add_model_flags` name."""
    configs = {role: getattr(args, f"{role}_config") for role in ROLES}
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
    add("inputs", type=_name, metavar="INPUT", nargs="*", help="images, PDFs, or folders of them")
    choose = parser.add_mutually_exclusive_group().add_argument
    formats = ["text", "json", "hocr", "pdf"]
    choose("--format", choices=formats, help="default: by the suffix of --out, or else text")
    choose("--json", dest="format", action="store_const", const="json", help="--format json")
    add("--out", type=_out, metavar="FILE", help="write to this file, not to stdout")
    add("--labels", type=_path, metavar="DIR", help="write a data set to correct in PPOCRLabel")
    add("--draw", type=_path, metavar="DIR", help="write pictures into this new or empty folder")
    add("--columns", action="store_true", help="read column by column, not across the page")
    share = Within(0.0, 1.0)
    add("--min-confidence", type=share, default=0.0, metavar="P", help="leave out boxes below this")
    add("--angle", type=int, choices=[0, 90, 180, 270], help="of all pages (default: worked out)")
    add("--dpi", type=Within(10, 1200), help="for PDF pages (a scan's own, or else 150)")
    add("--data", type=_path, metavar="DIR", help="score the labelled pages in this folder")
    add("--split", choices=["train", "val", "test"], help="of --data (val, or its only set)")
    add("--report", type=_path, metavar="FILE.html", help="show the errors on --data in a page")
    add_model_flags(parser)
    return parser


def _name(text: str) -> str:
    """An unset shell variable would otherwise mean the current folder, or the default model."""
    if not text:
        raise argparse.ArgumentTypeError("this is empty; give a name")
    return text


def _path(text: str) -> Path:
    return Path(_name(text)).expanduser()


def _out(text: str) -> Path | None:
    return None if text == "-" else _path(text)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add, defaults = parser.add_argument, {"det": f" ({DETECTOR})", "rec": f" ({RECOGNISER})"}
    for role, text in ROLES.items():
        add(f"--{role}", type=_name, metavar="MODEL", help=text + defaults.get(role, ""))
    add("--lang", type=_name, metavar="CODE", help="take its published recogniser: ru, thai...")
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


ocr.parser = _parser  # type: ignore[attr-defined]  # for shell completion
