"""The commands that call the API, and print its results on stdout."""

import inspect
import json
import math
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

from taskkit import runtime
from taskkit.errors import UserError, counted
from taskkit.inference.intervals import split_off
from taskkit.logs import json_ready, one_cell, printable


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
        print(json.dumps(json_ready(asdict(findings))))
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


def compare(arguments: Namespace) -> None:
    comparison = call("compare", arguments)
    if arguments.json:
        print(json.dumps(json_ready(asdict(comparison) | {"verdict": comparison.verdict})))
        return
    names = arguments.first, arguments.second
    for letter, name, scores in zip("AB", names, comparison.scores, strict=True):
        print(
            one_cell(f"{letter}  {comparison.indicator} {scores[comparison.indicator]:.4f}  {name}")
        )
    print(printable(f"{comparison.verdict}\n{comparison.changes}"))


def export(arguments: Namespace) -> None:
    if usage := call("export", arguments).usage:
        print(printable(usage))


def doctor(arguments: Namespace) -> None:
    from taskkit.doctor.run import diagnose

    facts, problems = diagnosis = diagnose()
    if arguments.json:
        print(json.dumps(diagnosis._asdict()))
    else:
        width = max(map(len, facts))
        print(printable("\n".join(f"{topic:{width}}  {text}" for topic, text in facts.items())))
        print("\nNo problems found." * (not problems), flush=True)
    if problems:
        raise UserError("\n  ".join([f"{counted(len(problems), 'problem')}:", *problems]))
