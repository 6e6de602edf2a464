"""`train`, `eval`, `predict`, `export` and `prune`: call the API, and print results on stdout."""

import json
import logging
import math
import sys
import tempfile
from argparse import Namespace
from contextlib import nullcontext, redirect_stdout
from itertools import chain
from pathlib import Path
from typing import Any

import taskkit
from taskkit import runtime
from taskkit.errors import UserError
from taskkit.inference.prelabels import Labels
from taskkit.logs import json_ready, printable

log = logging.getLogger("taskkit")


def train(arguments: Namespace) -> None:
    with redirect_stdout(sys.stderr):
        taskkit.train(
            arguments.config,
            arguments.data,
            arguments.overrides,
            resume=arguments.resume,
            nproc=arguments.nproc,
        )


def evaluate(arguments: Namespace) -> None:
    with redirect_stdout(sys.stderr):
        scores = taskkit.evaluate(
            arguments.model,
            arguments.config,
            data=arguments.data,
            split=arguments.split,
            overrides=arguments.overrides,
            allow_imports=arguments.allow_imports,
            nproc=arguments.nproc,
            report=arguments.report,
            details=arguments.details,
        )
    if runtime.rank():
        return
    if arguments.json:
        print(json.dumps(json_ready(scores)))
        return
    width = max(map(len, scores))
    for name, value in scores.items():
        shown = value if isinstance(value, int) else "-" if math.isnan(value) else f"{value:.4f}"
        print(printable(f"{name:{width}}  {shown}"))


def predict(arguments: Namespace) -> None:
    model, inputs, stdout = arguments.model, arguments.inputs, sys.stdout
    if arguments.config and model and not _is_model(Path(model)):
        model, inputs = None, [model, *inputs]
    if not (model or arguments.config):
        raise UserError("predict needs a model and an input: taskkit predict MODEL INPUT...")
    pictures = _Pictures(Path(arguments.draw), inputs) if arguments.draw else None
    total = failed = 0
    # The entries wait on disk, so that stdout gets a whole document or none.
    entries = tempfile.SpooledTemporaryFile(1 << 24, "w+")  # noqa: SIM115
    labels = Labels(Path(arguments.labels).expanduser()) if arguments.labels else None
    with redirect_stdout(sys.stderr), labels or nullcontext():
        predictor = taskkit.load(
            model,
            arguments.config,
            overrides=arguments.overrides,
            allow_imports=arguments.allow_imports,
        )
        for sample, result in predictor.stream(inputs):
            total += 1
            prediction = {key: value for key, value in result.items() if key != "input"}
            if arguments.json:
                shown = prediction if "error" in result else predictor.task.to_json(prediction)
                entry = json.dumps({"input": result["input"], **shown}, default=_plain)
                entries.write(",\n " * (total > 1) + entry)
            if "error" in result:
                failed += 1
                continue
            if not arguments.json:
                line = f"{result['input']}\t{predictor.task.describe(prediction)}"
                print(printable(line), file=stdout)
            if pictures:
                predictor.task.draw(sample, prediction, pictures.stem(result["input"]))
            if labels:
                labels.add(predictor.task, predictor.derived, sample, prediction)
    if arguments.json:
        entries.seek(0)
        stdout.writelines(chain("[", entries, "]\n"))
    if pictures and total > failed:
        log.info("Drew %d of them in %s", total - failed, pictures.folder)
    if failed:
        raise UserError(f"{failed} of {total} inputs gave no prediction; they are named above.")


def export(arguments: Namespace) -> None:
    with redirect_stdout(sys.stderr):
        taskkit.export(
            arguments.model,
            arguments.config,
            out=arguments.out,
            format=arguments.format,
            data=arguments.data,
            fixed_shape=arguments.fixed_shape,
            int8=arguments.int8,
            overrides=arguments.overrides,
            allow_imports=arguments.allow_imports,
        )


def prune(arguments: Namespace) -> None:
    with redirect_stdout(sys.stderr):
        taskkit.prune(
            arguments.model,
            arguments.config,
            flops=arguments.flops,
            out=arguments.out,
            criterion=arguments.criterion,
            data=arguments.data,
            overrides=arguments.overrides,
            allow_imports=arguments.allow_imports,
        )


def _is_model(path: Path) -> bool:
    from taskkit.inference.stored import export_folder
    from taskkit.model.runs import has_weights

    suffixes = (".safetensors", ".pdparams")
    without_suffix = not path.exists() and any(Path(f"{path}{end}").is_file() for end in suffixes)
    folder = has_weights(path) or export_folder(path) is not None
    return path.suffix in suffixes or folder or without_suffix


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class _Pictures:
    """Names pictures after their inputs, so that none replaces another, or an input."""

    def __init__(self, folder: Path, inputs: list[str]) -> None:
        self.folder = folder
        target, paths = folder.resolve(), [Path(item).expanduser() for item in inputs]
        self._among_inputs = target.is_dir() and any(
            target.is_relative_to(path.resolve())
            if path.is_dir()
            else path.parent.resolve() == target
            for path in paths
        )
        self._taken: set[str] = set()

    def stem(self, source: str) -> Path:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"--draw {self.folder}: {error.strerror}. Name a folder.") from None
        beside = self._among_inputs or Path(source).resolve().parent == self.folder.resolve()
        base = Path(source).stem + ("-prediction" if beside else "")
        name, number = base, 1
        while name.lower() in self._taken:
            number += 1
            name = f"{base}-{number}"
        self._taken.add(name.lower())
        return self.folder / name
