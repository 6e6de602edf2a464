"""The commands and their flags."""

import argparse
import json
from functools import partial
from importlib.metadata import version

from taskkit.cli import commands, listing, new_plugin, predict, runs, serve
from taskkit.cli.summaries import summary
from taskkit.config.registry import installed

_CONFIG = "a config file or a bundled one's name (default: one that suits --data)"


def build() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser], list[str]]:
    """Give the parser, that of each command, and the names of the plugins' commands."""
    parser = argparse.ArgumentParser(
        prog="taskkit",
        description="Train, evaluate and run models on PaddlePaddle.",
        epilog="Start with `taskkit doctor`, then `taskkit list`.",
    )
    parser.add_argument("--version", action="version", version=f"taskkit {version('taskkit')}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, run: object, text: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        subparser.set_defaults(run=run or partial(commands.call, name))
        return subparser

    train = command("train", None, "train a model")
    _add_config(train, _CONFIG)
    train.add_argument("--data", metavar="DIR", help="train on the data set in this folder")
    train.add_argument("--resume", action="store_true", help="continue the config's newest run")
    train.add_argument(
        "--time",
        dest="overrides",
        metavar="TIME",
        type=lambda text: f"Global.max_time={json.dumps(text)}",
        action="append",
        help="fit the run into this time, such as 10m or 1h30m (Global.max_time)",
    )
    train.add_argument("--teacher", metavar="MODEL", help="also learn what this model predicts")
    train.add_argument("--unlabelled", metavar="DIR", help="inputs for the teacher to label")

    checker = command("check", commands.check, "test data against a config, without training")
    _add_config(checker, _CONFIG)
    checker.add_argument("--data", metavar="DIR", help="check the data set in this folder")
    checker.add_argument("--suspects", action="store_true", help="also rank doubtful labels")

    evaluate = command("eval", commands.evaluate, "score a model")
    _add_model(evaluate, "a run folder, checkpoint or export (default: the most recent run)")
    evaluate.add_argument("--data", metavar="DIR", help="score the data set in this folder")
    evaluate.add_argument("--split", metavar="NAME", help="train, val (the default) or test")
    evaluate.add_argument("--report", metavar="FILE.html", help="write a page of the mistakes")
    evaluate.add_argument("--details", metavar="FILE.jsonl", help="write a line for each sample")

    comparer = command("compare", commands.compare, "tell whether one model beats another")
    add = comparer.add_argument
    add("first", metavar="A", help="a run folder, checkpoint, export or published name")
    add("second", metavar="B", help="another model for the same task")
    add("--data", metavar="DIR", help="score the data set in this folder (default: A's own)")
    add("--split", metavar="NAME", help="train, val (the default) or test")
    add("--report", metavar="FILE.html", default="output/compare.html", help="default: %(default)s")
    _add_overrides(comparer)
    _add_trust(comparer)

    overview = command("runs", runs.show, "list runs, with their scores and how they differ")
    overview.add_argument("folder", metavar="DIR", nargs="?", help="default: output")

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

    doctor = command("doctor", commands.doctor, "show what is installed, and try the device")

    plugin = command("new-plugin", new_plugin.create, "write a package that holds a new task")
    plugin.add_argument("name", metavar="NAME", help="of the task, and of the folder to create")
    plugin.add_argument("--image", action="store_true", help="start from a task on images")

    for subparser in (checker, evaluate, comparer, overview, predictor, lister, doctor):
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
    for name, claims in plugins.items():
        text = summary(claims[0]) or f"from {claims[0].package}; see `taskkit {name} --help`"
        subparsers.add_parser(name, help=text.replace("%", "%%"))
    return parser, subparsers.choices, list(plugins)


def _add_config(parser: argparse.ArgumentParser, text: str) -> None:
    parser.add_argument("-c", "--config", help=text)
    _add_overrides(parser)


def _add_overrides(parser: argparse.ArgumentParser) -> None:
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
    _add_trust(parser)


def _add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-imports",
        action="store_true",
        help="let the model's config import modules that are not installed plugins",
    )
