"""The commands that call the API, and print its results on stdout."""

import inspect
import json
import math
import sys
import tempfile
from argparse import Namespace
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from taskkit import runtime
from taskkit.errors import UserError
from taskkit.files import unused_name
from taskkit.inference.intervals import split_off
from taskkit.logs import json_ready, log, printable


def call(name: str, arguments: Namespace) -> Any:
    """Call a function of the API with the arguments that it has parameters for."""
    from taskkit import api

    function = getattr(api, name)
    taken = inspect.signature(function).parameters
    with redirect_stdout(sys.stderr):
        return function(**{key: value for key, value in vars(arguments).items() if key in taken})


def check(arguments: Namespace) -> None:
    findings = call("check", arguments)
    errors = findings.errors
    if arguments.json:
        print(json.dumps(asdict(findings)))
    elif findings.samples:
        print(printable("\n".join(findings.lines()).rstrip()), flush=True)
        if errors:
            raise UserError("the check failed; fix the errors above.")
    if errors:
        raise UserError("\n".join("\n  ".join([error.message, *error.places]) for error in errors))


def evaluate(arguments: Namespace) -> None:
    scores = call("evaluate", arguments)
    if runtime.rank():
        return
    if arguments.json:
        print(json.dumps(json_ready(scores)))
        return
    scores, intervals = split_off(scores)
    width = max(map(len, scores))
    for name, value in scores.items():
        shown = value if isinstance(value, int) else "-" if math.isnan(value) else f"{value:.4f}"
        print(printable(f"{name:{width}}  {shown}  {intervals.get(name, '')}".rstrip()))


def export(arguments: Namespace) -> None:
    if usage := call("export", arguments).usage:
        print(printable(usage))


def predict(arguments: Namespace) -> None:
    from taskkit.inference.predictor import labelling, stem_of
    from taskkit.model.locate import is_model

    inputs, stdout = arguments.inputs, sys.stdout
    if arguments.config and arguments.model and not is_model(arguments.model):
        arguments.model, inputs = None, [arguments.model, *inputs]
    if not (arguments.model or arguments.config):
        raise UserError("predict needs a model and an input: taskkit predict MODEL INPUT...")
    pictures = _Pictures(Path(arguments.draw), inputs) if arguments.draw else None
    total = failed = 0
    # The entries wait on disk, so that stdout gets a whole document or none.
    entries = tempfile.SpooledTemporaryFile(1 << 24, "w+")  # noqa: SIM115
    labels = labelling(Path(arguments.labels).expanduser()) if arguments.labels else nullcontext()
    with redirect_stdout(sys.stderr), labels as add_label:
        predictor = call("load", arguments)
        for sample, result in predictor.stream(inputs):
            total += 1
            prediction = {key: value for key, value in result.items() if key != "input"}
            if arguments.json:
                shown = prediction if "error" in result else predictor.task.to_json(prediction)
                entry = json.dumps({"input": result["input"], **shown}, default=json_ready)
                entries.write(",\n " * (total > 1) + entry)
            if "error" in result:
                failed += 1
                continue
            if not arguments.json:
                line = f"{result['input']}\t{predictor.task.describe(prediction)}"
                print(printable(line), file=stdout)
            if pictures:
                predictor.task.draw(
                    sample, prediction, pictures.stem(result["input"], stem_of(sample))
                )
            if add_label:
                add_label(predictor, sample, prediction)
    if arguments.json:
        entries.seek(0)
        stdout.writelines(chain("[", entries, "]\n"))
    if pictures and total > failed:
        log.info("Drew %d of them in %s", total - failed, pictures.folder)
    if failed:
        raise UserError(f"{failed} of {total} inputs gave no prediction; they are named above.")


class _Pictures:
    """Names pictures after their inputs, so that none replaces another, or an input."""

    def __init__(self, folder: Path, inputs: list[str]) -> None:
        self.folder = folder
        target, paths = folder.resolve(), [Path(item).expanduser() for item in inputs]
        self._among_inputs = target.is_dir() and any(
            target.is_relative_to(p.resolve()) if p.is_dir() else p.parent.resolve() == target
            for p in paths
        )
        self._taken: set[str] = set()

    def stem(self, source: str, name: str) -> Path:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"--draw {self.folder}: {error.strerror}. Name a folder.") from None
        beside = self._among_inputs or Path(source).resolve().parent == self.folder.resolve()
        base = name + ("-prediction" if beside else "")
        return self.folder / unused_name(base, self._taken)
