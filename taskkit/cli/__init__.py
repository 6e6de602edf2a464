"""The `taskkit` command. Nothing heavy is imported until a subcommand runs."""

import argparse
import errno
import io
import sys
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version

from taskkit.cli import commands, listing, new_plugin, predict, serve
from taskkit.config.registry import installed, sole
from taskkit.errors import UserError
from taskkit.logs import log_to_stderr, printable


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 2 wrong input, 130 or 143 stopped by a signal. A bug raises."""
    argv = list(sys.argv[1:] if argv is None else argv)
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a prediction may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parser, subparsers, plugins = _parser()
        if argv and argv[0] in plugins:
            sole(installed("commands")[argv[0]], f"The command {argv[0]}").load()(argv[1:])
        elif len(argv) > 1 and argv[0] == "serve" and argv[1] in installed("services"):
            serve.named(argv[1], argv[2:])
        elif argv and argv[0] in ("eval", "predict", "serve"):
            arguments = subparsers[argv[0]].parse_intermixed_args(_bind_overrides(argv[1:]))
            arguments.run(arguments)
        else:
            arguments = parser.parse_args(argv or ["--help"])
            arguments.run(arguments)
        sys.stdout.flush()
    except UserError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + (interrupt.args[0] if interrupt.args else 2)
    except BrokenPipeError:  # as in `taskkit predict ... | head`
        sys.stdout = None
        return 141
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        sys.stdout, place = None, printable(str(error.filename or "the output"))
        print(f"error: Cannot write {place} ({error.strerror}). Make room.", file=sys.stderr)
        return 2
    return 0


def _bind_overrides(words: list[str]) -> list[str]:
    """End each `-o` at the first word without `=`, so that MODEL and INPUT may follow it."""
    bound: list[str] = []
    for word in words:
        previous, is_value = bound[-1] if bound else "", not word.startswith("-")
        if is_value and previous in ("-o", "--opt"):
            bound[-1] = f"--opt={word}"
        elif is_value and "=" in word and previous.startswith("--opt="):
            bound.append(f"--opt={word}")
        else:
            bound.append(word)
    return bound


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser], list[str]]:
    parser = argparse.ArgumentParser(
        prog="taskkit",
        description="Train, evaluate and run models on PaddlePaddle.",
        epilog="Start with: taskkit list",
    )
    parser.add_argument("--version", action="version", version=f"taskkit {version('taskkit')}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, run: object, text: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        subparser.set_defaults(run=run or partial(commands.call, name))
        return subparser

    train = command("train", None, "train a model")
    _add_config(train, "a config file, or the name of a bundled one", required=True)
    train.add_argument("--data", metavar="DIR", help="train on the data set in this folder")
    train.add_argument("--resume", action="store_true", help="continue the config's newest run")
    train.add_argument("--teacher", metavar="MODEL", help="also learn what this model predicts")
    train.add_argument("--unlabelled", metavar="DIR", help="inputs for the teacher to label")

    checker = command("check", commands.check, "test data against a config, without training")
    _add_config(checker, "a config file, or the name of a bundled one", required=True)
    checker.add_argument("--data", metavar="DIR", help="check the data set in this folder")
    checker.add_argument("--suspects", action="store_true", help="also rank doubtful labels")

    evaluate = command("eval", commands.evaluate, "score a model")
    _add_model(evaluate, "a run folder, checkpoint or export (default: the most recent run)")
    evaluate.add_argument("--data", metavar="DIR", help="score the data set in this folder")
    evaluate.add_argument("--split", metavar="NAME", help="train, val (the default) or test")
    evaluate.add_argument("--report", metavar="FILE.html", help="write a page of the mistakes")
    evaluate.add_argument("--details", metavar="FILE.jsonl", help="write a line for each sample")

    predictor = command("predict", predict.run, "run a model on files, folders or videos")
    _add_model(predictor, "a run folder, checkpoint or export; leave it out with -c")
    predictor.add_argument("inputs", metavar="INPUT", nargs="+", help="files or folders")
    predictor.add_argument("--draw", metavar="DIR", help="write pictures of the predictions here")
    predictor.add_argument("--labels", metavar="DIR", help="write them as a new training set here")

    predictor.add_argument(
        "--every", type=int, default=1, metavar="N", help="take every Nth frame of a video"
    )

    server = command("serve", serve.model, "answer uploads with a model, over HTTP")
    services = ", ".join(installed("services")) or "none is installed"
    _add_model(server, f"a run folder, checkpoint or export; or a service ({services})")
    serve.add_flags(server)

    export = command("export", commands.export, "convert a model for deployment, and verify it")
    _add_model(export, "a run folder or checkpoint (default: the most recent run)")
    add = export.add_argument
    add("--out", metavar="DIR", required=True, help="a new or empty folder")
    add("--format", default="onnx", help="onnx (the default), paddle, or one that the task adds")
    add("--data", metavar="DIR", help="verify on this, not the evaluation data")
    add(
        "--int8", action="store_true", help="quantise, calibrating on the training data (ONNX only)"
    )
    add(
        "--fixed-shape",
        action="store_true",
        help="take one sample at a time, of the one shape that the transforms give",
    )

    prune = command("prune", None, "remove channels, to make a model smaller and faster")
    _add_model(prune, "a run folder or checkpoint (default: the most recent run)")
    add = prune.add_argument
    add("--flops", type=float, metavar="SHARE", required=True, help="to remove, such as 0.3")
    add("--out", metavar="FILE", required=True, help="a new .safetensors file")
    add("--criterion", choices=["l1", "fpgm"], default="l1", help="default: l1")
    add("--data", metavar="DIR", help="measure on this, not the evaluation data")

    lister = command("list", listing.show, "show the tasks and configs, or a task's components")
    lister.add_argument("task", metavar="TASK", nargs="?")

    plugin = command("new-plugin", new_plugin.create, "write a package that holds a new task")
    plugin.add_argument("name", metavar="NAME", help="of the task, and of the folder to create")
    plugin.add_argument("--image", action="store_true", help="start from a task on images")

    for subparser in (checker, evaluate, predictor, lister):
        subparser.add_argument("--json", action="store_true", help="print one JSON document")

    for subparser in (evaluate, predictor, server):
        text = "for an ONNX graph: onnxruntime, openvino, tensorrt or coreml"
        subparser.add_argument("--engine", metavar="NAME", help=text)

    for subparser in (train, checker, evaluate, predictor, server):
        subparser.add_argument(
            "--tile",
            dest="overrides",
            metavar="SIZE",
            type="Global.tile={}".format,
            action="append",
            help="take large inputs in windows of this many pixels a side (Global.tile)",
        )

    for subparser in (train, evaluate):
        subparser.add_argument(
            "--nproc", type=int, default=1, metavar="N", help="run N ranks on this machine"
        )

    plugins = {n: c for n, c in installed("commands").items() if n not in subparsers.choices}
    for name in plugins:
        subparsers.add_parser(name, help=f"from a plugin; see `taskkit {name} --help`")
    return parser, subparsers.choices, list(plugins)


def _add_config(parser: argparse.ArgumentParser, text: str, required: bool = False) -> None:
    parser.add_argument("-c", "--config", required=required, help=text)
    parser.add_argument(
        "-o",
        "--opt",
        dest="overrides",
        metavar="A.b=v",
        nargs="+",
        action="extend",
        default=[],
        help="override config keys",
    )


def _add_model(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?", help=text)
    _add_config(parser, "in place of MODEL: this config's checkpoints, run or pretrained weights")
    parser.add_argument(
        "--allow-imports",
        action="store_true",
        help="let the model's config import modules that are not installed plugins",
    )
